"""Each experiment: the runs that it takes, and the table that they make."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from wayside.protocol.fleet import Policy
from wayside_services.experiments.runs import Metrics, Result, Run
from wayside_services.testbed.attack_kinds import KINDS, assign_attacks
from wayside_services.testbed.attacks import is_bad

SCORES = {
    "recall": "Recall",
    "map50": "mAP50",
    "drivable_miou": "mIoU",
    "lane_accuracy": "Lane accuracy",
    "lane_iou": "Lane IoU",
}
BAD_DROPPED, HONEST_DROPPED = "Bad dropped", "Honest dropped"
MIXED = ("sign-flip", "erase-lanes", "free-rider")

_ATTACKERS_SHARE = 0.3
_FIRST_COUNTED_ROUND = 4
_FLEET_SIZES = (5, 10, 20)
_SLOWEST = 4.0

Row = dict[str, str | float | None]
Runs = dict[tuple[str, str], Run]
"""By the two labels of a row."""
Results = Mapping[tuple[str, str], Sequence[Result]]
"""One for each seed."""


@dataclass(frozen=True)
class Experiment:
    title: str
    runs: Callable[[Run, Sequence[str]], Runs]
    """From the common settings, and the attacks that were asked for."""
    rows: Callable[[Results], list[Row]]


def _day_and_night_runs(base: Run, _: Sequence[str]) -> Runs:
    return {("One machine", ""): base.but(one_machine=True), ("Fleet", ""): base}


def _day_and_night_rows(results: Results) -> list[Row]:
    rows: list[Row] = []
    for (name, _), seeds in results.items():
        half = seeds[0].run.rounds // 2
        drops: Row = {
            "Dropped early": _dropped(seeds, lambda result, vehicle, number: number <= half),  # noqa: B023
            "Dropped late": _dropped(seeds, lambda result, vehicle, number: number > half),  # noqa: B023
            "Night vehicles dropped": _dropped(
                seeds, lambda result, vehicle, _: vehicle in result.night_vehicles
            ),
        }
        rows.append({"Training": name, "Frames": "all", **_scores([each.metrics for each in seeds]), **drops})
        for time in ("daytime", "night"):
            if time in seeds[0].by_time_of_day:
                scores = _scores([each.by_time_of_day[time] for each in seeds])
                rows.append({"Training": name, "Frames": time, **scores, **dict.fromkeys(drops)})
    return rows


def _strategy_runs(base: Run, attacks: Sequence[str]) -> Runs:
    """FedAsync gets as many updates as the others, in more and smaller rounds. Staleness is its momentum."""
    base = base.but(slowest=_SLOWEST, attacks=list(attacks))
    buffers = round(base.rounds * base.vehicles / Policy().smallest_cohort)
    return {
        ("FedAvg", ""): base.but(selection="all"),
        ("FedCS", ""): base.but(selection="fedcs"),
        ("FedAsync", ""): base.but(selection="fedasync", rounds=buffers, momentum=0.0),
        ("Hybrid", "private"): base,
        ("Hybrid", "committee"): base.but(scoring="committee"),
    }


def _strategy_rows(results: Results) -> list[Row]:
    return [
        {
            "Strategy": ", ".join(filter(None, labels)),
            **_scores([each.metrics for each in seeds]),
            "Updates": fmean(sum(len(record.selected) for record in each.rounds) for each in seeds),
            "Time": fmean(sum(record.seconds for record in each.rounds) for each in seeds),
        }
        for labels, seeds in results.items()
    ]


def _size_runs(base: Run, attacks: Sequence[str]) -> Runs:
    return {(str(size), ""): base.but(vehicles=size, attacks=list(attacks)) for size in _FLEET_SIZES}


def _size_rows(results: Results) -> list[Row]:
    return [
        {
            "Vehicles": size,
            **_scores([each.metrics for each in seeds]),
            HONEST_DROPPED: _dropped(seeds, _is_honest),
        }
        for (size, _), seeds in results.items()
    ]


def _attack_runs(base: Run, attacks: Sequence[str]) -> Runs:
    count = max(1, round(_ATTACKERS_SHARE * base.vehicles))
    cases = {kind: [f"{kind}:{count}"] for kind in KINDS}
    cases["mixed"] = [MIXED[index % len(MIXED)] for index in range(count)]
    if attacks:
        cases, count = {" + ".join(attacks): list(attacks)}, len(assign_attacks(attacks, base.vehicles))
    runs = {("none", "the honest alone"): base.but(absent=count, selection="all")}
    for name, case in {"none": [], **cases}.items():
        runs[name, "private"] = base.but(attacks=case)
        runs[name, "committee"] = base.but(attacks=case, scoring="committee")
        runs[name, "FedAvg"] = base.but(attacks=case, selection="all")
    return runs


def _attack_rows(results: Results) -> list[Row]:
    return [
        {
            "Attack": attack,
            "Selection": selection,
            BAD_DROPPED: _dropped(seeds, _is_counted_bad),
            HONEST_DROPPED: None if seeds[0].run.absent else _dropped(seeds, _is_honest),
            **_scores([each.metrics for each in seeds]),
        }
        for (attack, selection), seeds in results.items()
    ]


def _is_honest(result: Result, vehicle: str, _: int) -> bool:
    return vehicle not in result.attackers


def _is_counted_bad(result: Result, vehicle: str, number: int) -> bool:
    return (
        number >= _FIRST_COUNTED_ROUND
        and vehicle in result.attackers
        and is_bad(result.attackers[vehicle], number)
    )


def _dropped(seeds: Sequence[Result], counts: Callable[[Result, str, int], bool]) -> float | None:
    """In percent of the updates that count, over all seeds."""
    outcomes = [
        vehicle in record.rejected
        for result in seeds
        for record in result.rounds
        for vehicle in record.scores
        if counts(result, vehicle, record.number)
    ]
    return 100 * fmean(outcomes) if outcomes else None


def _scores(seeds: Sequence[Metrics]) -> Row:
    return {
        title: fmean(each[key] for each in seeds) if key in seeds[0] else None
        for key, title in SCORES.items()
    }


EXPERIMENTS = {
    "table1": Experiment("Day and night", _day_and_night_runs, _day_and_night_rows),
    "table2": Experiment("Selection strategies", _strategy_runs, _strategy_rows),
    "table3": Experiment("Fleet sizes", _size_runs, _size_rows),
    "attacks": Experiment("Attacks", _attack_runs, _attack_rows),
}
