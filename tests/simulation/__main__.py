"""The long form: `python -m tests.simulation --schedules 10000`, or `--seed N` to replay one."""

import argparse
import sys
import time
import traceback
from collections import Counter

from tests.simulation.dice import draw
from tests.simulation.world import World


def replay(seed):
    world = World(draw(seed))
    print(world.schedule.model_dump_json(exclude_defaults=True))
    try:
        world.run()
    finally:
        print(*world.trace_lines(), sep="\n")


def survey(seeds):
    """Returns the seeds that failed, and counts of what all of them covered."""
    counts, failed, slowest = Counter(), [], Counter()
    began, began_cpu = time.monotonic(), time.process_time()
    for done, seed in enumerate(seeds, start=1):
        world = World(draw(seed))
        try:
            world.run()
            slowest[world.allowed_s] = max(slowest[world.allowed_s], world.recovery_s)
        except Exception as error:
            failed.append(seed)
            print(f"seed {seed}: {traceback.format_exception_only(error)[-1].strip()}", flush=True)
        counts.update(world.referee.counts)
        counts.update(f"fault {fault.do}" for fault in world.struck)
        counts[f"fleets of {world.fleet.policy.threshold} of {len(world.fleet.rsus)}"] += 1
        counts["faults for good"] += sum(fault.lasts is None and fault.do != "pry" for fault in world.struck)
        counts["schedules in which no fault struck"] += not world.struck
        counts["virtual seconds"] += round(world.clock.now)
        if done % 500 == 0:
            print(f"{done} run, {len(failed)} failed", file=sys.stderr, flush=True)
    for name, count in sorted(counts.items()):
        print(f"{count:>9,}  {name}")
    cpu_ms = 1000 * (time.process_time() - began_cpu) / len(seeds)
    for allowed_s, seconds in sorted(slowest.items()):
        print(f"slowest recovery: {seconds:.1f} virtual seconds, of {allowed_s:.0f} allowed")
    print(f"{len(seeds) - len(failed):,} of {len(seeds):,} schedules passed", end=" ")
    print(f"in {time.monotonic() - began:.0f} s, at {cpu_ms:.0f} ms of CPU each")
    return failed, counts


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--schedules", type=int, default=1000, help="how many seeds to run")
    parser.add_argument("--first", type=int, default=0, help="the first of those seeds")
    parser.add_argument("--seed", type=int, help="replay this seed alone, and print its trace")
    options = parser.parse_args()
    if options.schedules < 1:
        parser.error("--schedules must be at least 1")
    if options.seed is not None:
        replay(options.seed)
    else:
        failed, _ = survey(range(options.first, options.first + options.schedules))
        sys.exit(bool(failed))


if __name__ == "__main__":
    main()
