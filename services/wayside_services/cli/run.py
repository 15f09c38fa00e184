"""`wayside run`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from wayside.protocol.pace import Pace
from wayside.task import DEFAULT_TASK
from wayside_services.cli import options
from wayside_services.cli.output import JsonFlag, print_json, progress_bar, say

app = typer.Typer()


@app.command(epilog="Example: wayside run --data bdd100k --out runs/bdd --vehicles 5 --rounds 10")
def run(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="Where the run keeps all it has. Name it again to resume.")],
    data: options.Data = None,
    vehicles: options.Vehicles = 5,
    rsus: options.Rsus = 5,
    threshold: options.Threshold = 3,
    rounds: Annotated[int, typer.Option(min=1, help="How many rounds to publish.")] = 10,
    model: options.Model = None,
    image_size: options.ImageSize = None,
    split: options.SplitBy = "iid",
    seed: options.Seed = 0,
    port: options.Port = 8080,
    store: options.StoreUrl = None,
    task: options.TaskName = DEFAULT_TASK,
    task_option: options.TaskOptions = None,
    scoring: options.Scoring = "private",
    selection: options.Selection = "hybrid",
    momentum: options.Momentum = None,
    proximal: options.Proximal = 0.0,
    cohort: options.Cohort = Pace.cohort,
    attack: options.Attacks = None,
    slowest: Annotated[
        float, typer.Option(min=1, help="Uneven speeds: the slowest vehicle takes this many times as long.")
    ] = 1,
    model_source: options.ModelSource = "download",
    as_json: JsonFlag = False,
) -> None:
    """Train with a whole fleet on this machine. Each service gets its own process."""
    from wayside_services.testbed.local_run import Observer, run_fleet
    from wayside_services.testbed.plan import Plan

    settings = {key: value for key, value in context.params.items() if key in Plan.model_fields}
    # Stale updates act as momentum already, and more of it diverges.
    settings["momentum"] = options.momentum_for(
        task, momentum or 0.0 if selection == "fedasync" else momentum
    )
    plan = Plan(
        **settings
        | {"data": data and data.resolve(), "attack": attack or [], "task_option": task_option or []}
    )
    given = [key for key in settings if getattr(context.get_parameter_source(key), "name", "") != "DEFAULT"]

    def show(record: dict[str, Any]) -> None:
        print(round_line(record), file=sys.stderr if as_json else sys.stdout, flush=True)

    with progress_bar("Rounds") as progress:
        report = run_fleet(plan, out.resolve(), given, Observer(say, show, progress))
    if as_json:
        print_json(report)
    say(f"The model is {out / 'model.safetensors'}, and each round's record is in {out / 'report.json'}.")


def round_line(record: dict[str, Any]) -> str:
    if record["state"] == "published":
        checked = "verified" if record["verified"] else "unverified"
        outcome = f"{len(record['selected'])} vehicles  {len(record['rsus'])} RSUs  {checked}"
    else:
        outcome = f"aborted: {record['reason']}"
    parts = [f"round {record['number']:>2}", outcome, f"{record['seconds']:5.1f} s"]
    parts += [f"{name} {score:4.1f}" for name, score in (record["metrics"] or {}).items()]
    notes = [f"{vehicle} was rejected: {why}" for vehicle, why in record["rejected"].items()]
    if scaled := record["scaled_down"]:
        segments = ", ".join(sorted({segment for names in scaled.values() for segment in names}))
        notes.append(f"scaled down to fit the bound ({segments}): {', '.join(scaled)}")
    notes += [f"{rsu} gave a wrong share" for rsu in record["wrong_rsus"]]
    return "\n    ".join(["  ".join(parts), *notes])
