"""Options that several of the fleet's commands take."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wayside.task import DEFAULT_TASK
from wayside_services.testbed.attack_kinds import KINDS

DEFAULT_URL = "http://127.0.0.1:8080"
_PERCEPTION_MOMENTUM = 0.6

Vehicles = Annotated[int, typer.Option(help="How many vehicles.")]
Rsus = Annotated[int, typer.Option(help="How many roadside units, J.")]
Threshold = Annotated[int, typer.Option(help="How many RSUs recover the model, t: more than half of J.")]
Model = Annotated[str | None, typer.Option(help="nano, the default, or base.", show_default=False)]
ImageSize = Annotated[str | None, typer.Option(help="WIDTHxHEIGHT; 320x192 by default.", show_default=False)]
TaskName = Annotated[str, typer.Option("--task", metavar="MODULE:NAME", help="The task to train.")]
Data = Annotated[Path | None, typer.Option(help="The data set's folder; without it, generated road scenes.")]
Seed = Annotated[int, typer.Option(min=0, help="Fixes data and training, never the sharing's randomness.")]
SplitBy = Annotated[
    Literal["iid", "weather"], typer.Option("--split", help="How vehicles divide one data set.")
]
Port = Annotated[int, typer.Option(min=1, max=65_535, help="The REST API's port.")]
StoreUrl = Annotated[
    str | None,
    typer.Option("--store", metavar="URL", help="redis://... or sqlite:///FILE; by default, embedded."),
]
ModelSource = Annotated[
    Literal["download", "shares"],
    typer.Option(help="Whether a vehicle downloads each model, or recovers it from t RSUs' sum shares."),
]
Url = Annotated[str, typer.Option(help="The reputation service's REST API.")]
TaskOptions = Annotated[
    list[str] | None,
    typer.Option("--task-option", metavar="KEY=VALUE", help="An option of the task; repeatable."),
]
Scoring = Annotated[
    Literal["private", "committee"],
    typer.Option(help="Judge updates by their sketches, or let trusted vehicles open and test them."),
]
Selection = Annotated[
    Literal["hybrid", "all", "fedcs", "fedasync"],
    typer.Option(help="Hybrid scoring, or a baseline with no defence: FedAvg, FedCS or FedAsync."),
]
Momentum = Annotated[
    float | None,
    typer.Option(
        help=f"The server's momentum: {_PERCEPTION_MOMENTUM} for the perception task, else 0.",
        show_default=False,
    ),
]
Proximal = Annotated[float, typer.Option(min=0, help="FedProx's mu: the pull back to the global model.")]
Cohort = Annotated[int, typer.Option(min=2, max=1_000, help="The most vehicles that a round invites.")]
Attacks = Annotated[
    list[str] | None,
    typer.Option("--attack", metavar="KIND:COUNT", help=f"Make the last vehicles bad: {', '.join(KINDS)}."),
]


def momentum_for(task: str, given: float | None) -> float:
    """Only the built-in task is known to gain from it."""
    return given if given is not None else _PERCEPTION_MOMENTUM if task == DEFAULT_TASK else 0.0
