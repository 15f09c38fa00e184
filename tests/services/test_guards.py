"""What a real RSU refuses over the wire, while its fleet goes on."""

import asyncio
import os
import shutil
import time

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support.fleet import ProcessFleet, eventually, found
from tests.support.model import update_of
from wayside.errors import InputError
from wayside.proto.v1.round_pb2 import SumRequest
from wayside.proto.v1.rsu_pb2 import EnvelopePart, Name, Nothing
from wayside.proto.v1.rsu_pb2_grpc import BackhaulStub, PeerStub, RadioStub
from wayside.protocol.envelope import seal_update
from wayside.protocol.identity import CERTIFICATE_DAYS, DAY
from wayside.protocol.rounds import Bulletin
from wayside.protocol.wire import Refused
from wayside_services.credentials import load_fleet, load_member
from wayside_services.folders import MemberFolder
from wayside_services.provisioning import FleetOffice
from wayside_services.transport import Unavailable, calling, dial


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with ProcessFleet(tmp_path_factory.mktemp("guards"), rsus=3, threshold=2, train_s=0.2) as fleet:
        fleet.address = load_fleet(fleet.member("rsu-1")).rsu("rsu-1").address
        fleet.more_rounds()
        yield fleet


def channel_as(fleet, name):
    return dial(fleet.member(name), "rsu-1", fleet.address)


async def health(channel):
    with calling():
        return (
            await health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=20)
        ).status


async def test_a_member_finds_the_rsu_healthy(fleet):
    assert await health(channel_as(fleet, "vehicle-1")) == health_pb2.HealthCheckResponse.SERVING


async def test_no_certificate_and_no_tls_are_refused(fleet):
    server_only = grpc.ssl_channel_credentials(fleet.member("rsu-1").ca_certificate.read_bytes())
    name = [("grpc.ssl_target_name_override", "rsu-1.rsu.wayside")]
    for channel in (
        grpc.aio.secure_channel(fleet.address, server_only, name),
        grpc.aio.insecure_channel(fleet.address),
    ):
        with pytest.raises(Unavailable):
            await health(channel)


async def test_another_fleets_certificate_is_refused_in_both_directions(fleet, tmp_path):
    stranger = MemberFolder(found(tmp_path / "other") / "vehicle-1")
    with pytest.raises(Unavailable, match="TLS failed"):
        await health(dial(stranger, "rsu-1", fleet.address))
    shutil.copy(fleet.member("rsu-1").ca_certificate, stranger.ca_certificate)
    with pytest.raises(Unavailable):
        await health(dial(stranger, "rsu-1", fleet.address))


async def test_one_rsu_cannot_pass_for_another(fleet):
    with pytest.raises(Unavailable, match="TLS failed"):
        await health(dial(fleet.member("vehicle-1"), "rsu-2", fleet.address))


async def test_a_vehicles_certificate_cannot_serve_as_an_rsus(fleet):
    vehicle, server = fleet.member("vehicle-1"), grpc.aio.server()
    credentials = grpc.ssl_server_credentials([(vehicle.key.read_bytes(), vehicle.certificate.read_bytes())])
    port = server.add_secure_port("127.0.0.1:0", credentials)
    await server.start()
    with pytest.raises(Unavailable, match="TLS failed"):
        await health(dial(fleet.member("vehicle-2"), "rsu-1", f"127.0.0.1:{port}"))
    await server.stop(None)


async def test_each_call_checks_the_callers_role(fleet):
    with pytest.raises(Refused, match="role vehicle, not rsu"), calling():
        await PeerStub(channel_as(fleet, "vehicle-1")).GetSeeds(Name())
    with pytest.raises(Refused, match="role rsu, not reputation"), calling():
        await BackhaulStub(channel_as(fleet, "rsu-2")).Sum(SumRequest()).read()
    with pytest.raises(Refused, match="role reputation, not rsu"), calling():
        await PeerStub(channel_as(fleet, "reputation")).GetBody(Name()).read()
    with pytest.raises(Refused, match="role reputation, not vehicle"), calling():
        await RadioStub(channel_as(fleet, "reputation")).Watch(Nothing()).read()


async def invitation(member, watch, after=0):
    while True:
        round_ = Bulletin.read(member.fleet, await watch.read()).round
        if round_ and member.name in round_.terms.invited and round_.terms.number > after:
            return round_


