"""`wayside safety`: options in, library calls, results out."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.safety import text
from wayside.safety.assess.plan import Plan, Severity
from wayside.safety.pacbayes.recipe import Prior, Recipe
from wayside.safety.trees.model import DEFAULT_MAX_NODES
from wayside_services.cli.output import JsonFlag, print_json, progress_bar, say

if TYPE_CHECKING:
    from wayside.safety.pacbayes.comparison import Comparison

app = typer.Typer(help="Fault trees, error certificates and safety cases.", no_args_is_help=True)

Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Fixes every random choice.")]
Steps = Annotated[int, typer.Option(min=1, help="Training steps of each posterior.")]
PriorSteps = Annotated[int, typer.Option(min=1, help="Training steps of a learnt prior.")]
Draws = Annotated[int, typer.Option(min=1, max=10**8, help="Monte Carlo draws of each certificate.")]
Delta = Annotated[float, typer.Option(help="The chance allowed that the data misleads a bound.")]
DrawDelta = Annotated[float, typer.Option(help="The chance allowed that the Monte Carlo draws mislead it.")]
PriorsTried = Annotated[
    int, typer.Option(min=1, help="How many networks, seeds or prior settings you compared on this data.")
]
Keep = Annotated[Path | None, typer.Option(help="Folder for the certificate and the classifier it covers.")]
Demands = Annotated[float, typer.Option(help="How often the classifier is relied on in one mission.")]
ErrorsToFail = Annotated[int, typer.Option(min=1, help="Errors in one mission that make it fail.")]


class Preset(StrEnum):
    SMALL = "small"
    PAPER = "paper"


class Split(StrEnum):
    VAL = "val"
    TRAIN = "train"


@app.command(epilog="Example: wayside safety tree examples/safety/brakes.toml --draw brakes.svg")
def tree(
    files: Annotated[list[Path], typer.Argument(help="Open-PSA XML or TOML files that form one model.")],
    top: Annotated[str | None, typer.Option(help="The gate to analyse. [default: every top gate]")] = None,
    mission_hours: Annotated[float | None, typer.Option(help="[default: 8760 for XML]")] = None,
    probability_only: Annotated[
        bool, typer.Option("--probability-only", help="Skip cut sets and importance.")
    ] = False,
    listed: Annotated[int, typer.Option("--list", min=0, max=100_000, help="Cut sets to list.")] = 10,
    max_nodes: Annotated[
        int, typer.Option(min=1, max=10**9, help="Stop when a diagram grows past this.")
    ] = DEFAULT_MAX_NODES,
    draw: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Also draw the tree.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Solve a fault tree exactly: probability, minimal cut sets and importance."""
    from wayside.safety.trees import drawing
    from wayside.safety.trees.analysis import analyse
    from wayside.safety.trees.files import read_tree

    if draw and draw.suffix.lower() != ".svg":
        raise InputError(f"the drawing is SVG, so its name must end in .svg, not {draw}")
    model = read_tree(files, mission_hours)
    model = replace(model, tops=[top]) if top else model
    if draw:
        write_atomically(draw, drawing.draw(model, model.tops).encode())
    tops = [
        analyse(
            model,
            name,
            probability_only=probability_only,
            listed=listed,
            max_nodes=max_nodes,
            stages=progress_bar,
        )
        for name in model.tops
    ]
    document = {"tops": tops, "assumptions": ["Basic events are independent.", *model.assumptions]}
    _show(document, text.describe_trees(document, listed), as_json)


