"""Who may call what."""

import pytest

from tests.rest.calls import CONTROLS, caller, v1_operations
from tests.rest.long_run import lone_service
from tests.support.fleet import eventually


def refused(fleet, **headers):
    """The /v1 operations that answer 401."""
    with caller(fleet, **headers) as http:
        return {call for call in v1_operations(fleet) if http.request(*call).status_code == 401}


@pytest.mark.parametrize(
    "authorization",
    [None, "Bearer wrong", "Bearer {token}x", "Bearer {token:.20}", "Basic {token}", "Bearer", "Bearer \xe9"],
)
def test_on_loopback_control_alone_needs_the_token(fleet, authorization):
    headers = {"Authorization": authorization.format(token=fleet.token).encode()} if authorization else {}
    assert refused(fleet, **headers) == CONTROLS
    assert fleet.status()["state"] == "paused"


@pytest.mark.parametrize("host", ["localhost", "localhost:8080", "[::1]:8080"])
def test_every_name_of_loopback_may_read(fleet, host):
    assert refused(fleet, Host=host) == CONTROLS


@pytest.mark.parametrize("host", ["wayside.example", "127.0.0.1.example:8080", "localhost.example", "[::2]"])
def test_under_a_foreign_host_name_every_v1_path_needs_the_token(fleet, host):
    assert refused(fleet, Host=host) == set(v1_operations(fleet))
    with caller(fleet, Host=host, Authorization=f"Bearer {fleet.token}") as http:
        assert http.get("/v1/status").status_code == 200


def test_bound_beyond_loopback_every_v1_path_needs_the_token(long_run):
    everything = set(v1_operations(long_run))
    assert everything > CONTROLS
    assert refused(long_run) == refused(long_run, Authorization="Bearer wrong") == everything
    assert refused(long_run, Authorization=f"Bearer {long_run.token}") == set()


def test_probes_and_pages_need_no_token(long_run):
    with caller(long_run) as http:
        for path in ("/", "/dashboard/main.js", "/docs", "/openapi.json", "/healthz", "/readyz", "/metrics"):
            assert http.get(path).status_code == 200, path
        for path in ("/", "/dashboard/index.html"):
            assert http.get(path).headers["content-security-policy"].startswith("default-src 'self'")
        assert http.get("/dashboard/%2e%2e/api.py").status_code == 404


def test_a_container_published_on_loopback_may_be_read_without_the_token(tmp_path):
    with lone_service(tmp_path, "--host", "0.0.0.0", "--published-on-loopback") as service:
        eventually(service.status)
        assert refused(service) == CONTROLS
        assert refused(service, Host="wayside.example") == set(v1_operations(service))
