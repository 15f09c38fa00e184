"""`wayside chaos` on the processes of a real `wayside run`."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.support.fleet import eventually
from wayside_services.addresses import free_ports
from wayside_services.client import Client
from wayside_services.testbed.processes import pid_file


@dataclass
class Run:
    out: Path
    client: Client

    def process(self, name):
        return psutil.Process(int(pid_file(self.out, name).read_text()))

    def wait_for_rsus(self, *names):
        eventually(lambda: tuple(rsu["name"] for rsu in self.client.get("/v1/rsus") if rsu["alive"]) == names)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out, (port,) = tmp_path_factory.mktemp("chaos"), free_ports(1)
    sizes = [
        "--vehicles",
        "3",
        "--rsus",
        "2",
        "--threshold",
        "2",
        "--image-size",
        "64x64",
        "--rounds",
        "1000",
    ]
    command = [sys.executable, "-m", "wayside_services", "run", "--out", out, "--port", str(port), *sizes]
    with subprocess.Popen(command) as parent:
        try:
            run = Run(out, Client(f"127.0.0.1:{port}"))
            # Without a cohort nothing trains, which keeps these tests quick.
            eventually(pid_file(out, "vehicle-3").exists)
            run.process("vehicle-2").kill()
            run.process("vehicle-3").kill()
            run.wait_for_rsus("rsu-1", "rsu-2")
            yield run
        finally:
            parent.kill()


def test_killed_rsus_stay_down_until_they_are_restored(run, wayside):
    before = run.process("rsu-1")
    assert wayside("chaos", "kill", "rsu-1", "rsu-2", "--out", run.out).returncode == 0
    run.wait_for_rsus()
    assert "cannot pause what is down: rsu-1" in wayside("chaos", "pause", "rsu-1", "--out", run.out).stderr
    eventually(lambda: not before.is_running())  # It is a zombie until the run next looks.
    assert wayside("chaos", "restore", "rsu-1", "rsu-2", "--out", run.out).returncode == 0
    run.wait_for_rsus("rsu-1", "rsu-2")
    assert not list(run.out.glob("pids/*.restore"))


def test_a_paused_rsu_is_missed_and_carries_on_when_restored(run, wayside):
    process = run.process("rsu-2")
    try:
        wayside("chaos", "pause", "rsu-2", "--out", run.out)
        run.wait_for_rsus("rsu-1")
        assert process.status() == psutil.STATUS_STOPPED
        wayside("chaos", "restore", "rsu-2", "--out", run.out)
        run.wait_for_rsus("rsu-1", "rsu-2")
        assert run.process("rsu-2") == process
    finally:
        process.resume()


def test_a_process_that_took_over_a_members_id_is_left_alone(run, wayside):
    with subprocess.Popen(["sleep", "60"]) as stranger:
        pid_file(run.out, "vehicle-3").write_text(f"{stranger.pid}\n")
        assert wayside("chaos", "kill", "vehicle-3", "--out", run.out).returncode == 0
        assert stranger.poll() is None
        stranger.kill()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["kill", "rsu-1", "rsu-9"], "no member named rsu-9; it has reputation, rsu-1, rsu-2, vehicle-1"),
        (["cut", "rsu-1"], "none can be cut off"),
        (["kill", "rsu-1", "--project", "wayside"], "give only one"),
    ],
)
def test_a_mistake_gets_one_message_and_harms_nobody(run, wayside, arguments, cause):
    result = wayside("chaos", *arguments, "--out", run.out)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr
    assert run.process("rsu-1").status() != psutil.STATUS_ZOMBIE


def test_a_folder_without_a_run_and_a_missing_engine_are_named(wayside, tmp_path):
    assert "no `wayside run` is going on" in wayside("chaos", "restore", "rsu-1", "--out", tmp_path).stderr
    result = wayside("chaos", "kill", "rsu-1", env={"DOCKER_HOST": f"unix://{tmp_path}/absent.sock"})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "cannot reach Docker" in result.stderr
