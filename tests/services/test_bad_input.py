"""A user's mistake exits 2 with one message that names the cause."""

import shutil

import pytest

from tests.support.fleet import found
from wayside_services.addresses import free_ports, listen, split_address
from wayside_services.credentials import load_fleet
from wayside_services.folders import MemberFolder


@pytest.fixture
def mistake(wayside):
    def message(*arguments, env=None):
        result = wayside(*arguments, env=env)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1), (
            result.stderr
        )
        return result.stderr

    return message


@pytest.fixture
def fleet(tmp_path):
    return found(tmp_path / "fleet")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--threshold", 2], "threshold of 2 is impossible with 5 RSUs"),
        (["--rsus", 3, "--threshold", 4], "from 2 to 3"),
        (["--rsus", 10, "--threshold", 6], "2 to 9 RSUs"),
        (["--vehicles", 2], "from 3 vehicles"),
        (["--task", "nowhere:Task"], "cannot load the task nowhere:Task"),
    ],
)
def test_an_impossible_fleet(mistake, tmp_path, options, cause):
    assert cause in mistake("run", "--out", tmp_path / "out", "--port", *free_ports(1), *options)
    assert not list(tmp_path.rglob("*.*"))


def test_a_port_in_use(mistake, fleet, tmp_path):
    host, port = split_address(load_fleet(MemberFolder(fleet / "ca")).rsus[0].address)
    with listen(host, port):
        for command in (
            ["run", "--out", tmp_path / "out", "--port", port],
            ["serve", "rsu", fleet / "rsu-1"],
            ["serve", "reputation", fleet / "reputation", "--no-evaluate", "--port", port],
        ):
            assert f"port {port} of 127.0.0.1: address already in use" in mistake(*command)


def test_a_wrong_certificate(mistake, fleet, tmp_path):
    assert "has the role vehicle, not rsu" in mistake("serve", "rsu", fleet / "vehicle-1")
    shutil.copy(fleet / "rsu-2/certificate.pem", fleet / "rsu-1")
    assert "is not the key of" in mistake("serve", "rsu", fleet / "rsu-1")
    shutil.copy(found(tmp_path / "other") / "rsu-1/certificate.pem", fleet / "rsu-1")
    assert "not issued by this fleet's CA" in mistake("serve", "rsu", fleet / "rsu-1")
    assert "ca.pem is missing" in mistake("serve", "vehicle", tmp_path)


def test_a_damaged_ledger_is_not_taken_for_an_empty_one(mistake, fleet):
    MemberFolder(fleet / "rsu-1").ledger.write_text('{"format": 1, "trusts')
    assert "never restore it from a backup" in mistake("serve", "rsu", fleet / "rsu-1")


def test_a_store_that_does_not_know_the_fleets_models_prunes_nothing(mistake, fleet):
    (model := fleet / "reputation/state/checkpoints/published.safetensors").parent.mkdir(parents=True)
    model.write_bytes(b"weights")
    command = ["serve", "reputation", fleet / "reputation", "--no-evaluate", "--port", *free_ports(1)]
    assert "is it the same store?" in mistake(*command)
    assert model.exists()


def test_init_and_enrol_overwrite_no_key(mistake, fleet):
    keys = {path: path.read_bytes() for path in fleet.rglob("key.pem")}
    assert "already holds a fleet" in mistake("init", fleet)
    for name, cause in (("vehicle-1", "already exists"), ("ca", "already exists"), ("../up", "cannot name")):
        assert cause in mistake("enrol", fleet, name)
    assert "no vehicle named rsu-1" in mistake("revoke", fleet, "rsu-1")
    assert {path: path.read_bytes() for path in fleet.rglob("key.pem")} == keys
    assert {path.stat().st_mode & 0o077 for path in keys} == {0}


def test_a_flag_wins_over_a_variable_and_a_variable_over_the_file(mistake, tmp_path):
    ports = free_ports(3)
    (settings := tmp_path / "settings.toml").write_text(
        f'URL = "127.0.0.1:{ports[0]}"\r\n', encoding="utf-8-sig"
    )
    variable = {"WAYSIDE_URL": f"127.0.0.1:{ports[1]}"}
    assert str(ports[0]) in mistake("status", "--config", settings)
    assert str(ports[1]) in mistake("status", "--config", settings, env=variable)
    assert str(ports[2]) in mistake(
        "status", "--config", settings, "--url", f"127.0.0.1:{ports[2]}", env=variable
    )


def test_an_unknown_setting(mistake, tmp_path):
    (settings := tmp_path / "settings.toml").write_text("vehicels = 7")
    assert "did you mean vehicles?" in mistake("run", "--out", tmp_path, "--config", settings)
    assert "did you mean WAYSIDE_ROUNDS?" in mistake("run", "--out", tmp_path, env={"WAYSIDE_ROUND": "3"})
    settings.write_text("vehicles: 7")
    assert "line 1" in mistake("run", "--out", tmp_path, "--config", settings)
