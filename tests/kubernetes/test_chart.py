"""What `wayside kubernetes` writes, and what the chart makes of it."""

import base64
import json

import pytest

from tests.kubernetes.chart import Release, found, pod_specs
from wayside.errors import InputError
from wayside_services.kubernetes import SECRETS, VALUES, write_chart_inputs
from wayside_services.provisioning import FleetOffice

ROLES = ("rsu", "vehicle", "reputation", "redis")


@pytest.fixture(scope="module")
def inside(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inside")
    return Release(found(folder / "fleet"), folder / "out")


def contents(secret):
    return {base64.b64decode(content) for content in secret["data"].values()}


def test_each_pod_gets_its_own_keys_and_no_pod_the_cas(inside):
    keys = {path.read_bytes(): path.parent.name for path in inside.fleet.glob("*/*key.pem")}
    assert "ca" in keys.values()
    for name, pod in pod_specs(inside.render()).items():
        (secret,) = [volume["secret"]["secretName"] for volume in pod["volumes"] if "secret" in volume]
        owners = {keys[content] for content in contents(inside.secrets[secret]) & keys.keys()}
        assert owners == {name} - {"redis"}
        assert pod["automountServiceAccountToken"] is False
    assert len(inside.secrets) == len(pod_specs(inside.render())) == 10
    assert not any("ledger.json" in secret["data"] for secret in inside.secrets.values())
    assert (inside.out / SECRETS).stat().st_mode & 0o077 == 0


def test_writing_again_keeps_the_password_and_leaves_revoked_vehicles_out(tmp_path, wayside):
    first = Release(found(tmp_path / "fleet"), tmp_path / "out")
    FleetOffice(first.fleet).revoke(["vehicle-2"])
    assert wayside("kubernetes", first.fleet, "--out", first.out).returncode == 0
    del first.secrets["wayside-vehicle-2"]
    assert json.loads((first.out / SECRETS).read_text())["items"] == list(first.secrets.values())
    assert json.loads((first.out / VALUES).read_text())["fleet"]["vehicles"] == ["vehicle-1", "vehicle-3"]


def links(objects):
    """The pairs of roles, and the port, that both ends' policies allow."""

    def allowed(role, direction, side):
        for rule in objects["NetworkPolicy", role]["spec"].get(direction, []):
            for peer in filter(lambda peer: "podSelector" in peer, rule[side]):
                other = peer["podSelector"]["matchLabels"]["app.kubernetes.io/component"]
                yield from ((other, port["port"]) for port in rule["ports"])

    out = {(role, other, port) for role in ROLES for other, port in allowed(role, "egress", "to")}
    assert out == {(other, role, port) for role in ROLES for other, port in allowed(role, "ingress", "from")}
    return out


def test_the_policies_allow_the_protocols_links_and_no_others(inside):
    objects = inside.render()
    assert links(objects) == {
        *((role, "rsu", 7001) for role in ("rsu", "vehicle", "reputation")),
        ("reputation", "reputation", 8080),
        ("reputation", "redis", 6379),
    }
    assert all(
        objects["NetworkPolicy", role]["spec"]["policyTypes"] == ["Ingress", "Egress"] for role in ROLES
    )
    assert "ipBlock" not in json.dumps(list(objects.values()))
    assert "LoadBalancer" not in json.dumps(list(objects.values()))


def test_with_outside_addresses_the_rsus_are_exposed_and_only_named_vehicles_keys_go_in(tmp_path):
    fleet = found(tmp_path / "fleet", "rsu-{}.example.net:443", publish_unverified=False)
    assert not any("vehicle" in name for name in Release(fleet, tmp_path / "out").secrets)
    FleetOffice(fleet).enrol("1e3")
    objects = Release(fleet, tmp_path / "out", ["1e3"]).render()
    assert [name for name in pod_specs(objects) if not name.startswith("r")] == ["1e3"]
    service = objects["Service", "rsu-2"]["spec"]
    assert (service["type"], service["ports"][0]["port"]) == ("LoadBalancer", 443)
    anywhere = {"ipBlock": {"cidr": "0.0.0.0/0"}}
    assert anywhere in objects["NetworkPolicy", "rsu"]["spec"]["ingress"][0]["from"]
    assert {"ports": [{"port": 443}], "to": [anywhere]} in objects["NetworkPolicy", "vehicle"]["spec"][
        "egress"
    ]
    assert objects["PodDisruptionBudget", "rsus"]["spec"]["minAvailable"] == 4


def test_settings_stay_text_and_a_lone_service_is_no_standby(inside):
    settings = {"selection": 'a": $(POD_IP)\n- b', "rounds": 10_000_000, "evaluate": False}
    pods = pod_specs(inside.render(reputation={"replicas": 1, "settings": settings}))
    (container,) = pods["reputation"]["containers"]
    assert "args" not in container
    assert {entry["name"]: entry["value"] for entry in container["env"] if "WAYSIDE" in entry["name"]} == {
        "WAYSIDE_SELECTION": 'a": $$(POD_IP)\n- b',
        "WAYSIDE_ROUNDS": "10000000",
        "WAYSIDE_EVALUATE": "false",
    }


def test_a_wrong_value_is_named(inside):
    assert "replica" in inside.helm("template", reputation={"replica": 3}).stderr
    assert "wayside kubernetes" in inside.helm("template", fleet={"rsus": None}).stderr


@pytest.mark.parametrize(
    ("address", "vehicles", "cause"),
    [
        ("127.0.0.1:700{}", None, "cannot give rsu-1 the address 127.0.0.1:7001"),
        ("rsu-{}.wayside.svc:7001", None, "cannot give rsu-1"),
        ("rsus:700{}", None, "rsu-2 needs a host name of its own"),
        ("rsu-{}:7001", ["rsu-1"], "no vehicle named rsu-1"),
    ],
)
def test_a_fleet_that_the_chart_cannot_run_is_refused(tmp_path, address, vehicles, cause):
    with pytest.raises(InputError, match=cause):
        write_chart_inputs(found(tmp_path / "fleet", address), tmp_path / "out", vehicles)
    assert not (tmp_path / "out").exists()