@app.command(epilog="Example: wayside safety certify data/mnist --prior learnt --out runs/mnist")
def certify(
    data: Annotated[Path, typer.Argument(help="A folder of idx files, or of one image folder per class.")],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.py:NAME",
            help="A function that returns your torch.nn.Module. MODULE:NAME works too.",
        ),
    ] = None,
    prior: Annotated[Prior, typer.Option(help="`given` keeps your model's weights.")] = Recipe.prior,
    prior_share: Annotated[
        float, typer.Option(min=0.05, max=0.95, help="Share of the data that trains a learnt prior.")
    ] = Recipe.prior_share,
    prior_steps: PriorSteps = Recipe.prior_steps,
    jitter: Annotated[
        float,
        typer.Option(min=0, max=0.25, help="Random warp of the prior's images, as a share of their size."),
    ] = Recipe.jitter,
    priors_tried: PriorsTried = Recipe.priors_tried,
    steps: Steps = Recipe.steps,
    draws: Draws = Recipe.draws,
    delta: Delta = Recipe.delta,
    monte_carlo_delta: DrawDelta = Recipe.monte_carlo_delta,
    side: Annotated[int, typer.Option(min=1, max=1024, help="Pixels a side for class folders' images.")] = 32,
    seed: Seed = 0,
    out: Keep = None,
    as_json: JsonFlag = False,
) -> None:
    """Train an image classifier and bound its error four ways."""
    from wayside.safety.pacbayes import models
    from wayside.safety.pacbayes.comparison import compare_bounds
    from wayside.safety.pacbayes.readers import read_images

    if prior is Prior.GIVEN and model is None:
        raise InputError("--prior given keeps the weights of your own model, so it needs --model")
    recipe = Recipe(
        prior=prior,
        prior_share=prior_share,
        prior_steps=prior_steps,
        jitter=jitter,
        priors_tried=priors_tried,
        steps=steps,
        draws=draws,
        delta=delta,
        monte_carlo_delta=monte_carlo_delta,
        seed=seed,
    )
    _prepare(out)
    images = read_images(data, side)
    preset = models.shallow_cnn if prior is Prior.DATA_FREE else models.deep_cnn
    build = (
        partial(models.build_users_model, model)
        if model
        else partial(preset, tuple(images.examples.inputs.shape[1:]), len(images.classes))
    )
    # The user's model may print, and standard output is for the result alone.
    with redirect_stdout(sys.stderr):
        result = compare_bounds(build, images.examples, images.test, recipe, progress_bar)
    result.summary["classes"] = images.classes
    _keep_and_show(result, out, as_json)


@app.command(epilog="Example: wayside safety gnss --signals 10000 --json")
def gnss(
    preset: Annotated[
        Preset, typer.Option(help="`paper`: its CNN on 228x228 images, hours on a CPU.")
    ] = Preset.SMALL,
    signals: Annotated[
        int, typer.Option(min=20, help="Signals to simulate; a fifth are the test set.")
    ] = 40_000,
    steps: Steps = Recipe.steps,
    draws: Draws = 100_000,
    delta: Delta = Recipe.delta,
    monte_carlo_delta: DrawDelta = Recipe.monte_carlo_delta,
    demands: Demands = 1,
    errors_to_fail: ErrorsToFail = 1,
    seed: Seed = 0,
    out: Keep = None,
    as_json: JsonFlag = False,
) -> None:
    """Certify a GNSS interference classifier on simulated signals, and solve the receiver's fault tree."""
    from wayside.safety.fusion import Mission
    from wayside.safety.gnss.case import run_case

    recipe = Recipe(
        Prior.DATA_FREE, steps=steps, draws=draws, delta=delta, monte_carlo_delta=monte_carlo_delta, seed=seed
    )
    # The tree's hardware events are already per flight, so the flight's length plays no part.
    mission = Mission(0, demands, errors_to_fail)
    _prepare(out)
    _keep_and_show(run_case(preset, signals, recipe, mission, progress_bar), out, as_json)


