"""What the REST API answers, on a fleet of real processes."""

import base64
import json
import os
import re
import subprocess
import sys
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.rest.calls import caller, operations, pause, resume
from tests.rest.long_run import ROUNDS, VEHICLES, store_file, store_outage
from tests.support.fleet import eventually
from wayside.checkpoint import Checkpoint
from wayside.protocol.journal import Journal
from wayside.protocol.wire import digest
from wayside_services.credentials import load_member
from wayside_services.provisioning import FleetOffice
from wayside_services.reputation.sqlite_store import SqliteStore


def published(fleet):
    return [record for record in fleet.client.rounds() if record["state"] == "published"]


def test_status_says_what_the_fleet_does(fleet, http):
    expected = {
        "state": "paused",
        "reason": "training was paused",
        "rounds_published": len(published(fleet)),
        "threshold": 2,
        "rsus_alive": 3,
        "vehicles_alive": 3,
    }
    status = http.get("/v1/status").json()
    assert status.items() >= expected.items()
    assert status["round"] == len(fleet.client.rounds()) + (status["phase"] is not None)


def test_a_round_has_its_outcome_and_each_vehicles_scores(fleet, http):
    record = http.get("/v1/rounds/2").json()
    assert record == fleet.client.rounds()[1]
    assert (record["number"], record["state"], record["metrics"]) == (2, "published", None)
    assert record["selected"] == ["vehicle-1", "vehicle-2"]
    assert "NaN or infinity" in record["rejected"]["vehicle-3"]
    assert record["verified"] == (len(record["rsus"]) == 3)
    assert record["seconds"] > 0
    assert record["scores"]["vehicle-1"]["reputation"] > record["scores"]["vehicle-3"]["reputation"]


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_pages_hold_every_round_once(http, order):
    numbers, offset = [], 0
    while offset is not None:
        page = http.get("/v1/rounds", params={"offset": offset, "limit": 2, "order": order}).json()
        assert len(page["rounds"]) in (1, 2)
        numbers += [record["number"] for record in page["rounds"]]
        offset = page["next_offset"]
    assert numbers == sorted(range(1, page["total"] + 1), reverse=order == "newest")
    beyond = http.get("/v1/rounds", params={"offset": page["total"]}).json()
    assert (beyond["rounds"], beyond["next_offset"]) == ([], None)


def test_a_long_run_is_paged_anywhere(long_run):
    page = long_run.client.get("/v1/rounds?offset=5000&limit=500")
    assert [record["number"] for record in page["rounds"]] == list(range(5001, 5501))
    assert (page["total"], page["next_offset"]) == (ROUNDS, 5500)


def test_mistakes_are_named(http):
    for url in ("/v1/rounds/0", f"/v1/rounds/{10**30}", "/v1/vehicles/nobody", "/v1/safety"):
        assert http.get(url).status_code == 404, url
    for query, culprit in (("limit=0", "limit"), ("limit=501", "limit"), ("offset=-1", "offset")):
        answer = http.get(f"/v1/rounds?{query}")
        assert (answer.status_code, answer.json()["detail"][0]["loc"]) == (422, ["query", culprit])


def test_vehicles_have_a_reputation_with_its_history_and_their_faults(fleet, http):
    honest, _, broken = vehicles = http.get("/v1/vehicles").json()[:3]
    assert [(vehicle["name"], vehicle["alive"]) for vehicle in vehicles] == [
        (f"vehicle-{number}", True) for number in (1, 2, 3)
    ]
    assert "rejected" in {fault["kind"] for fault in broken["faults"]}
    history = http.get("/v1/vehicles/vehicle-1?limit=500").json()["history"]
    assert [entry["round"] for entry in history[:3]] == [1, 2, 3]
    assert 0.5 < history[0]["reputation"] < history[-1]["reputation"] == honest["reputation"]
    (last,) = http.get("/v1/vehicles/vehicle-3?limit=1").json()["history"]
    assert not last["selected"]
    assert "NaN or infinity" in last["reason"]


def test_summaries_agree_with_the_rounds_and_leave_out_what_has_not_ended(http):
    record = http.get("/v1/rounds/2").json()
    (summary,) = http.get("/v1/summaries?round=2&round=999999&reputations=true").json()
    assert (summary["selected_count"], summary["rejected"]) == (2, record["rejected"])
    assert summary["reputations"]["vehicle-1"] == round(record["scores"]["vehicle-1"]["reputation"], 3)


def test_the_overview_of_a_large_fleet_is_small(long_run):
    body = long_run.client.request("GET", "/v1/overview")
    assert json.loads(body)["vehicles_found"] == VEHICLES
    assert len(body) < 5_000
    found = long_run.client.get("/v1/overview?find=VEHICLE-99&offset=9")
    assert found["vehicles_found"] == 11
    assert [vehicle["name"] for vehicle in found["vehicles"]] == ["vehicle-998", "vehicle-999"]


def test_the_model_is_the_newest_published(fleet):
    content = fleet.client.request("GET", "/v1/model")
    assert digest(content).hex() == published(fleet)[-1]["model"]
    assert Checkpoint.from_bytes(memoryview(content)).tensors.keys() == {"weights"}


