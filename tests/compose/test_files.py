"""Writing the Compose files and filling the volumes, which need no engine."""

import hashlib
import shutil
import tomllib
from dataclasses import replace

import pytest
import yaml
from typer.testing import CliRunner

from tests.compose.stack import ROOT
from wayside.errors import InputError
from wayside.protocol.fleet import Policy
from wayside.protocol.ledger import Ledger
from wayside.task import DEFAULT_TASK
from wayside_services.cli.main import app
from wayside_services.cli.options import momentum_for
from wayside_services.folders import MemberFolder
from wayside_services.provisioning import FleetOffice
from wayside_services.testbed.compose import FleetSettings
from wayside_services.testbed.compose_volumes import provision

SETTINGS = FleetSettings(3, 3, Policy(threshold=2), DEFAULT_TASK, {"image_size": "64x64"}, seed=0)


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture
def up(tmp_path):
    def run(**changes):
        provision(tmp_path / "fleet", tmp_path / "redis", replace(SETTINGS, **changes), None, print)

    run()
    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_committed_files_are_what_init_writes(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    (tmp_path / "services" / "wayside_services").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    command("init", ".", "--compose")
    for name in ("docker-compose.yml", "docker-compose.gpu.yml"):
        assert (tmp_path / name).read_text() == (ROOT / name).read_text(), "run `wayside init . --compose`"


def test_a_file_for_another_size_founds_that_fleet(tmp_path):
    sizes = ["--vehicles", 12, "--rsus", 7, "--threshold", 4, "--no-publish-unverified"]
    command("init", tmp_path, "--compose", *sizes)
    services = yaml.safe_load((tmp_path / "docker-compose.yml").read_text())["services"]
    assert (tmp_path / services["provision"]["build"]["context"]).samefile(ROOT)
    assert services["vehicle-12"]["command"].endswith("--part 12/12")

    flags = services["provision"]["command"][4:]
    command("provision", tmp_path / "fleet", tmp_path / "redis", *flags)
    fleet = FleetOffice(tmp_path / "fleet").fleet
    momentum = momentum_for(DEFAULT_TASK, None)
    assert fleet.policy == Policy(threshold=4, publish_unverified=False, momentum=momentum)
    members = {path.name for path in (tmp_path / "fleet").iterdir()} - {"ca"}
    assert members == services.keys() - {"provision", "office", "redis"}
    assert len(members) == 1 + 7 + 12


def test_someone_elses_compose_file_is_not_overwritten(tmp_path):
    (mine := tmp_path / "docker-compose.gpu.yml").write_text("services: {}\n")
    with pytest.raises(InputError, match="would be lost"):
        command("init", tmp_path, "--compose")
    assert contents(tmp_path) == {mine: b"services: {}\n"}


def test_a_later_up_changes_nothing_and_never_writes_a_ledger(up, tmp_path):
    MemberFolder(tmp_path / "fleet" / "rsu-2").ledger.unlink()
    before = contents(tmp_path)
    up(options={})
    assert contents(tmp_path) == before


def test_a_later_up_renews_certificates_that_expire_soon(up, tmp_path):
    office = FleetOffice(tmp_path / "fleet")
    office.renew(within_days=400, days=10)
    up()
    assert office.renew(within_days=300) == []


def test_a_later_up_enrols_new_vehicles_but_no_revoked_one(up, tmp_path):
    FleetOffice(tmp_path / "fleet").revoke(["vehicle-1"])
    shutil.rmtree(tmp_path / "fleet" / "vehicle-1")
    up(vehicles=4)
    assert MemberFolder(tmp_path / "fleet" / "vehicle-4").key.exists()
    assert not MemberFolder(tmp_path / "fleet" / "vehicle-1").key.exists()


def test_a_lost_redis_rule_gets_a_new_password_on_both_sides(up, tmp_path):
    (rule := tmp_path / "redis" / "redis.conf").unlink()
    up()
    url = tomllib.loads((tmp_path / "fleet" / "reputation" / "store.toml").read_text())["store"]
    password = url.removeprefix("redis://:").partition("@")[0]
    assert hashlib.sha256(password.encode()).hexdigest() in rule.read_text()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"policy": Policy(threshold=3)}, "founded with threshold 2, not 3"),
        ({"rsus": 2}, "founded with rsus 3, not 2"),
        ({"options": {"model": "base"}}, "founded with the default model, not base"),
    ],
)
def test_other_settings_are_refused_on_a_founded_fleet(up, changes, cause):
    with pytest.raises(InputError, match=cause):
        up(**changes)


def test_a_fleet_that_has_run_is_not_founded_over(up, tmp_path):
    MemberFolder(tmp_path / "fleet" / "rsu-1").ledger.write_text(
        Ledger(trusts_from=0, number=7).model_dump_json()
    )
    shutil.rmtree(tmp_path / "fleet" / "ca")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="whose CA is gone"):
        up()
    assert contents(tmp_path) == before
