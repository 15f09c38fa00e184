"""`wayside serve`: one service, as a container runs it."""

import re
from pathlib import Path
from typing import Annotated

import typer

from wayside.errors import InputError
from wayside.protocol.pace import Pace
from wayside.task import TaskSetup, load_task
from wayside_services.cli import options
from wayside_services.folders import MemberFolder

app = typer.Typer(
    help="Run one service of a fleet.", epilog="Example: wayside serve rsu fleet/rsu-1", no_args_is_help=True
)


def _attach(wanted: bool) -> None:
    if wanted:
        from wayside_services.runtime import exit_with_parent

        exit_with_parent()


Folder = Annotated[Path, typer.Argument(help="This member's folder, from `wayside init` or `wayside enrol`.")]
Attached = Annotated[bool, typer.Option("--exit-with-parent", hidden=True, callback=_attach)]


@app.command(epilog="Example: wayside serve rsu fleet/rsu-1 --bind 0.0.0.0:7001")
def rsu(
    folder: Folder,
    bind: Annotated[
        str | None, typer.Option(help="HOST:PORT; by default, its address in the fleet file.")
    ] = None,
    attached: Attached = False,
) -> None:
    """A roadside unit: holds one share of each update."""
    from wayside_services.rsu.service import serve_rsu

    serve_rsu(MemberFolder(folder), bind)


@app.command(epilog="Example: wayside serve vehicle fleet/vehicle-1 --data my-drives")
def vehicle(
    folder: Folder,
    data: options.Data = None,
    part: Annotated[str, typer.Option(metavar="I/N", help="Train on part I of N of the data.")] = "1/1",
    split: options.SplitBy = "iid",
    seed: options.Seed = 0,
    model_source: options.ModelSource = "download",
    proximal: options.Proximal = 0.0,
    attack: options.Attacks = None,
    slowness: Annotated[
        float, typer.Option(min=1, help="In a testbed: train this many times as slowly.")
    ] = 1,
    attached: Attached = False,
) -> None:
    """A vehicle: trains on its own images, and shares the result."""
    from wayside.learner import Learner
    from wayside.protocol.worker import Worker
    from wayside_services.credentials import load_member
    from wayside_services.vehicle.service import serve_vehicle

    if not (match := re.fullmatch(r"(\d+)/(\d+)", part)) or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--part is I/N with I from 1 to N, such as 2/5, not {part!r}")
    member = load_member(MemberFolder(folder), "vehicle")
    setup = TaskSetup(member.fleet.task_options, data, seed, int(match[1]) - 1, int(match[2]), split)
    if attack or slowness > 1:
        from wayside_services.testbed.cast import cast_vehicle

        worker = cast_vehicle(member, setup, attack or [], proximal, slowness)
    else:
        worker = Worker(member, Learner(load_task(member.fleet.task, setup), proximal))
    serve_vehicle(MemberFolder(folder), worker, model_source)


@app.command(epilog="Example: wayside serve reputation fleet/reputation --data held-out --rounds 50")
def reputation(
    folder: Folder,
    data: options.Data = None,
    evaluate: Annotated[
        bool, typer.Option(help="Score each published model on the data's val split.")
    ] = True,
    seed: options.Seed = 0,
    rounds: Annotated[int | None, typer.Option(min=1, help="Stop after publishing this many.")] = None,
    host: Annotated[str, typer.Option(help="Beyond loopback, every /v1 path needs the token.")] = "127.0.0.1",
    port: options.Port = 8080,
    published_on_loopback: Annotated[
        bool,
        typer.Option(
            "--published-on-loopback",
            help="In a container whose port only the host's loopback reaches: reading needs no token.",
        ),
    ] = False,
    store: options.StoreUrl = None,
    standby: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Be one of several services on one Redis, of which one leads. The others reach it here.",
        ),
    ] = None,
    lease_s: Annotated[
        float, typer.Option(min=1, max=3600, help="With --standby: the silence after which another leads.")
    ] = 5.0,
    upload_s: Annotated[float, typer.Option(min=1, help="The time to train and upload.")] = Pace.upload_s,
    patience_s: Annotated[
        float, typer.Option(min=0, help="The least wait for stragglers, after the latest update.")
    ] = Pace.patience_s,
    phase_s: Annotated[float, typer.Option(min=1, help="The time to score, and to seal.")] = Pace.phase_s,
    gather: Annotated[
        int, typer.Option(min=0, help="At the start, wait for this many vehicles.")
    ] = Pace.gather,
    gather_s: Annotated[float, typer.Option(min=0, help="The longest wait for them.")] = Pace.gather_s,
    selection: options.Selection = Pace.selection,
    cohort: options.Cohort = Pace.cohort,
    attached: Attached = False,
) -> None:
    """The reputation service: leads the rounds, and serves the REST API."""
    from wayside.learner import Learner
    from wayside_services.credentials import load_member
    from wayside_services.reputation.service import Endpoint, serve_reputation
    from wayside_services.reputation.succession import Standby

    among_several = None if standby is None else Standby(standby, lease_s)
    member = load_member(MemberFolder(folder), "reputation")
    setup = TaskSetup(member.fleet.task_options, data, seed)
    learner = Learner(load_task(member.fleet.task, setup)) if evaluate else None
    pace = Pace(
        rounds,
        upload_s,
        phase_s,
        patience_s=patience_s,
        gather=gather,
        gather_s=gather_s,
        selection=selection,
        cohort=cohort,
    )
    endpoint = Endpoint(host, port, published_on_loopback)
    serve_reputation(MemberFolder(folder), member, pace, endpoint, store, learner, among_several)
