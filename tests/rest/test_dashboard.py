"""The dashboard in Chromium. The `tab` fixture fails any test whose page errs or calls another origin."""

import re

from playwright.sync_api import expect

from tests.rest.calls import resume
from tests.rest.long_run import MARKED_METRIC, MARKED_NAME, MARKED_REASON, ROUNDS, store_outage

_REPORT = "<style>h1 { color: rgb(1, 2, 3) }</style><h1>All is well</h1>"


def enter_token(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Show the fleet").click()


def signed_in(tab, fleet):
    page = tab.open(fleet)
    enter_token(page, fleet.token)
    expect(page.locator("main")).to_be_visible()
    tab.excuse_failed_calls()
    return page


def test_it_shows_the_fleet(tab, fleet):
    page, overview = tab.open(fleet), fleet.client.get("/v1/overview")
    expect(page.locator("#state")).to_have_text("Paused")
    expect(page.locator("#progress")).to_contain_text(f"{overview['status']['rounds_published']} published")
    expect(page.locator("#quorum")).to_contain_text("3 of 3 alive · any 2 recover the model")
    expect(page.locator("#rsus h3")).to_have_text([f"rsu-{number}alive" for number in (1, 2, 3)])
    for vehicle in overview["vehicles"]:
        row = page.locator("#vehicles tr", has_text=vehicle["name"])
        expect(row).to_contain_text(f"via {vehicle['rsu']}{vehicle['reputation']:.2f}")
        expect(row.get_by_role("img", name=re.compile(r"over \d+ rounds"))).to_be_attached()
        expect(page.locator("#rsus li", has_text=vehicle["rsu"])).to_contain_text(vehicle["name"])
    expect(page.locator("#scores")).to_have_text("No model has been scored yet.")
    expect(page.locator("#rounds")).to_contain_text(re.compile("vehicle-3 was rejected: .*NaN or infinity"))


def test_it_shows_killed_rsus_and_what_the_round_waits_for(tab, fleet):
    page = tab.open(fleet)
    fleet.kill("rsu-1")
    expect(page.locator("#rsus h3").first).to_have_text("rsu-1down")
    expect(page.locator("#quorum")).to_contain_text("none to spare")
    expect(page.locator("#events")).to_contain_text("rsu-1 went down")
    expect(page.locator("#lanes .outage").first).to_be_attached()

    fleet.kill("rsu-2")
    resume(fleet)
    expect(page.locator("#state")).to_have_text("Waiting")
    expect(page.locator("#reason")).to_contain_text(re.compile("Only 1 of the 2 RSUs.*rsu-1.*rsu-2"))

    newest = page.locator("#rounds tr").first.text_content()
    fleet.start("rsu-1", "rsu-2")
    expect(page.locator("#events")).to_contain_text("rsu-1 is back")
    expect(page.locator("#rounds tr").first).not_to_have_text(newest)
    expect(page.locator("[aria-current=step]")).to_have_text(re.compile("Upload|Score|Seal|Recover"))


def test_it_says_when_the_store_or_the_service_is_away_and_recovers(tab, fleet):
    page = tab.open(fleet)
    trouble = page.locator("#trouble")
    expect(page.locator("#state")).to_have_text("Paused")
    with store_outage(fleet):
        expect(trouble).to_contain_text("The store cannot be reached")
    expect(trouble).to_be_empty()
    fleet.kill("reputation")
    expect(trouble).to_contain_text("The reputation service cannot be reached")
    fleet.start("reputation")
    expect(trouble).to_be_empty()
    expect(page.locator("#events")).to_contain_text("the reputation service started · round")
    tab.excuse_failed_calls()


def test_it_links_to_a_safety_report_once_there_is_one(tab, fleet, safety_folder):
    page = tab.open(fleet)
    link = page.get_by_role("link", name="Safety report")
    expect(page.locator("main")).to_be_visible()
    expect(link).to_be_hidden()
    (safety_folder / "report.html").write_text(_REPORT)
    link.click()
    expect(page.get_by_role("heading", name="All is well")).to_have_css("color", "rgb(1, 2, 3)")


def test_it_asks_for_the_token_and_keeps_it_out_of_urls(tab, long_run):
    (folder := long_run.member("reputation").state / "safety").mkdir()
    (folder / "report.html").write_text(_REPORT)
    page = tab.open(long_run)
    enter_token(page, "wrong")
    expect(page.get_by_text("The service refused that token")).to_be_visible()
    expect(page.locator("main")).to_be_hidden()
    enter_token(page, long_run.token)
    expect(page.locator("#quorum")).to_contain_text("0 of 5 alive")
    page.reload()
    with page.expect_download() as download:
        page.get_by_role("link", name="Safety report").click()
    assert download.value.path().read_text() == _REPORT
    assert not any(long_run.token in url for url in tab.requests)
    tab.excuse_failed_calls()


def test_markup_in_a_name_a_reason_or_a_metric_stays_text(tab, long_run):
    page = signed_in(tab, long_run)
    expect(page.locator("#vehicles td").first).to_have_text(MARKED_NAME)
    for panel in ("#rounds", "#events"):
        expect(page.locator(panel)).to_contain_text(f"{MARKED_NAME} was rejected: {MARKED_REASON}")
    expect(page.locator("#lanes")).to_contain_text(MARKED_NAME)
    expect(page.locator("#scores")).to_contain_text(MARKED_METRIC)
    assert page.locator(".injected").count() == 0


def test_it_shows_scores_and_outcomes_of_a_long_run_and_stays_light(tab, long_run):
    page = signed_in(tab, long_run)
    curve = f"accuracy went from 0.005 in round 1 to 50 in round {ROUNDS}"
    expect(page.get_by_role("img", name=curve)).to_be_visible()
    outcomes = ["published, verified", "aborted", "published, unverified"]
    assert page.locator("#rounds .badge").all_text_contents()[:3] == outcomes
    expect(page.locator("#rounds tr").nth(2)).to_contain_text("No answer from rsu-4, rsu-5")
    assert page.locator("*").count() < 2_000

    tab.requests.clear()
    page.get_by_label("Next vehicles").click()
    expect(page.locator("#shown")).to_have_text("11\N{EN DASH}20 of 1,000")
    page.get_by_label("Find a vehicle").fill("vehicle-777")
    expect(page.locator("#vehicles td:first-child")).to_have_text(["vehicle-777"])
    assert all("/v1/overview" in url for url in tab.requests)


def test_it_fits_a_phone_and_follows_dark_mode(tab, long_run):
    page = signed_in(tab, long_run)
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    background = "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).map(Number)"
    assert min(page.evaluate(background)) > 200
    page.emulate_media(color_scheme="dark")
    assert max(page.evaluate(background)) < 50


def test_the_api_docs_need_no_internet(tab, fleet):
    expect(tab.open(fleet, "/docs").get_by_text("/v1/status")).to_be_visible()
