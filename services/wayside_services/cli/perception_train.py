"""`wayside train`: one machine, no federation."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wayside.errors import InputError
from wayside_services.cli.output import JsonFlag, print_json, progress_bar, say
from wayside_services.cli.perception_options import (
    BatchSize,
    CacheGb,
    DrivableCoding,
    Epochs,
    Holdout,
    LearningRate,
    Minutes,
    RunFolder,
    TrainingSeed,
    YoloNames,
    open_data,
    read_frames,
)

if TYPE_CHECKING:
    from wayside.perception.data.frame import Frame
    from wayside.perception.training.run import Run, RunData

app = typer.Typer()


@app.command(epilog="Example: wayside train --data bdd100k --out runs/base --model base --imagenet")
def train(
    data: Annotated[Path, typer.Option(help="Data folder, in any layout that Wayside reads.")],
    out: RunFolder,
    model: Annotated[Literal["nano", "base"] | None, typer.Option(help="[default: base]")] = None,
    image_size: Annotated[
        str | None, typer.Option(help="[default: 640x384 for base, 320x192 for nano]")
    ] = None,
    magnification: Annotated[
        float | None,
        typer.Option(help="The network enlarges its input by this. [default: 1.2 for base, 1 for nano]"),
    ] = None,
    classes: Annotated[
        str | None, typer.Option(help="Box classes, between commas. [default: vehicle]")
    ] = None,
    imagenet: Annotated[bool, typer.Option("--imagenet", help="Start base from ImageNet weights.")] = False,
    start_from: Annotated[Path | None, typer.Option(help="Fine-tune this model file.")] = None,
    epochs: Epochs = 50,
    minutes: Minutes = None,
    batch_size: BatchSize = 8,
    learning_rate: LearningRate = 0.012,
    holdout: Holdout = 0,
    seed: TrainingSeed = 0,
    cache_gb: CacheGb = 4.0,
    compile_model: Annotated[
        bool,
        typer.Option("--compile", help="Use torch.compile: worth it for long runs; needs a C++ compiler."),
    ] = False,
    drivable_coding: DrivableCoding = None,
    yolo_names: YoloNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Train a perception model on this machine. Under torchrun, each process takes one GPU."""
    from wayside.perception.config import (
        DEFAULT_MAGNIFICATIONS,
        DEFAULT_SIZES,
        ModelConfig,
        parse_classes,
        parse_size,
    )
    from wayside.perception.model.store import load_model
    from wayside.perception.training.processes import process_group
    from wayside.perception.training.run import Machine, Recipe, TrainingRun

    if imagenet and start_from:
        raise InputError("a run starts from --imagenet or from --start-from, not from both")
    preset = model or "base"
    usual = ModelConfig(preset, DEFAULT_SIZES[preset], magnification=DEFAULT_MAGNIFICATIONS[preset])
    if start_from:
        usual = load_model(start_from).config
    config = ModelConfig(
        model or usual.preset,
        parse_size(image_size) if image_size else usual.image_size,
        parse_classes(classes) if classes else usual.classes,
        magnification or usual.magnification,
    )
    folder = open_data(data, drivable_coding, yolo_names)
    frames = choose_frames(
        data.resolve().name,
        folder.splits,
        lambda split: read_frames(folder, split, config.classes if split == "train" else ()),
        holdout,
    )
    recipe = Recipe(epochs, minutes, batch_size, learning_rate, imagenet, seed)
    with process_group() as (rank, processes):
        machine = Machine(int(cache_gb * 2**30), compile_model, rank, processes)
        follow_run(TrainingRun(config, recipe, frames, out, machine, start_from), as_json)


def choose_frames(
    name: str, splits: Collection[str], read: Callable[[str], Sequence["Frame"]], holdout: int
) -> "RunData":
    from wayside.perception.data.shares import hold_out
    from wayside.perception.training.run import RunData

    frames = read("train")
    if not holdout and "val" in splits:
        return RunData(name, frames, read("val"))
    trained, watched = hold_out(frames, holdout or max(1, len(frames) // 10))
    say(f"Note: the scores below are of {len(watched)} frames held out of train.")
    return RunData(name, trained, watched, watched_is_train=True)


def follow_run(run: "Run", as_json: bool) -> None:
    from wayside.perception.training.monitor import CURVES_FILE, collapse_warnings, draw_curves
    from wayside.perception.training.run import MODEL_FILE

    history = run.state.history
    if history:
        say(f"Resuming after epoch {len(history)}.")
    with progress_bar("Decoding frames") as progress:
        run.read_frames(progress)
    with progress_bar("Training") as progress:
        for record in run.epochs(progress):
            scores = "  ".join(f"{name} {score:.1f}" for name, score in record["metrics"].items())
            loss = sum(record["losses"].values())
            say(f"epoch {record['epoch']}  {record['seconds']:.0f} s  loss {loss:.2f}  {scores}")
            for warning in collapse_warnings(history):
                say(f"Warning: {warning}.")
            draw_curves(history, run.out / CURVES_FILE)
    if run.machine.rank:
        return
    result = {
        "model": str(run.out / MODEL_FILE),
        "curves": str(run.out / CURVES_FILE),
        "epochs": len(history),
        "metrics": history[-1]["metrics"],
        "warnings": collapse_warnings(history),
    }
    say(f"The model is in {result['model']}, its curves in {result['curves']}.")
    if as_json:
        print_json(result)
