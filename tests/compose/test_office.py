"""The work that takes the CA's key, on the running fleet."""

import pytest

from tests.compose.stack import SERVICES
from tests.support.fleet import eventually

pytestmark = pytest.mark.compose


def test_renewed_certificates_are_taken_up_without_a_restart(stack):
    expiry = stack.client.get("/v1/status")["certificate_expires_at"]
    assert "rsu-1" in stack.compose("run", "--rm", "office", "renew", "/fleet", "--within-days", 400)
    stack.until(lambda status: status["certificate_expires_at"] > expiry)
    assert stack.whole_round()["verified"]


def test_volumes_of_another_fleet_are_refused(stack):
    output = stack.compose("run", "--rm", "provision", code=2, WAYSIDE_IMAGE_SIZE="96x96")
    assert "founded with image_size 64x64, not 96x96" in output


def test_a_vehicle_is_enrolled_and_revoked_while_rounds_go_on(stack, tmp_path):
    started = [stack.container(name).attrs["State"]["StartedAt"] for name in SERVICES]
    stack.wayside("init", tmp_path, "--compose", "--vehicles", 6)
    stack.folder = tmp_path
    stack.compose("up", "--detach", "vehicle-6", WAYSIDE_DATA="")  # This one trains on generated scenes.
    stack.next_published(lambda record: "vehicle-6" in record["selected"])

    stack.compose("run", "--rm", "office", "revoke", "/fleet", "vehicle-6")
    assert stack.member("vehicle-6")["revoked"]
    revoked_in = stack.client.get("/v1/status")["round"]
    assert "vehicle-6" not in stack.next_published(lambda record: record["number"] > revoked_in)["selected"]
    eventually(lambda: b"vehicle-6 is revoked" in stack.container("vehicle-6").logs())
    assert [stack.container(name).attrs["State"]["StartedAt"] for name in SERVICES] == started
