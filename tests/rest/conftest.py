import shutil
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import Page, expect, sync_playwright

from tests.rest.calls import caller, pause
from tests.rest.long_run import lone_service, write_long_run
from tests.support.fleet import ProcessFleet, eventually

_PATIENCE_MS = 90_000
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def played_fleet(tmp_path_factory):
    """Any 2 of 3 RSUs, two honest vehicles, and one that is rejected in every round."""
    fleet = ProcessFleet(tmp_path_factory.mktemp("rest"), rsus=3, threshold=2, smallest_cohort=2)
    fleet.set_vehicle("vehicle-3", factor=float("nan"))
    with fleet:
        fleet.until(lambda status: status["rounds_published"] >= 5)
        pause(fleet)
        yield fleet


@pytest.fixture
def fleet(played_fleet):
    """Whole and paused, whatever the last test did to it."""
    played_fleet.start(*played_fleet.launches.keys() - played_fleet.processes.running.keys())
    played_fleet.until(lambda status: status["rsus_alive"] == status["vehicles_alive"] == 3)
    yield played_fleet
    if "reputation" in played_fleet.processes.running:
        pause(played_fleet)


@pytest.fixture(scope="package")
def long_run(tmp_path_factory):
    """Bound beyond loopback, so every /v1 path needs the token. It has no RSU and no vehicle."""
    fleet = lone_service(tmp_path_factory.mktemp("long-run"), "--host", "0.0.0.0")
    write_long_run(fleet)
    with fleet:
        eventually(fleet.status)
        yield fleet


@pytest.fixture
def http(fleet):
    """Calls without the token."""
    with caller(fleet) as client:
        yield client


@pytest.fixture
def safety_folder(fleet):
    (folder := fleet.member("reputation").state / "safety").mkdir()
    yield folder
    shutil.rmtree(folder)


# Playwright keeps an event loop running in this thread, so it must be gone before any async test.
@pytest.fixture(scope="module")
def browser():
    if not (path := next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)):
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@dataclass
class Tab:
    page: Page
    origin: str = ""
    requests: list = field(default_factory=list)
    errors: list = field(default_factory=list)

    def open(self, fleet, path="/"):
        self.origin = fleet.client.url
        self.page.goto(self.origin + path)
        return self.page

    def excuse_failed_calls(self):
        """Chromium itself logs each call that an outage or a missing token fails."""
        self.errors[:] = [error for error in self.errors if not error.startswith("Failed to load resource")]


@pytest.fixture
def tab(browser):
    """Every test that uses it also shows that its page stayed with its origin and logged no error."""
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        context.set_default_timeout(_PATIENCE_MS)
        tab = Tab(context.new_page())
        context.on("request", lambda request: tab.requests.append(request.url))
        context.on("console", lambda message: message.type == "error" and tab.errors.append(message.text))
        context.on("weberror", lambda error: tab.errors.append(str(error.error)))
        yield tab
    assert [url for url in tab.requests if not url.startswith((f"{tab.origin}/", "data:"))] == []
    assert tab.errors == []
