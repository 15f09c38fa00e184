"""`wayside experiment`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wayside.task import DEFAULT_TASK
from wayside_services.cli import options
from wayside_services.cli.output import JsonFlag, print_json, progress_bar, say

app = typer.Typer()


@app.command(epilog="Example: wayside experiment attacks --data bdd100k --out runs/attacks --seed 1 --seed 2")
def experiment(
    name: Annotated[
        Literal["table1", "table2", "table3", "attacks"],
        typer.Argument(help="table1: day and night. table2: strategies. table3: fleet sizes. attacks."),
    ],
    out: Annotated[Path, typer.Option(help="Where runs and tables go. Name it again to resume.")] = Path(
        "runs/experiments"
    ),
    data: options.Data = None,
    vehicles: options.Vehicles = 10,
    rounds: Annotated[int, typer.Option(min=1, help="How many rounds each run publishes.")] = 10,
    model: options.Model = None,
    image_size: options.ImageSize = None,
    task_option: options.TaskOptions = None,
    split: options.SplitBy = "iid",
    seed: Annotated[list[int] | None, typer.Option(min=0, help="Repeat it to average over seeds.")] = None,
    momentum: options.Momentum = None,
    proximal: options.Proximal = 0.0,
    attack: options.Attacks = None,
    as_json: JsonFlag = False,
) -> None:
    """Rebuild one of the SMFPP paper's tables, or the attack table, as Markdown, JSON and a plot."""
    from wayside_services.experiments.conduct import conduct
    from wayside_services.experiments.runs import Run
    from wayside_services.testbed.plan import task_options

    base = Run(
        data=data and data.resolve(),
        options=dict(sorted(task_options(model, image_size, task_option or []).items())),
        split=split,
        vehicles=vehicles,
        rounds=rounds,
        momentum=options.momentum_for(DEFAULT_TASK, momentum),
        proximal=proximal,
    )
    with progress_bar("Rounds") as progress:
        document = conduct(name, base, attack or [], list(dict.fromkeys(seed or [0])), out, progress)
    if as_json:
        print_json(document)
    else:
        typer.echo((out / f"{name}.md").read_text(encoding="utf-8"))
    say(f"Wrote {name}.md, {name}.json and {name}.png in {out}.")