@app.command(
    epilog="Example: wayside safety fuse --bound 1e-4 --confidence 0.965 --hardware-rate 1e-6 "
    "--hours 2 --demands 3"
)
def fuse(
    bound: Annotated[float, typer.Option(help="The certified error rate per demand.")],
    confidence: Annotated[float, typer.Option(help="The certificate's confidence, such as 0.965.")],
    hardware_rate: Annotated[float, typer.Option(help="Hardware failures per hour.")],
    hours: Annotated[float, typer.Option(help="The length of one trip or flight.")],
    demands: Demands,
    errors_to_fail: ErrorsToFail = 1,
    requirement: Annotated[float | None, typer.Option(help="A limit on the bound, fixed beforehand.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Join a certificate and a hardware failure rate into a component's failure probability."""
    from wayside.safety import fusion

    result = fusion.fuse(
        bound, confidence, hardware_rate, fusion.Mission(hours, demands, errors_to_fail), requirement
    )
    _show(result, text.describe_fusion(result), as_json)


@app.command(
    epilog="Example: wayside safety assess models/base.safetensors --data data/bdd100k --out runs/safety"
)
def assess(
    model: Annotated[Path, typer.Argument(help="A Wayside perception checkpoint.")],
    out: Annotated[Path, typer.Option(help="Folder for report.html and report.json.")],
    data: Annotated[Path | None, typer.Option(help="Labelled frames. Without it, generated scenes.")] = None,
    split: Annotated[Split | None, typer.Option(help="By default val, if there is one.")] = None,
    drive_pattern: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Finds the drive in a frame's name.")
    ] = None,
    scenes: Annotated[int, typer.Option(min=1, max=10**6, help="How many scenes to generate.")] = 300,
    severity: Annotated[Severity, typer.Option(help="Sets the target per hour.")] = Plan.severity,
    target: Annotated[float | None, typer.Option(help="A target per trip, instead.")] = None,
    hours: Annotated[float, typer.Option(help="The length of one trip.")] = Plan.hours,
    demands: Demands = Plan.demands,
    errors_to_fail: ErrorsToFail = 1,
    own_tree: Annotated[list[Path] | None, typer.Option("--tree", help="Your fault tree's files.")] = None,
    rsus: Annotated[int, typer.Option(min=1, max=100, help="RSUs in the example tree.")] = Plan.rsus,
    threshold: Annotated[int, typer.Option(help="How many of them a round needs.")] = Plan.threshold,
    delta: Delta = Plan.delta,
    monte_carlo_delta: DrawDelta = Plan.monte_carlo_delta,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Bound a perception model's hazard rates on held-out drives, and judge a vehicle against a target."""
    from wayside.checkpoint import Checkpoint
    from wayside.safety.assess import assessment, held_out, report

    plan = Plan(
        severity=severity,
        target=target,
        hours=hours,
        demands=demands,
        errors_to_fail=errors_to_fail,
        tree=tuple(own_tree or ()),
        rsus=rsus,
        threshold=threshold,
        delta=delta,
        monte_carlo_delta=monte_carlo_delta,
        seed=seed,
    )
    config = Checkpoint.load(model).config
    frames = (
        held_out.stored_frames(data, split, drive_pattern, config, progress_bar)
        if data
        else held_out.generated_scenes(scenes, seed, config)
    )
    _prepare(out)
    result = assessment.assess(model, frames, plan, progress_bar)
    report.write_report(result, out)
    _show(result.document, text.describe_assessment(result.document), as_json)
    say(f"Wrote {out / 'report.html'}")


def _prepare(out: Path | None) -> None:
    """A folder that cannot be made should fail now, not after the training."""
    if out:
        out.mkdir(parents=True, exist_ok=True)


def _keep_and_show(result: "Comparison", out: Path | None, as_json: bool) -> None:
    from wayside.safety.pacbayes.storage import save_classifier

    document = {"format": 1} | result.summary
    if out:
        save_classifier(out / "classifier.safetensors", result.network, result.input_shape)
        write_atomically(out / "certificate.json", json.dumps(document, indent=2).encode())
    _show(document, text.describe_bounds(document), as_json)


def _show(document: dict[str, Any], description: str, as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        typer.echo(description)
