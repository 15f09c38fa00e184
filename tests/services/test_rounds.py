"""Whole rounds between real processes."""

import subprocess
import sys

import psutil
import pytest

from tests.support.fleet import ProcessFleet, eventually


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    fleet = ProcessFleet(tmp_path_factory.mktemp("rounds"), vehicles=4)
    fleet.set_vehicle("vehicle-3", source="shares")
    fleet.set_vehicle("vehicle-4", factor=float("nan"))
    with fleet:
        fleet.until(lambda status: status["rounds_published"] >= 6)
        yield fleet


def test_published_models_are_the_exact_means(fleet):
    fleet.assert_model_is_exact()


def test_all_five_rsus_answer_and_verify_the_round(fleet):
    (record,) = fleet.more_rounds()
    assert record["rsus"] == [f"rsu-{number}" for number in range(1, 6)]
    assert record["verified"]


def test_nobody_waits_for_a_vehicle_whose_training_gave_nan(fleet):
    (record,) = fleet.more_rounds()
    assert record["selected"] == ["vehicle-1", "vehicle-2", "vehicle-3"]
    assert "NaN or infinity" in record["rejected"]["vehicle-4"]


def test_a_vehicle_recovers_the_model_from_t_sum_shares(fleet):
    recoveries = [event for event in fleet.events("vehicle-3") if event["event"].startswith("recovered")]
    assert len(recoveries) >= 3
    assert all(len(event["rsus"]) == 3 for event in recoveries)


def test_old_envelopes_and_models_are_pruned(fleet):
    fleet.client.request("POST", "/v1/training/pause")
    rsu, service = fleet.member("rsu-1").state, fleet.member("reputation").state
    eventually(lambda: len(list(rsu.glob("envelopes/*"))) <= 1 and len(list(rsu.glob("models/*"))) == 1)
    assert len(list(service.glob("checkpoints/*"))) == 8
    fleet.client.request("POST", "/v1/training/resume")


def test_a_running_rsu_has_not_loaded_torch(fleet):
    libraries = [region.path for region in psutil.Process(fleet.processes.running["rsu-1"].pid).memory_maps()]
    assert any("grpc" in path for path in libraries)
    assert not any("torch" in path for path in libraries)


def test_a_second_service_on_the_same_state_is_refused(fleet, wayside):
    result = wayside("serve", "rsu", fleet.folder / "rsu-1")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "another Wayside process" in result.stderr


def test_status_says_what_the_fleet_is_doing(fleet, wayside):
    result = wayside("status", "--url", fleet.client.url)
    assert "RSUs: 5 of 5 alive, 3 needed" in result.stdout
    assert "Vehicles: 4 of 4 alive" in result.stdout


def test_the_command_line_starts_without_heavy_imports():
    probe = (
        "import sys, wayside_services.cli.main; print({'torch', 'numba', 'grpc', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"
