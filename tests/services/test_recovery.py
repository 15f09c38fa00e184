"""Real processes that are killed, wiped, paused or made to lie, in one fleet that must carry on."""

import shutil
import signal
import time

import pytest

from tests.support.fleet import ProcessFleet, eventually
from tests.support.redis_server import RedisServer

STEPS = ["open", "upload", "close", "score", "select", "seal", "recover", "publish"]
RSUS = [f"rsu-{number}" for number in range(1, 6)]


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def running(tmp_path_factory, redis):
    # More than one chunk, so that an upload has a middle.
    fleet = ProcessFleet(
        tmp_path_factory.mktemp("recovery"), size=600_000, train_s=0.3, options=["--store", redis.url]
    )
    fleet.make_faulty("reputation", "rsu-1", "rsu-2", "rsu-3", "rsu-4", "rsu-5")
    with fleet:
        yield fleet


@pytest.fixture
def fleet(running):
    running.start(*(running.launches.keys() - running.processes.running.keys()))
    running.until(lambda status: (status["rsus_alive"], status["vehicles_alive"]) == (5, 3))
    yield running
    for order in running.out.glob("*.order"):
        order.unlink()
    running.assert_model_is_exact()


def ended(fleet, number):
    return eventually(lambda: fleet.client.rounds(number - 1), what=f"the end of round {number}")[0]


def round_with(fleet, condition):
    """The first round from now on that meets the condition."""
    offset = fleet.status()["round"]
    return eventually(lambda: next(filter(condition, fleet.client.rounds(offset)), None), what="such a round")


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("victim", ["reputation", "rsu-1", "vehicle-1"])
def test_a_service_killed_at_any_step_comes_back_and_no_round_is_lost(fleet, victim, step):
    before = fleet.status()["round"]
    fleet.order("reputation", f"kill-at {step} {victim}")
    fleet.await_death(victim)
    fleet.start(victim)
    fleet.more_rounds()
    assert {record["state"] for record in fleet.client.rounds(before)} == {"published"}


def test_rounds_go_on_with_three_rsus_wait_with_two_and_say_why(fleet):
    fleet.kill("rsu-1", "rsu-2")
    (record,) = fleet.more_rounds()
    assert (record["rsus"], record["verified"]) == (RSUS[2:], False)
    fleet.kill("rsu-3")
    status = fleet.until(lambda status: status["state"] == "waiting" and status["rsus_alive"] == 2)
    assert "2 of the 3 RSUs" in status["reason"]
    assert "rsu-3: unreachable" in status["reason"]
    fleet.start("rsu-1")
    assert fleet.more_rounds()[0]["rsus"] == ["rsu-1", "rsu-4", "rsu-5"]


def test_a_vehicle_moves_to_another_rsu_mid_upload(fleet):
    rsu = "rsu-2"
    eventually(lambda: fleet.client.get("/v1/vehicles/vehicle-2")["rsu"] == rsu)
    fleet.order(rsu, "die-mid-upload")
    fleet.await_death(rsu)
    record = ended(fleet, fleet.status()["round"])
    assert record["selected"] == ["vehicle-1", "vehicle-2", "vehicle-3"]
    moves = [
        event for name in record["selected"] for event in fleet.events(name) if "moving" in event["event"]
    ]
    assert rsu in {event["rsu"] for event in moves}
    halves = list(fleet.member(rsu).state.rglob(".*.partial"))
    assert halves
    fleet.start(rsu)
    eventually(lambda: not any(path.exists() for path in halves))


def test_a_vehicle_returns_to_its_own_rsu(fleet):
    fleet.kill("rsu-3")
    eventually(lambda: fleet.client.get("/v1/vehicles/vehicle-3")["rsu"] != "rsu-3")
    fleet.start("rsu-3")
    eventually(lambda: fleet.client.get("/v1/vehicles/vehicle-3")["rsu"] == "rsu-3")


def test_an_rsu_with_a_wiped_disk_sits_out_and_then_rejoins(fleet):
    fleet.kill("rsu-4")
    shutil.rmtree(fleet.member("rsu-4").state)
    fleet.start("rsu-4")
    assert round_with(fleet, lambda record: record["rsus"] == RSUS)["verified"]
    assert any("no ledger" in event["event"] for event in fleet.events("rsu-4"))


def test_a_frozen_rsu_is_left_behind_and_taken_back(fleet):
    process = fleet.processes.running[rsu := "rsu-1"]
    eventually(lambda: fleet.client.get("/v1/vehicles/vehicle-1")["rsu"] == rsu)
    process.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: fleet.client.get("/v1/vehicles/vehicle-1")["rsu"] != rsu, seconds=40)
        (record,) = fleet.more_rounds()
        assert (len(record["selected"]), rsu in record["rsus"]) == (3, False)
        fleet.until(lambda status: status["rsus_alive"] == 4)
    finally:
        process.send_signal(signal.SIGCONT)
    round_with(fleet, lambda record: record["rsus"] == RSUS)


def test_while_redis_is_down_nothing_takes_effect_and_the_status_says_so(fleet, redis):
    redis.kill()
    status = fleet.until(lambda status: "store is out of reach" in status["reason"])
    time.sleep(1.5)
    assert fleet.status()["rounds_published"] == status["rounds_published"]
    redis.start()
    assert fleet.more_rounds()[0]["number"] > status["round"]


@pytest.mark.parametrize("about", ["sum", "sketch"])
def test_a_lying_rsu_is_named_with_five_alive_and_blocks_publishing_with_four(fleet, about):
    fleet.order("rsu-2", f"lie {about}")
    record = round_with(fleet, lambda record: record["wrong_rsus"])
    assert (record["state"], record["wrong_rsus"], record["verified"]) == ("published", ["rsu-2"], True)
    assert "rsu-2" not in record["rsus"]
    fleet.kill("rsu-5")
    status = fleet.until(lambda status: "disagree" in status["reason"])
    time.sleep(1)
    assert fleet.status() == status
    fleet.start("rsu-5")
    assert ended(fleet, status["round"])["wrong_rsus"] == ["rsu-2"]
