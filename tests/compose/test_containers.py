"""What each container is, holds and can reach."""

import json
import re

import pytest

from tests.compose.stack import ROOT, RSUS, SERVICES, VEHICLES
from tests.support.fleet import eventually

pytestmark = pytest.mark.compose

CONNECT = """
import socket, sys
for name, host, port in (target.split() for target in sys.argv[1:]):
    try:
        socket.create_connection((host, port), 1).close()
        print(name)
    except OSError:
        pass
"""


@pytest.fixture(scope="module", autouse=True)
def idle(running):
    """These tests only look, and are quicker while nothing trains."""
    running.pause()
    yield
    running.resume()


def test_every_service_becomes_healthy(stack):
    eventually(lambda: all(stack.container(name).health == "healthy" for name in SERVICES))


def test_no_process_runs_as_root(stack):
    for name in SERVICES:
        users = {user for _, user in stack.container(name).top(ps_args="-o pid,uid")["Processes"]}
        assert users and "0" not in users, name


def test_each_container_sees_only_its_own_keys(stack):
    listing = "find /fleet -name '*key.pem' -exec sha256sum {} +"
    lines = stack.compose("run", "--rm", "--entrypoint", "sh", "office", "-c", listing).splitlines()
    owners = {checksum: path.split("/")[2] for checksum, path in map(str.split, lines)}
    assert set(owners.values()) == {"ca", "reputation", *RSUS, *VEHICLES}
    everywhere = "find / \\( -path /proc -o -path /sys \\) -prune -o -name '*key.pem' -exec sha256sum {} +"
    for name in SERVICES:
        output = stack.execute(name, "sh", "-c", everywhere + " 2>/dev/null; true")
        seen = {owners.get(line.split()[0]) for line in output.splitlines()} - {None}
        assert seen == {name} - {"redis"}
        volumes = {mount.get("Name") for mount in stack.container(name).attrs["Mounts"]}
        assert f"{stack.project}_office" not in volumes
    assert stack.container("provision").status == "exited"


def test_the_redis_password_shows_nowhere_but_in_its_file(stack):
    (password,) = re.findall(r":(\w{32,})@", stack.execute("reputation", "cat", "/member/store.toml"))
    for container in map(stack.container, ["provision", *SERVICES]):
        assert password not in json.dumps(container.attrs) + container.logs().decode()
    assert password not in stack.execute("redis", "cat", "/access/redis.conf")
    assert "NOAUTH" in stack.execute("redis", "sh", "-c", "redis-cli dbsize; true")


@pytest.mark.parametrize(
    ("name", "reachable"),
    [
        ("vehicle-1", {"rsu-2/radio"}),
        ("rsu-1", {"rsu-2/radio", "rsu-2/backhaul"}),
        ("reputation", {"rsu-2/backhaul", "redis/store", "reputation/console"}),
    ],
)
def test_each_member_reaches_only_what_it_needs(stack, name, reachable):
    targets = [
        f"{service}/{network.removeprefix(stack.project + '_')} {link['IPAddress']} {port}"
        for service, port in (("rsu-2", 7001), ("redis", 6379), ("reputation", 8080))
        for network, link in stack.container(service).attrs["NetworkSettings"]["Networks"].items()
    ]
    assert set(stack.execute(name, "python", "-c", CONNECT, *targets).split()) == reachable


def test_one_port_is_published_and_only_on_loopback(stack):
    ports = [
        bound for name in SERVICES for port in stack.container(name).ports.values() for bound in port or []
    ]
    assert ports == [{"HostIp": "127.0.0.1", "HostPort": str(stack.port)}]


def test_the_rsu_image_has_no_torch_and_the_other_its_cpu_build(stack):
    probe = "import importlib.metadata as m; print(*(f'{d.name}=={d.version}' for d in m.distributions()))"
    assert "torch" not in stack.execute("rsu-1", "python", "-c", probe)
    assert re.search(r"\btorch==[\d.]+\+cpu", stack.execute("vehicle-1", "python", "-c", probe))


def test_no_kernel_is_compiled_at_start(stack):
    for name in ("rsu-1", "vehicle-1", "reputation"):
        assert ".nbc" in stack.execute(name, "find", "/home/wayside/numba")
        assert not [
            change for change in stack.container(name).diff() or [] if change["Path"].endswith(".nbc")
        ]


def test_the_gpu_override_changes_only_the_vehicles(stack):
    files = ["--file", "docker-compose.yml", "--file", "docker-compose.gpu.yml"]
    services = json.loads(stack.compose(*files, "config", "--format", "json"))["services"]
    assert (
        sorted(name for name, service in services.items() if "nvidia" in str(service.get("deploy")))
        == VEHICLES
    )
    assert {services[name]["image"] for name in VEHICLES} == {"wayside-learn-gpu"}


def test_chaos_touches_no_other_container(stack):
    labels = stack.container("rsu-1").labels | {"com.docker.compose.project": f"{stack.project}-twin"}
    twin = stack.engine.containers.run(
        "redis:7-bookworm", ["sleep", "60"], labels=labels, network_mode="none", detach=True
    )
    try:
        stack.wayside("chaos", "pause", "rsu-1")
        twin.reload()
        assert (stack.container("rsu-1").status, twin.status) == ("paused", "running")
        stack.wayside("chaos", "restore", "rsu-1")
        assert "no member named" in stack.wayside("chaos", "kill", "rsu-2", twin.name, code=2)
        assert stack.container("rsu-2").status == "running"
        assert stack.project in stack.wayside("chaos", "kill", "rsu-1", "--project", "absent", code=2)
    finally:
        twin.remove(force=True, v=True)


def test_a_safety_report_is_handed_in_as_the_manual_says(stack, tmp_path):
    (report := tmp_path / "report.html").write_text("<h1>Assessed</h1>")
    (command,) = re.findall(r"Show a safety report.*`(.+)`", (ROOT / "docs" / "testbed.md").read_text())
    stack.run("sh", "-c", command.replace("< report.html", f"< '{report}'"))
    assert stack.client.request("GET", "/v1/safety") == report.read_bytes()