async def test_bad_uploads_are_refused_and_the_round_goes_on_until_the_vehicle_is_revoked(fleet, wayside):
    assert wayside("enrol", fleet.folder, "van").returncode == 0
    member, radio = load_member(fleet.member("van"), "vehicle"), RadioStub(channel_as(fleet, "van"))
    watch = radio.Watch(Nothing())
    round_ = await invitation(member, watch)
    envelope = seal_update(member, round_, update_of("van"), round_.terms.models[0], time.time())
    manifest, body = EnvelopePart(manifest=envelope.manifest), bytes(envelope.body)
    forged = EnvelopePart(manifest=envelope.manifest)
    forged.manifest.label.header.signature = forged.manifest.label.header.signature[:-1] + b"\0\0"

    async def upload(*parts):
        with calling():
            call = radio.Upload()
            for part in parts:
                await call.write(part if isinstance(part, EnvelopePart) else EnvelopePart(content=part))
            await call.done_writing()
            return await call

    for parts, reason in (
        ([body], "starts with its manifest"),
        ([forged], "wrongly signed"),
        ([manifest, body + b"more"], "more than the 40000 bytes"),
        ([manifest, body[:-4]], "do not match their signed hash"),
        ([manifest, body[::-1]], "do not match their signed hash"),
        ([manifest, manifest], "an empty chunk"),
    ):
        with pytest.raises(Refused, match=reason):
            await upload(*parts)
    with pytest.raises(grpc.aio.AioRpcError):
        await channel_as(fleet, "van").unary_unary("/wayside.v1.Radio/Offer")(os.urandom(999))

    stalled = radio.Upload()  # As from a link that was lost mid-upload.
    await stalled.write(manifest)
    await stalled.write(EnvelopePart(content=body[:100]))
    await asyncio.sleep(0.2)
    assert len((await upload(manifest, body)).signatures) >= 2
    await invitation(member, watch, after=round_.terms.number)
    assert "van" in fleet.client.get(f"/v1/rounds/{round_.terms.number}")["selected"]
    with pytest.raises(Refused, match="names another signed round"), calling():
        await radio.Offer(envelope.manifest)

    assert wayside("revoke", fleet.folder, "van", "--url", fleet.client.url).returncode == 0
    with pytest.raises(Refused, match="van is revoked"), calling():
        await invitation(member, watch, after=10**6)
    assert fleet.more_rounds()[0]["selected"] == ["vehicle-1", "vehicle-2", "vehicle-3"]
    assert "was revoked" in wayside("enrol", fleet.folder, "van").stderr
    fleet.assert_model_is_exact()


def test_an_enrolled_vehicle_joins_the_running_fleet(fleet):
    FleetOffice(fleet.folder).enrol("bus-7")
    fleet.set_vehicle("bus-7")
    fleet.start("bus-7")
    eventually(lambda: "bus-7" in fleet.more_rounds()[0]["selected"])


def test_certificates_renewed_before_they_expire_need_no_restart(fleet, wayside):
    office, lifetime_s = FleetOffice(fleet.folder), 8
    assert office.renew(within_days=90) == []
    office.renew(within_days=CERTIFICATE_DAYS + 1, days=lifetime_s / DAY)
    expiry = time.time() + lifetime_s
    fleet.until(lambda status: status["certificate_expires_at"] <= expiry)
    assert {"reputation", "rsu-1", "vehicle-1"} <= set(office.renew(within_days=90))
    time.sleep(max(0, expiry + 1 - time.time()))
    assert fleet.more_rounds(2)[1]["rsus"] == ["rsu-1", "rsu-2", "rsu-3"]
    assert fleet.status()["certificate_expires_at"] > time.time() + 300 * DAY
    assert "No certificate expires" in wayside("renew", fleet.folder).stderr


def test_an_expired_certificate_is_named_at_start(tmp_path):
    FleetOffice(folder := found(tmp_path / "fleet")).renew(within_days=CERTIFICATE_DAYS + 1, days=-0.01)
    with pytest.raises(InputError, match=r"expired on .* run `wayside renew`"):
        load_member(MemberFolder(folder / "rsu-1"), "rsu")
