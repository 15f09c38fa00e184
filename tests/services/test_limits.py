"""An RSU's limits, over real gRPC: whom it pushes back, what it refuses, and what it says."""

import asyncio
import logging

import pytest

from tests.support.model import SteadyTrainer
from tests.support.roadside import open_roadside
from wayside.proto.v1.round_pb2 import Excuse, Notice, Terms
from wayside.proto.v1.rsu_pb2 import EnvelopePart, Name, Nothing
from wayside.protocol.fleet import MAX_COHORT
from wayside.protocol.wire import Refused, digest, sign_message
from wayside.protocol.worker import Worker
from wayside_services.chunks import chunks_of, collect
from wayside_services.rsu.limits import Limits
from wayside_services.transport import GO_AHEAD, Busy, Unavailable, calling
from wayside_services.vehicle.service import Vehicle


class SlowUpload:
    """It takes a turn, and keeps it until it is finished."""

    def __init__(self, roadside, vehicle):
        self.envelope, self.call = roadside.envelope(vehicle), roadside.radio(vehicle).Upload()

    async def ask(self):
        await self.call.write(EnvelopePart(manifest=self.envelope.manifest))
        return self

    async def await_turn(self):
        assert GO_AHEAD in list(await self.call.initial_metadata())
        return self

    async def finish(self):
        await self.call.write(EnvelopePart(content=bytes(self.envelope.body)))
        await self.call.done_writing()
        return await self.call


async def hold_turn(roadside, vehicle):
    return await (await SlowUpload(roadside, vehicle).ask()).await_turn()


async def download(roadside, radio):
    with calling():
        return await collect(radio.DownloadModel(Name(hash=digest(roadside.model))), len(roadside.model))


async def test_transfers_beyond_the_limit_wait_and_those_beyond_the_queue_are_pushed_back(tmp_path):
    async with open_roadside(tmp_path, Limits(transfers=1, queue=1)) as roadside:
        first = await hold_turn(roadside, "vehicle-1")
        others = [asyncio.create_task(download(roadside, roadside.radio(f"vehicle-{n}"))) for n in (2, 3)]
        (pushed_back,), (waiting,) = await asyncio.wait(others, return_when=asyncio.FIRST_COMPLETED)
        with pytest.raises(Busy, match="busy with 1 transfers, and 1 more wait"):
            await pushed_back
        assert (await first.finish()).signatures
        assert await waiting == roadside.model


async def test_a_vehicle_that_is_pushed_back_stays_and_sends_its_update_once(tmp_path, caplog):
    class Crowded(Vehicle):
        async def model_for(self, round_, rsu):
            model = await super().model_for(round_, rsu)
            held.set_result(await hold_turn(roadside, "vehicle-3"))
            return model

    async def logged(event):
        while event not in caplog.messages:
            await asyncio.sleep(0.01)

    caplog.set_level(logging.INFO, "wayside")
    async with open_roadside(tmp_path, Limits(transfers=1, queue=0)) as roadside:
        held, worker = asyncio.Future(), Worker(roadside.member("vehicle-1"), SteadyTrainer("vehicle-1"))
        vehicle = Crowded(roadside.folder("vehicle-1"), worker)
        running = asyncio.create_task(vehicle.run())
        await logged("pushed back")
        await asyncio.sleep(0.5)  # Several more times.
        await (await held).finish()
        await logged("delivered")
        receipts = []
        while len(receipts) < 2:
            receipts += (report := await roadside.reports["rsu-1"].read()).receipts
            assert not report.excuses
        running.cancel()
    assert receipts[1].label.certificate == worker.member.certificate
    assert worker.fleet.body_bytes < vehicle.bytes_delivered < 1.1 * worker.fleet.body_bytes
    assert caplog.messages.count("attached") == caplog.messages.count("training") == 1


async def test_an_upload_that_is_pushed_back_learns_why_however_late_it_writes(tmp_path):
    async with open_roadside(tmp_path, Limits(transfers=1, queue=0)) as roadside:
        holder, late = await hold_turn(roadside, "vehicle-1"), SlowUpload(roadside, "vehicle-2")
        await asyncio.sleep(0.2)
        await late.ask()
        with pytest.raises(Busy, match="busy with 1 transfers"), calling():
            await late.call
        assert (await holder.finish()).signatures