def test_no_step_is_taken_between_pause_and_resume(fleet, http):
    resume(fleet)
    fleet.more_rounds()
    paused = json.loads(fleet.client.request("POST", "/v1/training/pause"))
    time.sleep(1)  # Several rounds' worth.
    assert paused["state"] == "paused"
    later = fleet.status()
    assert all(later[key] == paused[key] for key in ("state", "round", "phase", "rounds_published"))
    controls = [event["text"] for event in http.get("/v1/events").json() if event["kind"] == "control"]
    assert controls[-2:] == ["training was resumed", "training was paused"]
    resume(fleet)
    fleet.until(lambda status: status["rounds_published"] > paused["rounds_published"])


def test_only_the_cas_deny_list_is_taken(long_run):
    office = FleetOffice(long_run.folder)
    signed = office.revoke(["vehicle-2"])
    with caller(long_run, Authorization=f"Bearer {long_run.token}") as http:
        genuine = signed.SerializeToString()
        forged = genuine.replace(b"vehicle-2", b"vehicle-1")
        for body, status in ((b"nonsense", 400), (forged, 400), (bytes(256 * 1024 + 1), 413), (genuine, 200)):
            assert http.put("/v1/deny-list", content=body).status_code == status
        revoked = [vehicle["name"] for vehicle in http.get("/v1/vehicles").json() if vehicle["revoked"]]
    assert revoked == ["vehicle-2"]


def test_the_newest_safety_report_is_served_without_scripts(http, safety_folder):
    for name, made_at in (("a", 2000), ("b", 3000), ("c", 1000)):
        (report := safety_folder / name / "report.html").parent.mkdir()
        report.write_text(f"<p>{name}</p>")
        os.utime(report, (made_at, made_at))
    answer = http.get("/v1/safety")
    assert answer.text == "<p>b</p>"
    assert answer.headers["content-security-policy"].startswith("sandbox;")
    assert http.get("/v1/overview").json()["safety_report_at"] == 3000


def test_without_its_store_the_service_says_so_and_recovers(fleet, http):
    with store_outage(fleet):
        answer = http.get("/v1/rounds")
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
        eventually(lambda: http.get("/readyz").status_code == 503)
        assert (
            "the store is out of reach" in fleet.until(lambda status: status["state"] == "waiting")["reason"]
        )
        assert http.get("/healthz").json() == {"healthy": True}
    eventually(lambda: http.get("/readyz").json() == {"ready": True})


def test_metrics_parse_and_agree_with_the_status(fleet, http):
    resume(fleet)
    fleet.more_rounds()
    pause(fleet)
    text = http.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["wayside_rounds_published_total",] == fleet.status()["rounds_published"]
    assert (samples["wayside_state", "paused"], samples["wayside_state", "running"]) == (1, 0)
    assert samples["wayside_rsu_up", "rsu-1"] == samples["wayside_store_up",] == 1
    assert samples["wayside_updates_total", "selected"] >= 2
    assert samples["wayside_round_seconds_count",] >= 1
    assert "vehicle-" not in text


def paused_while_sealing(fleet):
    """Only then does the journal hold both a sketch key and a sketch."""
    resume(fleet)
    pause(fleet)
    return fleet.status()["phase"] == "seal"


def test_no_path_returns_a_share_a_seed_or_a_sketch(fleet):
    eventually(lambda: paused_while_sealing(fleet))
    run = load_member(fleet.member("reputation"), "reputation").fleet.run
    journal = Journal.model_validate_json(*SqliteStore(store_file(fleet), run).read(["journal"]))
    secrets = [journal.round.sketch_key[:18], journal.round.sketch_sum[:18]]
    assert all(len(secret) == 18 for secret in secrets)
    public = {run, *(record["model"] for record in published(fleet))}

    with caller(fleet, Authorization=f"Bearer {fleet.token}") as http:
        urls = [url for method, url in operations(fleet, journal.last_number) if method == "GET"]
        answers = {url: http.get(url) for url in urls}
    assert answers[f"/v1/rounds/{journal.last_number}"].json()["state"] == "open"
    for url, answer in answers.items():
        for secret in secrets:
            for form in (secret, secret.hex().encode(), base64.b64encode(secret)):
                assert form not in answer.content, url
        # Shares and seeds never reach a test, so look for their shape: a long blob, or a run of numbers.
        if answer.headers["content-type"] == "application/json":
            assert set(re.findall(r"[A-Za-z0-9+/]{32,}", answer.text)) <= public, url
            assert not re.search(r"(-?[\d.e-]+,){17}", answer.text), url


def test_schemathesis_finds_no_server_error(fleet, tmp_path):
    # Fuzzed calls to resume would set the fleet racing; they take no input, and are tested above.
    command = f"""-m schemathesis.cli run {fleet.client.url}/openapi.json --seed 1 --max-examples 15
        --checks not_a_server_error,status_code_conformance,response_schema_conformance
        --phases coverage,fuzzing --exclude-path /v1/training/resume --suppress-health-check all
        --request-timeout 60 --no-color"""
    result = subprocess.run(
        [sys.executable, *command.split(), "--header", f"Authorization: Bearer {fleet.token}"],
        capture_output=True,
        text=True,
        cwd=tmp_path,
    )
    print(result.stdout)
    assert result.returncode == 0, result.stderr
    assert int(re.search(r"Tested: (\d+)", result.stdout)[1]) == len(operations(fleet)) - 1
