"""One contract for every store."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.redis_server import RedisServer
from wayside.errors import InputError
from wayside_services.reputation.store import REVISION, StoreDown, Superseded, open_store


@pytest.fixture(params=["sqlite", "redis"])
def backend(request, tmp_path):
    """The store's URL, and its server if it has one."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/a folder/store.sqlite", None
    else:
        with RedisServer(tmp_path) as server:
            yield server.url, server


@pytest.fixture
def connect(backend, tmp_path):
    return lambda run="run": open_store(backend[0], tmp_path / "unused", run)


def test_it_returns_what_was_written_and_none_for_the_rest(connect):
    store = connect()
    assert store.read([]) == []
    assert store.read([REVISION]) == [None]
    store.write({"a": "1", "b'; --": 'é "\r\n' * 50_000}, after=None, revision="r1")
    store.write({"a": ""}, after="r1", revision="r2")
    assert store.read(["b'; --", "c", "a", REVISION]) == ['é "\r\n' * 50_000, None, "", "r2"]


def test_a_writer_that_is_behind_writes_nothing(connect):
    connect().write({"a": "1"}, after=None, revision="r1")
    for after in (None, "r0"):
        with pytest.raises(Superseded):
            connect().write({"a": "2", "b": "2"}, after=after, revision="r2")
    assert connect().read(["a", "b", REVISION]) == ["1", None, "r1"]


def test_a_write_whose_answer_was_lost_can_be_repeated(connect):
    store = connect()
    for _ in range(2):
        store.write({"a": "1"}, after=None, revision="r1")
    assert store.read(["a"]) == ["1"]


def test_of_racing_writers_exactly_one_wins(connect):
    stores = [connect() for _ in range(6)]

    def wins(number):
        try:
            stores[number].write({"a": str(number)}, after=None, revision=f"r{number}")
        except Superseded:
            return False
        return True

    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(wins, range(6)))
    assert outcomes.count(True) == 1
    assert connect().read(["a"]) == [str(outcomes.index(True))]


def test_fleets_that_share_a_store_stay_apart(connect):
    connect("one").write({"a": "1"}, after=None, revision="r1")
    assert connect("two").read(["a", REVISION]) == [None, None]


def test_an_acknowledged_write_survives_kill_9(backend, connect):
    url, server = backend
    writer = (
        "import os, sys; from wayside_services.reputation.store import open_store;"
        "open_store(sys.argv[1], None, 'run').write({'a': '1'}, after=None, revision='r1');"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", writer, url]).returncode == -9
    store = connect()
    if server:
        server.kill()
        with pytest.raises(StoreDown):
            store.read(["a"])
        server.start()
    assert store.read(["a"]) == ["1"]


def test_a_redis_that_could_lose_writes_is_refused(tmp_path):
    with RedisServer(tmp_path, settings=()) as server:
        with pytest.raises(InputError, match="appendonly yes, appendfsync always"):
            open_store(server.url, tmp_path, "run").read(["a"])
        with pytest.raises(InputError, match="refused the password"):
            open_store(server.url.replace("secret", "wrong"), tmp_path, "run").read(["a"])


@pytest.mark.parametrize(
    "url", ["postgres://127.0.0.1/db", "store.sqlite", "sqlite://", "redis://:hunter2/x@127.0.0.1"]
)
def test_a_bad_url_is_named_without_its_password(url, tmp_path):
    with pytest.raises(InputError, match="URL") as error:
        open_store(url, tmp_path, "run")
    assert "hunter2" not in str(error.value)
