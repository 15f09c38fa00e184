"""A reputation service that resumes a long run of a large fleet, from a store that the test wrote."""

import asyncio
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.support.fleet import ProcessFleet
from wayside.protocol.journal import Journal, RoundRecord, VehicleScore
from wayside.selection.reputation import Standing
from wayside_services.credentials import load_member
from wayside_services.provisioning import vehicle_names
from wayside_services.reputation.archive import Archive
from wayside_services.reputation.checkpoints import Checkpoints
from wayside_services.reputation.sqlite_store import SqliteStore
from wayside_services.reputation.timeline import Event

ROUNDS, VEHICLES = 10_000, 1_000
ABORTED, UNVERIFIED = ROUNDS - 1, ROUNDS - 2
# Enrolment refuses such a name, which is why it comes in through the store.
MARKED_NAME = '<img src="nowhere" class="injected">'
MARKED_REASON = '</td><script class="injected">document.title = "ran"</script> &amp; more'
MARKED_METRIC = '<b class="injected">loss</b>'

_HONEST = vehicle_names(VEHICLES - 1)
_FULL_RECORDS = 30
"""Only the newest records name the whole fleet, or the store would take minutes to write."""


def store_file(fleet):
    return fleet.member("reputation").state / "store.sqlite"


@contextmanager
def store_outage(fleet):
    """Every query of the service fails while its table is away."""
    with closing(sqlite3.connect(store_file(fleet), timeout=60, isolation_level=None)) as database:
        database.execute("ALTER TABLE entries RENAME TO away")
        try:
            yield
        finally:
            database.execute("ALTER TABLE away RENAME TO entries")


def lone_service(out, *options):
    fleet = ProcessFleet(out, options=options)
    for name in fleet.launches.keys() - {"reputation"}:
        del fleet.launches[name]
    return fleet


def write_long_run(fleet):
    folder = fleet.member("reputation")
    member = load_member(folder, "reputation")
    store = SqliteStore(store_file(fleet), member.fleet.run)
    entries = {}
    for number in range(1, ROUNDS + 1):
        entries[f"round/{number}"] = _record(number).model_dump_json()
        entries[f"metrics/{number}"] = json.dumps({"accuracy": number / 200, MARKED_METRIC: 1 / number})
    store.write(entries, after=None, revision="rounds")

    model = Checkpoints(folder.state / "checkpoints", member.fleet).add(folder.first_model.read_bytes())
    standings = dict.fromkeys(_HONEST, Standing(good=8)) | {MARKED_NAME: Standing(bad=8)}
    journal = Journal.first(member.fleet, model).but(
        last_number=ROUNDS, rounds_published=ROUNDS - 1, standings=standings
    )
    event = Event(
        time=time.time() - 60, kind="rejected", subject=MARKED_NAME, text=MARKED_REASON, round=ROUNDS
    )

    async def save():
        await (archive := Archive(store)).load()
        await archive.save(journal)
        await archive.save_timeline([event])

    with ThreadPoolExecutor(1) as thread:  # Playwright may be running a loop in this one.
        thread.submit(asyncio.run, save()).result()


def _record(number):
    record = RoundRecord(number=number, state="published", opened_at=number, seconds=1)
    if number == ABORTED:
        return record.but(state="aborted", reason=MARKED_REASON)
    honest = _HONEST if number > ROUNDS - _FULL_RECORDS else _HONEST[:3]
    return record.but(
        selected=honest,
        rejected={MARKED_NAME: MARKED_REASON},
        rsus=["rsu-1", "rsu-2", "rsu-3", "rsu-4"][: 3 if number == UNVERIFIED else 4],
        verified=number != UNVERIFIED,
        scores=dict.fromkeys(honest, VehicleScore(reputation=0.9))
        | {MARKED_NAME: VehicleScore(reputation=0.1)},
    )
