"""`wayside lanes`. Each command imports the library itself, so that --help is instant."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wayside_services.cli.output import JsonFlag, print_json, progress_bar, say
from wayside_services.cli.perception_options import (
    BatchSize,
    CacheGb,
    Epochs,
    Holdout,
    LearningRate,
    Minutes,
    PredictionsFolder,
    RunFolder,
    TrainingSeed,
    report_predictions,
)
from wayside_services.cli.perception_train import choose_frames, follow_run

app = typer.Typer(
    help="Find lanes as separate curves with DSNet, and score them by TuSimple's rules.",
    epilog="Example: wayside lanes train --data tusimple --out runs/dsnet",
    no_args_is_help=True,
)

_GENERATED_SCENES = 240


@app.command(epilog="Example: wayside lanes train --data bdd100k --out runs/dsnet --epochs 30")
def train(
    out: RunFolder,
    data: Annotated[
        Path | None,
        typer.Option(help="TuSimple, or BDD100K with lane polylines. Without it, generated scenes."),
    ] = None,
    model: Annotated[Literal["dsnet", "segnet"], typer.Option(help="segnet is the baseline.")] = "dsnet",
    image_size: Annotated[str, typer.Option(help="Pictures are stretched to this.")] = "320x192",
    epochs: Epochs = 50,
    minutes: Minutes = None,
    batch_size: BatchSize = 8,
    learning_rate: LearningRate = 0.04,
    holdout: Holdout = 0,
    seed: TrainingSeed = 0,
    cache_gb: CacheGb = 4.0,
    as_json: JsonFlag = False,
) -> None:
    """Train a lane model on this machine."""
    from wayside.lanes.config import LaneConfig
    from wayside.lanes.frames import LaneFolder, generated_lane_frames
    from wayside.lanes.run import LaneRun
    from wayside.perception.config import parse_size
    from wayside.perception.scenes import VAL_SCENES
    from wayside.perception.training.run import Machine, Recipe

    config = LaneConfig(model, parse_size(image_size))
    if data:
        folder = LaneFolder(data)
        with progress_bar("Reading labels") as progress:
            frames = choose_frames(
                data.resolve().name, folder.splits, lambda split: folder.read(split, progress), holdout
            )
    else:
        counts = {"train": _GENERATED_SCENES, "val": VAL_SCENES}
        frames = choose_frames(
            "generated scenes", counts, lambda split: generated_lane_frames(split, counts[split]), holdout
        )
    recipe = Recipe(epochs, minutes, batch_size, learning_rate, seed=seed)
    follow_run(LaneRun(config, recipe, frames, out, Machine(int(cache_gb * 2**30))), as_json)


@app.command(
    epilog="Example: wayside lanes predict runs/dsnet/model.safetensors test_label.json --out runs/test"
)
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A lane model, or a three-task model.")],
    out: PredictionsFolder,
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[INPUT]",
            help="An image, a folder, a video, or a TuSimple .json file. Without it, generated scenes.",
        ),
    ] = None,
    threshold: Annotated[
        float, typer.Option(min=0.01, max=0.99, help="Least probability of a lane pixel.")
    ] = 0.4,
    k: Annotated[
        int, typer.Option("--k", min=0, max=32, help="Reach of the neighbourhood AND; 0 leaves it out.")
    ] = 2,
    as_json: JsonFlag = False,
) -> None:
    """Find lane curves. For a TuSimple file, write the predictions that `lanes score` reads."""
    from wayside.lanes.instances import PostProcessing
    from wayside.lanes.predict import LaneAnalyst, load_finder, predict_listed
    from wayside.perception.predict import predict_to_folder

    finder = load_finder(model, PostProcessing(threshold, k or None))
    with progress_bar("Predicting") as progress:
        if source and source.suffix.lower() == ".json":
            summary = predict_listed(finder, source, out, progress)
        else:
            summary = predict_to_folder(LaneAnalyst(finder), source, out, progress)
    report_predictions(summary, as_json)


@app.command(epilog="Example: wayside lanes score runs/test/tusimple.json test_label.json --json")
def score(
    predictions: Annotated[Path, typer.Argument(metavar="PREDICTIONS", help="In TuSimple's format.")],
    truth: Annotated[Path, typer.Argument(metavar="TRUTH", help="TuSimple's labels of the same frames.")],
    as_json: JsonFlag = False,
) -> None:
    """Score predictions as TuSimple's official scorer does: accuracy, FP and FN, as fractions."""
    from wayside.lanes.score import SLOWEST_MILLISECONDS, score
    from wayside.lanes.tusimple import read_records

    records = read_records(predictions, need_rows=False)
    result = score(records, read_records(truth))
    if slow := sum(record.milliseconds > SLOWEST_MILLISECONDS for record in records):
        say(f"Note: {slow} frames have a run_time over {SLOWEST_MILLISECONDS} ms, so count as wholly missed.")
    if as_json:
        print_json(result._asdict())
    else:
        typer.echo("accuracy {:.6f}  FP {:.6f}  FN {:.6f}".format(*result))
