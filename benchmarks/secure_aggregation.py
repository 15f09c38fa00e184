"""Wayside's secure aggregation beside Flower's SecAgg+, in one run on this machine.

CPU time, upload and error are taken at 20 vehicles. Wayside's CPU time includes transport and TLS, and
Flower's is its arithmetic alone. The whole round is taken at 5 vehicles, with real processes on both sides
and TLS only on Wayside's. Nobody trains, and every figure is of one round after a warm-up round.
"""

import argparse
import json
import signal
import statistics
import sys
from typing import Any

from flower import environment, measure
from flower.processes import BenchmarkError, output_of

CPU_VEHICLES = 20
ROUND_VEHICLES = 5

Figures = dict[str, float]


def wayside(vehicles: int, params: int) -> Figures:
    command = [sys.executable, "-m", "wayside_services", "bench", "round"]
    command += ["--vehicles", str(vehicles), "--params", str(params), "--json"]
    command += ["--processes", str(vehicles)]  # A process each, as Flower's clients have.
    return json.loads(output_of("`wayside bench round`", command, measure.RUN_TIMEOUT_S))


def medians(runs: list[Figures]) -> Figures:
    return {key: statistics.median(run[key] for run in runs) for key in runs[0]}


def compare(params: int, repeats: int, skip_runtime: bool) -> dict[str, Any]:
    environment.install()
    ours, theirs = [], []
    # In turns, so that a change in the machine's load falls on both sides.
    for turn in range(1, repeats + 1):
        print(f"{CPU_VEHICLES} vehicles, turn {turn} of {repeats}", file=sys.stderr)
        ours.append(wayside(CPU_VEHICLES, params))
        theirs.append(measure.arithmetic(CPU_VEHICLES, params))
    cpu = {"vehicles": CPU_VEHICLES, "wayside": medians(ours), "flower": medians(theirs)}
    cpu["runs"] = {"wayside": ours, "flower": theirs}

    whole = None
    if not skip_runtime:
        print(f"A whole round of {ROUND_VEHICLES} vehicles; Flower's takes minutes", file=sys.stderr)
        whole = {
            "vehicles": ROUND_VEHICLES,
            "wayside": wayside(ROUND_VEHICLES, params),
            "flower": measure.runtime(ROUND_VEHICLES, params),
        }
    return {"params": params, "repeats": repeats, "cpu": cpu, "round": whole}


def row(label: str, ours: float, theirs: float, style: str) -> str:
    ratio = f"{theirs / ours:.1f}" if ours else "-"
    return f"| {label} | {ours:{style}} | {theirs:{style}} | {ratio} |"


def table(figures: dict[str, Any]) -> str:
    ours, theirs = figures["cpu"]["wayside"], figures["cpu"]["flower"]
    lines = [
        f"| {figures['params']:,} parameters, {CPU_VEHICLES} vehicles "
        "| Wayside | Flower SecAgg+ | Flower / Wayside |",
        "|---|---:|---:|---:|",
        row("CPU s, vehicle against client arithmetic", ours["vehicle_cpu_s"], theirs["client_cpu_s"], ".3f"),
        row("CPU s, busiest RSU against server arithmetic", ours["rsu_cpu_s"], theirs["server_cpu_s"], ".3f"),
        row("Upload per vehicle, MB", ours["upload_bytes"] / 1e6, theirs["upload_bytes"] / 1e6, ".2f"),
        row("Largest error of the mean", ours["max_error"], theirs["max_error"], ".1e"),
    ]
    if whole := figures["round"]:
        label = f"Wall s, a whole round of {ROUND_VEHICLES} vehicles"
        lines.append(row(label, whole["wayside"]["wall_s"], whole["flower"]["wall_s"], ".2f"))
    lines += [
        "",
        "Wayside's figures include transport and TLS; Flower's CPU times have no transport, and its round "
        f"no TLS. Wayside's reputation service used {ours['reputation_cpu_s']:.3f} CPU s, and an RSU peaked "
        f"at {ours['rsu_peak_rss_mb']:.0f} MB.",
    ]
    return "\n".join(lines)


def positive(text: str) -> int:
    if (value := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--params", type=positive, default=3_450_000, help="values in an update (default: %(default)s)")
    add("--repeats", type=positive, default=3, help="turns behind each CPU median (default: %(default)s)")
    add("--skip-runtime", action="store_true", help="leave out the whole round, which takes Flower minutes")
    add("--json", action="store_true", help="print the raw figures instead of the table")
    options = parser.parse_args()

    # These unwind as Ctrl-C does, and unwinding is what stops the child processes.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        figures = compare(options.params, options.repeats, options.skip_runtime)
    except BenchmarkError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    print(json.dumps(figures, indent=2) if options.json else table(figures))


if __name__ == "__main__":
    main()
