"""How soon a standby goes on with the round, and what sharing each model through Redis costs.

python -m benchmarks.takeover
"""

import argparse
import asyncio
import json
import signal
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

import numpy as np

from tests.support.fleet import eventually, found
from tests.support.redis_server import RedisServer
from tests.support.standby import SERVICES, StandbyFleet
from wayside_services.credentials import load_fleet
from wayside_services.folders import MemberFolder
from wayside_services.reputation.store import open_store
from wayside_services.reputation.succession import Standby, Succession


def takeover(fleet: StandbyFleet, how: signal.Signals) -> dict[str, float]:
    """Seconds from the signal until the standby leads, and until it has published the interrupted round."""
    for name in SERVICES:
        fleet.ask(name)
        fleet.until(bool)
    leader, standby = fleet.roles()
    fleet.ask(standby)
    previous = fleet.status()["round"]
    number = fleet.until(lambda status: status["round"] > previous and status["phase"] == "upload")["round"]
    fleet.processes.running[leader].send_signal(how)
    stopped_at = time.time()

    def seconds_until(**fields: object) -> float | None:
        events = (event for event in fleet.events(standby) if fields.items() <= event.items())
        delays = (datetime.fromisoformat(event["time"]).timestamp() - stopped_at for event in events)
        return next((round(delay, 2) for delay in delays if delay > 0), None)

    published = eventually(lambda: seconds_until(step="publish", round=number), what="the same round")
    fleet.kill(leader)
    fleet.start(leader)
    return {"leads_s": seconds_until(event="started"), "round_published_s": published}


async def sharing_cost(folder: Path, url: str, params: int, models: int) -> dict[str, float]:
    """The median seconds that a publication spends on the mirror, and a standby on fetching two models."""
    disk = MemberFolder(found(folder) / "reputation")
    store = open_store(url, folder, (fleet := load_fleet(disk)).run)
    leader = Succession(disk, fleet, store, Standby("leader:1", 3600))
    await leader.wait(lambda: None)
    journal, _ = await leader.inherit()
    seconds = []
    for seed in range(models):
        model = leader.checkpoints.add(np.random.default_rng(seed).bytes(4 * params))
        journal, start = journal.but(models=[model, *journal.models]), time.perf_counter()
        await leader.share(journal)
        await leader.unshare_older(journal)
        seconds.append(time.perf_counter() - start)
    await leader.archive.save(journal)
    with store.connected() as client:
        client.delete(store.key("lease"))
    standby = Succession(MemberFolder(folder / "standby"), fleet, store, Standby("standby:1", 3600))
    start = time.perf_counter()
    await standby.wait(lambda: None)
    return {"share_s": round(statistics.median(seconds), 3), "fetch_s": round(time.perf_counter() - start, 3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--params", type=int, default=3_450_000)
    parser.add_argument("--trials", type=int, default=3, help="For each signal; 0 measures only the sharing.")
    parser.add_argument("--models", type=int, default=7, help="How many models the sharing is timed on.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, RedisServer(out := Path(name)) as server:
        print(
            json.dumps(asyncio.run(sharing_cost(out / "sharing", server.url, options.params, options.models)))
        )
        if options.trials:
            with StandbyFleet(out, server.url, size=options.params, train_s=1) as fleet:
                for how in options.trials * [signal.SIGKILL, signal.SIGSTOP]:
                    print(json.dumps({"signal": how.name} | takeover(fleet, how)), flush=True)
                fleet.assert_model_is_exact()


if __name__ == "__main__":
    main()
