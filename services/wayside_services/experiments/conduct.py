"""`wayside experiment`: play the runs that are not on disk yet, then write the table."""

import itertools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from wayside.files import write_atomically
from wayside.perception.task import PerceptionTask
from wayside_services.experiments import pages
from wayside_services.experiments.laboratory import Laboratory
from wayside_services.experiments.runs import Result, Run
from wayside_services.experiments.tables import EXPERIMENTS
from wayside_services.testbed.attack_kinds import assign_attacks


def conduct(
    name: str,
    base: Run,
    attacks: Sequence[str],
    seeds: Sequence[int],
    out: Path,
    on_progress: Callable[[int, int], None],
) -> dict[str, Any]:
    experiment = EXPERIMENTS[name]
    runs = experiment.runs(base, attacks)
    # Seed by seed, since runs of one seed share most of their training.
    wanted = [(labels, run.but(seed=seed)) for seed in seeds for labels, run in runs.items()]
    if missing := [run for _, run in wanted if Result.load(run, out) is None]:
        for run in missing:
            assign_attacks(run.attacks, run.vehicles)
        PerceptionTask(base.setup(0)).check_data()
    done, total = itertools.count(1), sum(run.rounds for run in missing)
    laboratory = Laboratory(lambda: on_progress(next(done), total))
    results: dict[tuple[str, str], list[Result]] = {}
    for labels, run in wanted:
        if (result := Result.load(run, out)) is None:
            (result := laboratory.play(run)).save(out)
        results.setdefault(labels, []).append(result)
    rows = experiment.rows(results)
    document = {
        "experiment": name,
        "seeds": list(seeds),
        "rows": rows,
        "runs": [run.path(out).relative_to(out).as_posix() for _, run in wanted],
    }
    write_atomically(out / f"{name}.json", json.dumps(document, indent=2).encode() + b"\n")
    write_atomically(out / f"{name}.md", pages.markdown(experiment.title, rows).encode())
    pages.draw(experiment.title, rows, out / f"{name}.png")
    return document
