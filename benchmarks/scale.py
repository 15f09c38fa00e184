"""How a round grows with the fleet and the model, and what private hybrid scoring adds to it.

Every fleet is `wayside bench round`'s: 3 of 5 RSUs, real processes, one TLS connection for each vehicle, no
training. It needs 14 GB of memory and 17 GB of disk. The exit status is 1 if a target is missed.
"""

import argparse
import json
import signal
import statistics
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass

from wayside.errors import InputError
from wayside.protocol.fleet import MAX_COHORT, Policy
from wayside.selection.reputation import TRUSTED, Standing
from wayside_services.testbed.bench import Figures, Workload, running_fleet

PARAMETERS = 3_450_000
PAIRS = 7


@dataclass(frozen=True)
class Target:
    figure: str
    value: float
    most: float

    @property
    def is_met(self) -> bool:
        return self.value <= self.most


Part = tuple[dict[str, Figures], list[Target]]


def medians(rounds: list[Figures]) -> Figures:
    return {key: statistics.median(figures[key] for figures in rounds) for key in rounds[0]}


def one_round(load: Workload) -> Figures:
    print(f"{load.vehicles} vehicles, {load.parameters:,} parameters", file=sys.stderr)
    with running_fleet(load) as fleet:
        fleet.play_round()
        return fleet.measure_round().figures


def growth() -> Part:
    """The short round is the noisier, so it is taken before and after the long one."""
    before, large, after = (one_round(Workload(vehicles, PARAMETERS)) for vehicles in (20, 200, 20))
    small = medians([before, after])
    return {"20 vehicles": small, "200 vehicles": large}, [
        Target("Wall time, 200 vehicles over 20", large["wall_s"] / small["wall_s"], 12),
        Target("RSU memory, 200 vehicles over 20", large["rsu_peak_rss_mb"] / small["rsu_peak_rss_mb"], 1.5),
        Target("Largest error at 200 vehicles", large["max_error"], 3e-6),
    ]


def largest_fleet() -> Part:
    """Its target is that every vehicle's update is in the round, without which there are no figures."""
    return {f"{MAX_COHORT:,} vehicles, 100 k parameters": one_round(Workload(MAX_COHORT, 100_000))}, []


def large_model() -> Part:
    figures = one_round(Workload(3, 100_000_000))
    return {"3 vehicles, 100 M parameters": figures}, [
        Target("RSU memory at 100 M parameters, MB", figures["rsu_peak_rss_mb"], 2_000)
    ]


def scoring() -> Part:
    """Two fleets play in turns, so that a change in the machine's load falls on both."""
    print("Hybrid scoring beside none", file=sys.stderr)
    with (
        running_fleet(Workload(20, PARAMETERS, selection="all")) as plain,
        running_fleet(Workload(20, PARAMETERS, selection="hybrid")) as hybrid,
    ):
        standing = Standing()
        while standing.reputation < TRUSTED:  # Until there are judges.
            standing = standing.after(blame=0)
            plain.play_round()
            hybrid.play_round()
        pairs = [(plain.measure_round(), hybrid.measure_round()) for _ in range(PAIRS)]
    if any(len(scored.record["judges"]) != Policy().judges for _, scored in pairs):
        raise InputError(f"a hybrid round did not have {Policy().judges} judges")
    added = statistics.median(scored.figures["wall_s"] / bare.figures["wall_s"] - 1 for bare, scored in pairs)
    return {
        "20 vehicles, `--selection all`": medians([bare.figures for bare, _ in pairs]),
        f"20 vehicles, hybrid with {Policy().judges} judges": medians(
            [scored.figures for _, scored in pairs]
        ),
    }, [Target(f"Wall time that hybrid scoring adds, %, median of {PAIRS} pairs", 100 * added, 30)]


PARTS: dict[str, Callable[[], Part]] = {
    "growth": growth,
    "fleet": largest_fleet,
    "model": large_model,
    "scoring": scoring,
}


def tables(rounds: dict[str, Figures], targets: list[Target]) -> str:
    lines = [
        "| Round | Wall s | Vehicle CPU s | RSU CPU s | Service CPU s | RSU MB | Largest error |",
        "|---|---:|---:|---:|---:|---:|---:|",
    ]
    lines += [
        "| {name} | {wall_s:.2f} | {vehicle_cpu_s:.4f} | {rsu_cpu_s:.2f} | {reputation_cpu_s:.2f} "
        "| {rsu_peak_rss_mb:.0f} | {max_error:.1e} |".format(name=name, **figures)
        for name, figures in rounds.items()
    ]
    lines += ["", "| Figure | Measured | At most | |", "|---|---:|---:|---|"] if targets else []
    lines += [
        f"| {each.figure} | {each.value:.4g} | {each.most:g} | {'met' if each.is_met else 'MISSED'} |"
        for each in targets
    ]
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part; repeatable")
    parser.add_argument("--json", action="store_true", help="print the raw figures instead of the tables")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding deletes the fleets' files.
    rounds: dict[str, Figures] = {}
    targets: list[Target] = []
    failures = []
    for name in options.only or PARTS:
        try:
            measured, aims = PARTS[name]()
        except InputError as error:  # The other parts' minutes are not lost with it.
            failures.append(f"{name}: {error}")
        except KeyboardInterrupt:
            sys.exit(130)
        else:
            rounds, targets = rounds | measured, targets + aims
    raw = {"rounds": rounds, "targets": list(map(asdict, targets))}
    print(json.dumps(raw, indent=2) if options.json else tables(rounds, targets))
    failures += [f"missed: {each.figure}" for each in targets if not each.is_met]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
