"""Killed, frozen and cut-off containers. Each reading of the rounds checks that none was lost or changed."""

import statistics
import time
from datetime import datetime
from itertools import pairwise

import pytest

from tests.compose.stack import RSUS
from tests.support.fleet import eventually
from wayside_services.client import Unreachable
from wayside_services.testbed.chaos import act
from wayside_services.testbed.chaos_containers import project_members

pytestmark = pytest.mark.compose

LONGEST_DELAY_S = 5


def end_of(record):
    return record["opened_at"] + record["seconds"]


def without(*rsus):
    return lambda record: record["rsus"] == [rsu for rsu in RSUS if rsu not in rsus]


def assert_history_is_sound(stack):
    stack.pause()
    history = stack.history()
    stack.resume()
    # A blameless round raises a reputation. One that was lost would start again from a newcomer's.
    reputations = {}
    for record in history["records"]:
        for vehicle in record["selected"]:
            if not record["scores"][vehicle]["blame"]:
                assert record["scores"][vehicle]["reputation"] >= reputations.get(vehicle, 0)
        reputations |= {vehicle: score["reputation"] for vehicle, score in record["scores"].items()}


def kill_two_and_measure(stack, names, moment):
    """How much longer than usual the fleet took to publish the round that the kills fell in, or the next."""
    for _ in range(4):
        stack.whole_round()
    usual = statistics.median(b - a for a, b in pairwise(map(end_of, stack.rounds()[-4:])))
    # In this process, as starting the command would take a good part of a round.
    with project_members(stack.project) as members:
        stack.until(moment)
        act("kill", names, members)
    deaths = [datetime.fromisoformat(stack.container(name).attrs["State"]["FinishedAt"]) for name in names]
    stack.next_published(without(*names))
    stack.next_published(without(*names))
    records = stack.rounds()
    struck = next(index for index, record in enumerate(records) if end_of(record) > min(deaths).timestamp())
    assert all(record["state"] == "published" for record in records[struck:])
    assert all(len(record["selected"]) == 5 for record in records[struck:])
    delay = max(b - a for a, b in pairwise(map(end_of, records[struck - 1 :]))) - usual
    print(f"\nA round takes {usual:.1f} s; killing {' and '.join(names)} delayed one by {delay:.1f} s.")
    return delay


def test_two_rsus_killed_as_updates_arrive_delay_the_round_little(stack):
    def some_have_uploaded(status):
        return status["phase"] != "upload" or status["reason"].count("vehicle-") < 5

    assert kill_two_and_measure(stack, ["rsu-4", "rsu-5"], some_have_uploaded) <= LONGEST_DELAY_S
    stack.wayside("chaos", "restore", "rsu-4", "rsu-5")


def test_rounds_go_on_with_two_rsus_killed_and_wait_for_a_third(stack):
    def all_are_training(status):
        return status["reason"].count("vehicle-") == 5

    assert kill_two_and_measure(stack, ["rsu-1", "rsu-2"], all_are_training) <= LONGEST_DELAY_S
    assert not stack.rounds()[-1]["verified"]

    stack.wayside("chaos", "kill", "rsu-3")
    stack.until(lambda status: status["state"] == "waiting" and status["rsus_alive"] == 2)
    time.sleep(2)  # Three answers that were already in may still publish.
    waiting = stack.client.get("/v1/status")
    assert "only 2 of the 3 RSUs needed" in waiting["reason"]
    assert all(rsu in waiting["reason"] for rsu in RSUS[:3])
    time.sleep(12)  # Longer than any of the service's own patience.
    later = stack.client.get("/v1/status")
    assert later["state"] == "waiting"
    assert (later["round"], later["rounds_published"]) == (waiting["round"], waiting["rounds_published"])
    assert [stack.container(rsu).status for rsu in RSUS[:3]] == ["exited"] * 3

    starts = stack.container("rsu-1").logs().count(b"listening")
    stack.compose("start", "rsu-1")
    eventually(lambda: stack.container("rsu-1").logs().count(b"listening") > starts)
    listening = time.monotonic()
    stack.until(lambda status: status["rsus_alive"] == 3)
    print(f"rsu-1 was noticed after {(noticed := time.monotonic() - listening):.1f} s.")
    assert noticed < 8
    stack.next_published(without("rsu-2", "rsu-3"))
    assert stack.rounds()[waiting["round"] - 1]["state"] == "published"

    stack.wayside("chaos", "restore", "rsu-2", "rsu-3")
    assert stack.whole_round()["verified"]
    assert_history_is_sound(stack)


@pytest.mark.parametrize(
    ("action", "rsu", "state"), [("pause", "rsu-2", "paused"), ("cut", "rsu-3", "running")]
)
def test_rounds_go_on_without_a_silent_rsu_which_then_rejoins(stack, action, rsu, state):
    start = len(stack.rounds())
    stack.wayside("chaos", action, rsu)
    assert stack.container(rsu).status == state
    stack.next_published(lambda record: without(rsu)(record) and len(record["selected"]) == 5)
    eventually(lambda: not stack.member(rsu)["alive"])
    stack.wayside("chaos", "restore", rsu)
    stack.whole_round()
    assert {record["state"] for record in stack.rounds()[start:]} == {"published"}
    assert_history_is_sound(stack)


def test_a_killed_reputation_service_resumes_its_round(stack):
    number = stack.until(lambda status: status["phase"] == "upload")["round"]
    stack.rounds()
    stack.wayside("chaos", "kill", "reputation")
    with pytest.raises(Unreachable):
        stack.client.get("/v1/status")
    stack.wayside("chaos", "restore", "reputation")
    stack.whole_round()
    assert {record["state"] for record in stack.rounds()[number - 1 :]} == {"published"}
    assert_history_is_sound(stack)


def test_rounds_wait_for_a_killed_redis_and_lose_nothing(stack):
    start, service = len(stack.rounds()), stack.container("reputation").attrs["State"]["StartedAt"]
    stack.wayside("chaos", "kill", "redis")
    stack.until(lambda status: status["state"] == "waiting" and "the store" in status["reason"])
    stack.wayside("chaos", "restore", "redis")
    stack.whole_round()
    assert {record["state"] for record in stack.rounds()[start:]} == {"published"}
    assert stack.container("reputation").attrs["State"]["StartedAt"] == service
    assert_history_is_sound(stack)


def test_an_rsu_with_a_wiped_volume_makes_its_own_ledger_and_rejoins(stack):
    stack.compose("rm", "--stop", "--force", "rsu-4", "provision")
    stack.engine.volumes.get(f"{stack.project}_rsu-4-state").remove()
    stack.compose("up", "--detach", "rsu-4")
    stack.whole_round()
    # A second "first" ledger would let it help to seal another set for a round that it has answered.
    assert b"no ledger found" in stack.container("rsu-4").logs()
    assert_history_is_sound(stack)


def test_down_then_up_keeps_everything(stack):
    stack.pause()
    before = stack.history()
    stack.compose("down")
    stack.compose("up", "--detach")
    assert stack.until(lambda status: status["rsus_alive"] == 5)["state"] == "paused"
    assert stack.history() == before
    stack.resume()
    stack.whole_round()
    assert {record["state"] for record in stack.rounds()[len(before["records"]) :]} == {"published"}
    assert not any(b"no ledger found" in stack.container(rsu).logs() for rsu in RSUS)
    assert_history_is_sound(stack)
