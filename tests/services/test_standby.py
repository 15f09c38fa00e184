"""Two reputation services on one Redis, as real processes: one leads, and the other takes over."""

import signal

import httpx
import pytest

from tests.support.fleet import eventually
from tests.support.redis_server import RedisServer
from tests.support.standby import SERVICES, StandbyFleet

COMMITS = ("open", "close", "select", "publish", "abort")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="module")
def running(tmp_path_factory, server):
    plan = {"vehicles": 2, "rsus": 2, "threshold": 2, "smallest_cohort": 2, "judges": 0, "train_s": 0.2}
    fleet = StandbyFleet(tmp_path_factory.mktemp("standby"), server.url, options=["--lease-s", 2], **plan)
    fleet.make_faulty(*SERVICES)
    with fleet:
        yield fleet


@pytest.fixture
def fleet(running):
    running.start(*(running.launches.keys() - running.processes.running.keys()))
    for name in SERVICES:
        running.ask(name)
        running.until(lambda status: status["rounds_published"] >= 3)
    yield running
    running.assert_model_is_exact()


def steps(fleet, name):
    return [(event["step"], event["round"]) for event in fleet.events(name) if event["event"] == "step"]


def test_the_standby_hands_calls_on_and_keeps_the_access_rules(fleet):
    fleet.ask(standby := fleet.roles()[1])
    assert steps(fleet, standby) == []
    with httpx.Client(base_url=fleet.client.url, trust_env=False) as http:
        assert http.get("/readyz").json() == {"ready": True}
        assert len(http.get("/v1/rounds", params={"limit": 2}).json()["rounds"]) == 2
        assert "frame-ancestors" in http.get("/").headers["content-security-policy"]
        assert http.get("/v1/model").status_code == 401
        assert http.get("/v1/status", headers={"Host": "wayside.example"}).status_code == 401
        token = {"Authorization": f"Bearer {fleet.token}"}
        assert http.put("/v1/deny-list", content=b"not a list", headers=token).status_code == 400


def test_the_standby_finishes_the_round_in_which_the_leader_was_killed(fleet):
    leader, standby = fleet.roles()
    before = len(steps(fleet, standby))
    fleet.order(leader, f"kill-at recover {leader}")
    fleet.await_death(leader)
    _, number = steps(fleet, leader)[-1]
    fleet.ask(standby)
    fleet.more_rounds()
    assert ("publish", number) not in steps(fleet, leader)
    assert ("publish", number) in steps(fleet, standby)[before:]
    assert {record["state"] for record in fleet.client.rounds()} == {"published"}


def test_a_leader_that_wakes_from_a_pause_takes_no_step_and_ends(fleet):
    leader, standby = fleet.roles()
    (process := fleet.processes.running[leader]).send_signal(signal.SIGSTOP)
    try:
        fleet.ask(standby)
        eventually(lambda: fleet.last_to_lead() == standby)
        fleet.more_rounds()
        before = fleet.client.rounds()
        commits = [step for step in steps(fleet, leader) if step[0] in COMMITS]
    finally:
        process.send_signal(signal.SIGCONT)
    assert process.wait(60) == 2
    assert "another reputation service has taken over" in fleet.processes.log(leader).read_text()
    # It may still log one step that it had stored before the pause.
    late = [step for step in steps(fleet, leader) if step[0] in COMMITS][len(commits) :]
    assert len(late) <= 1
    assert not set(late) & set(steps(fleet, standby))
    assert fleet.client.rounds()[: len(before)] == before
    assert fleet.last_to_lead() == standby