async def test_a_stalled_transfer_loses_its_turn_only_when_another_waits(tmp_path):
    async with open_roadside(tmp_path, Limits(transfers=1, stall_s=0.1)) as roadside:
        alone = await hold_turn(roadside, "vehicle-1")
        await asyncio.sleep(0.3)
        assert (await alone.finish()).signatures
        stalled = await hold_turn(roadside, "vehicle-2")
        assert await download(roadside, roadside.radio("vehicle-3")) == roadside.model
        with pytest.raises(Unavailable, match="slower than 50000 bytes a second"), calling():
            await stalled.call


async def test_a_download_that_nobody_reads_loses_its_turn(tmp_path):
    async with open_roadside(tmp_path, Limits(transfers=1, stall_s=0.1), size=4_000_000) as roadside:
        unread = roadside.radio("vehicle-1").DownloadModel(Name(hash=digest(roadside.model)))
        await unread.read()
        assert await download(roadside, roadside.radio("vehicle-2")) == roadside.model
        with pytest.raises(Unavailable, match="slower than"), calling():
            while await unread.read():
                pass


async def test_a_vehicle_that_calls_too_often_is_pushed_back_alone(tmp_path):
    async with open_roadside(tmp_path, Limits(calls_per_s=0.001, burst=3)) as roadside:
        radio = roadside.radio("vehicle-1")
        for _ in range(3):
            await download(roadside, radio)
        with pytest.raises(Busy, match=r"vehicle-1 calls too often: the limit is 0\.001 calls a second"):
            await download(roadside, radio)
        assert await download(roadside, roadside.radio("vehicle-2")) == roadside.model


async def test_a_vehicle_that_keeps_to_the_rate_is_served_again(tmp_path):
    async with open_roadside(tmp_path, Limits(calls_per_s=20, burst=1)) as roadside:
        radio = roadside.radio("vehicle-1")
        for _ in range(3):
            assert await download(roadside, radio) == roadside.model
            await asyncio.sleep(1 / 20)


async def test_open_calls_and_attached_vehicles_are_limited(tmp_path):
    async with open_roadside(tmp_path, Limits(vehicles=1, open_calls=2)) as roadside:
        radio = roadside.radio("vehicle-1")
        watches = [radio.Watch(Nothing()) for _ in range(2)]
        assert [await watch.read() for watch in watches] == 2 * [roadside.bulletin.signed]
        with pytest.raises(Busy, match="vehicle-1 has 2 calls open, which is the limit"):
            await download(roadside, radio)
        with pytest.raises(Busy, match="it serves 1 vehicles, which is the limit"), calling():
            await roadside.radio("vehicle-2").Watch(Nothing()).read()


async def test_a_model_or_an_update_above_the_fleets_size_is_refused_before_it_ends(tmp_path):
    async with open_roadside(tmp_path, Limits()) as roadside:
        model, upload = roadside.backhaul["rsu-1"].PutModel(), await hold_turn(roadside, "vehicle-1")
        for call, size in ((model, len(roadside.model)), (upload.call, len(upload.envelope.body))):
            with pytest.raises(Refused, match=f"more than the {size} bytes that the fleet file"), calling():
                await call.write(*chunks_of(bytes(size + 1)))
                await call


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"cohort_cap": MAX_COHORT + 1}, "cap of 1001 is outside the fleet's limits, 3 to 1000"),
        ({"invited": list(map(str, range(MAX_COHORT + 1)))}, "invites 1001 vehicles; the limit is 1000"),
    ],
)
async def test_a_cohort_above_the_limit_is_refused(tmp_path, changes, reason):
    async with open_roadside(tmp_path, Limits()) as roadside:
        key, terms = roadside.service.key, roadside.bulletin.round.terms
        fields = {field.name: value for field, value in terms.ListFields()} | changes | {"number": 2}
        notice = Notice(run=terms.run, revision=9, round=sign_message(key, "round", Terms(**fields)))
        with pytest.raises(Refused, match=reason), calling():
            await roadside.backhaul["rsu-1"].Announce(sign_message(key, "notice", notice))


async def test_each_follower_hears_an_excuse_once(tmp_path):
    async def until_reported(reports, vehicle):
        excused = []
        while vehicle not in excused:
            excused += (await reports.read()).excuses
        return excused

    async with open_roadside(tmp_path, Limits()) as roadside:
        for vehicle in ("vehicle-1", "vehicle-2"):
            await roadside.radio(vehicle).Decline(Excuse(round=roadside.bulletin.round.hash, reason="no"))
            assert await until_reported(roadside.reports["rsu-1"], vehicle) == [vehicle]
        restarted = roadside.backhaul["rsu-1"].Follow(Nothing())
        assert sorted(await until_reported(restarted, "vehicle-2")) == ["vehicle-1", "vehicle-2"]
