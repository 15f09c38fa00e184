"""Wayside beside SCRAM on a folder of Open-PSA trees, such as the Aralia set.

    python benchmarks/fault_trees.py "$WAYSIDE_TEST_DATA/fault-trees/aralia"

Both read the file and compute the exact probability on one thread. SCRAM always lists cut sets too, so it
is asked only for those of one event, its cheapest setting. Start-up is left out of both: SCRAM's, measured
on a tree of one event, is subtracted, and Wayside's imports come before its clock starts.
"""

import argparse
import math
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from defusedxml import ElementTree

from wayside.safety.trees.analysis import analyse
from wayside.safety.trees.diagram import TooLargeError
from wayside.safety.trees.files import read_tree

_ONE_EVENT = """<opsa-mef><define-fault-tree name="t"><define-gate name="g"><basic-event name="e"/>
</define-gate><define-basic-event name="e"><float value="0.1"/></define-basic-event></define-fault-tree>
</opsa-mef>"""
_REPEATED_BELOW_SECONDS = 3


class Timing(NamedTuple):
    cpu: float
    wall: float
    # None if the solver gave up.
    probability: float | None


def cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best_of(repeats: int, solve: Callable[[], float | None]) -> Timing:
    runs: list[Timing] = []
    while len(runs) < repeats and all(run.cpu < _REPEATED_BELOW_SECONDS for run in runs):
        cpu, wall = cpu_seconds(), time.perf_counter()
        probability = solve()
        runs.append(Timing(cpu_seconds() - cpu, time.perf_counter() - wall, probability))
    return Timing(min(run.cpu for run in runs), min(run.wall for run in runs), runs[0].probability)


def with_scram(path: Path, report: Path, limit: int) -> float | None:
    """The limit is on CPU time, so a busy machine does not cut SCRAM short."""
    command = ["scram", "--bdd", "--probability", "true", "--limit-order", "1", "-o", str(report), str(path)]
    limit_cpu = partial(resource.setrlimit, resource.RLIMIT_CPU, (limit, limit))
    if subprocess.run(command, preexec_fn=limit_cpu).returncode:
        return None
    with report.open("rb") as file:
        return float(next(ElementTree.fromstring(file.read()).iter("sum-of-products")).attrib["probability"])


def with_wayside(path: Path, probability_only: bool) -> float | None:
    tree = read_tree([path])
    try:
        return float(analyse(tree, tree.tops[0], probability_only=probability_only)["probability"])
    except TooLargeError:
        return None


def cell(timing: Timing) -> str:
    return f"{timing.cpu:.3f}" + (" (gave up)" if timing.probability is None else "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    parser.add_argument("--limit", type=int, default=20, help="CPU seconds that SCRAM gets for a tree")
    options = parser.parse_args()
    paths = sorted(options.folder.glob("*.xml"))
    if not (shutil.which("scram") and paths):
        sys.exit("This needs Debian's scram package, and a folder of XML trees.")

    solved_by_both = []
    print("| Tree | SCRAM, CPU s | Wayside | With cut sets and importance |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        report, trivial = Path(folder, "report.xml"), Path(folder, "trivial.xml")
        trivial.write_text(_ONE_EVENT)
        start_up = best_of(10, partial(with_scram, trivial, report, options.limit))
        for path in paths:
            theirs = best_of(options.repeats, partial(with_scram, path, report, options.limit))
            theirs = theirs._replace(
                cpu=max(0, theirs.cpu - start_up.cpu), wall=max(0, theirs.wall - start_up.wall)
            )
            row = [theirs, best_of(options.repeats, partial(with_wayside, path, True))]
            if theirs.probability is not None:
                if not math.isclose(theirs.probability, row[1].probability or 0, rel_tol=1e-5):
                    sys.exit(f"{path.name}: SCRAM gives {theirs.probability}, Wayside {row[1].probability}")
                row.append(best_of(options.repeats, partial(with_wayside, path, False)))
                solved_by_both.append(row)
            print(f"| {path.stem} | {' | '.join(map(cell, row))} |", flush=True)
    for clock in ("cpu", "wall"):
        totals = (
            sum(getattr(timing, clock) for timing in column) for column in zip(*solved_by_both, strict=True)
        )
        cells = " | ".join(f"{total:.2f}" for total in totals)
        print(f"| The {len(solved_by_both)} that SCRAM solves, {clock} | {cells} |")


if __name__ == "__main__":
    main()
