"""The lease, the mirrored models and the wait to lead, against a real Redis."""

import asyncio
import shutil

import pytest
import redis

from tests.support.fleet import found
from tests.support.model import first_model
from tests.support.redis_server import RedisServer
from wayside.errors import InputError
from wayside.protocol.wire import digest
from wayside_services.credentials import load_member
from wayside_services.folders import MemberFolder
from wayside_services.reputation.service import LeasedDialler
from wayside_services.reputation.store import Superseded, open_store
from wayside_services.reputation.succession import Standby, Succession
from wayside_services.transport import Unavailable

SEVERAL_PARTS = 2_500_000


class Waiting(Exception):
    pass


class Site:
    """One fleet, and any number of its reputation services with a disk each."""

    def __init__(self, folder, url):
        self.folder, self.url, self.redis = found(folder), url, redis.Redis.from_url(url)
        self.member = load_member(MemberFolder(folder / "reputation"), "reputation")

    def disk(self, name):
        if not (self.folder / name).exists():
            shutil.copytree(self.folder / "reputation", self.folder / name)
        return MemberFolder(self.folder / name)

    def service(self, name, *, alone=False, url=...):
        store = open_store(self.url if url is ... else url, self.folder / "store", self.member.fleet.run)
        return Succession(
            self.disk(name), self.member.fleet, store, None if alone else Standby(f"{name}:1", 60)
        )

    def keys(self, pattern):
        return self.redis.keys(f"wayside:{self.member.fleet.run}:{pattern}")

    def let_the_lease_run_out(self):
        self.redis.delete(*self.keys("lease"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def site(tmp_path, server):
    return Site(tmp_path, server.url)


async def lead(service):
    """The journal, if the service can lead at once."""

    def give_up():
        raise Waiting(service.hindrance)

    await service.wait(give_up)
    return (await service.inherit())[0]


async def publish(service, journal, size):
    journal = journal.but(models=[service.checkpoints.add(first_model(size).to_bytes()), *journal.models])
    await service.share(journal)
    await service.archive.save(journal)
    await service.unshare_older(journal)
    return journal


async def test_a_successor_with_an_empty_disk_gets_the_two_newest_models(site):
    journal = await lead(first := site.service("first"))
    for size in (10, SEVERAL_PARTS, 30):
        journal = await publish(first, journal, size)
    assert len(site.keys("model:*")) == 2
    site.let_the_lease_run_out()
    second = site.service("second")
    assert await lead(second) == journal
    sizes = [second.checkpoints.load(model).tensors["weights"].size for model in journal.models[:2]]
    assert sizes == [30, SEVERAL_PARTS]


async def test_a_standby_fetches_ahead_and_drops_what_the_journal_no_longer_names(site):
    journal, second = await lead(first := site.service("first")), site.service("second")
    for size in (10, 20):
        journal = await publish(first, journal.but(models=[]), size)
        with pytest.raises(Waiting, match="first:1 leads"):
            await lead(second)
        assert second.checkpoints.others([]) == [second.checkpoints.path(journal.models[0])]


async def test_a_former_holder_can_write_delete_renew_and_dial_nothing(site):
    journal = await lead(first := site.service("first"))
    dialler = LeasedDialler(site.disk("first"), site.member, first.lease)
    assert dialler["rsu-1"]
    site.let_the_lease_run_out()
    await lead(site.service("second"))  # It has written nothing yet: taking the lease is the fence.
    for attempt in (
        first.archive.save(journal.but(paused=True)),
        first.unshare_older(journal.but(models=[])),
        asyncio.to_thread(first.lease.renew),
    ):
        with pytest.raises(Superseded):
            await attempt
    with pytest.raises(Unavailable, match="lease"):
        dialler["rsu-1"]
    site.let_the_lease_run_out()
    assert await lead(site.service("third")) == journal


async def test_a_lease_is_not_taken_on_an_outdated_journal_and_is_kept_if_nobody_took_it(site):
    journal, second = await lead(first := site.service("first")), site.service("second")
    await second.archive.load()
    await first.archive.save(journal.but(paused=True))
    site.let_the_lease_run_out()
    with pytest.raises(Superseded):
        await second.archive.revise(second.lease.take)
    first.lease.renew()
    with pytest.raises(Waiting, match="first:1 leads"):
        await lead(second)


async def test_a_lone_service_keeps_no_lease_or_model_in_redis_and_can_gain_and_lose_a_standby(site):
    lone = site.service("first", alone=True)
    journal = await publish(lone, await lead(lone), 10)
    assert site.keys("*") == []
    with pytest.raises(Waiting, match="start the service that has them with --standby"):
        await lead(site.service("second"))
    await lone.archive.save(journal)

    await lead(site.service("first"))
    with pytest.raises(InputError, match="first:1 leads this fleet"):
        await lead(site.service("second", alone=True))
    site.let_the_lease_run_out()
    assert await lead(site.service("second", alone=True)) == journal


async def test_a_damaged_copy_is_not_kept(site):
    await lead(site.service("first"))
    site.redis.hset(*site.keys("model:*"), "0", b"other bytes")
    with pytest.raises(InputError, match="damaged"):
        await lead(second := site.service("second"))
    assert second.checkpoints.others([]) == []


async def test_a_first_model_that_is_copied_in_counts_once_it_is_whole(site):
    disk, service = site.disk("first"), site.service("first")
    content = disk.first_model.read_bytes()
    disk.first_model.unlink()
    disk.first_model_hash.write_text(digest(content).hex())
    disk.state.mkdir()
    for arrived in (content[:100], content):
        with pytest.raises(Waiting, match="copy the fleet's first-model"):
            await lead(service)
        disk.delivered_first_model.write_bytes(arrived)
    assert (await lead(service)).models == [digest(content)]


def test_a_standby_needs_redis_and_an_address(site):
    with pytest.raises(InputError, match="needs a Redis"):
        site.service("first", url=None)
    with pytest.raises(InputError, match="HOST:PORT"):
        Standby("somewhere", 5)
