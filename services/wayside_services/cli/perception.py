"""The commands that use a perception model. Each imports the library itself, so that --help is instant."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from wayside.errors import InputError
from wayside_services.cli import perception_data, perception_train
from wayside_services.cli.output import JsonFlag, print_json, progress_bar, say
from wayside_services.cli.perception_options import (
    DrivableCoding,
    PredictionsFolder,
    YoloNames,
    open_data,
    read_frames,
    report_predictions,
)

app = typer.Typer()
app.add_typer(perception_train.app)
app.add_typer(perception_data.app, name="data")

ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .safetensors or .onnx model file.")]


@app.command("eval", epilog="Example: wayside eval models/base.safetensors --data bdd100k --json")
def evaluate(
    model: ModelFile,
    data: Annotated[Path | None, typer.Option(help="Data folder. Without it, generated scenes.")] = None,
    subset: Annotated[Literal["val", "train"], typer.Option(help="The split to score.")] = "val",
    per_batch: Annotated[
        int | None,
        typer.Option(min=1, help="Average mask scores over batches of this size, as published figures do."),
    ] = None,
    coco: Annotated[bool, typer.Option("--coco", help="Also score boxes by COCO's rules.")] = False,
    drivable_coding: DrivableCoding = None,
    yolo_names: YoloNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a model's boxes, drivable area and lane lines, in percent."""
    from wayside.perception.predictor import Predictor
    from wayside.perception.scenes import VAL_SCENES, generated_frames
    from wayside.perception.scoring.evaluate import judge_frames, report

    predictor = Predictor.load(model)
    classes = predictor.config.classes
    frames = (
        read_frames(open_data(data, drivable_coding, yolo_names), subset, classes)
        if data
        else generated_frames(subset, VAL_SCENES)
    )
    with progress_bar("Scoring") as progress:
        document = report(judge_frames(predictor, frames, progress, coco), classes, per_batch)
    if as_json:
        print_json(document)
    else:
        _print_scores(document)


def _print_scores(document: dict[str, Any]) -> None:
    from wayside.perception.scoring.evaluate import BREAKDOWNS, METRICS

    rows = [("all", document)]
    rows += [(f"{key}: {value}", row) for key in BREAKDOWNS for value, row in document[f"by_{key}"].items()]
    width = max(len(name) for name, _ in rows)
    typer.echo("  ".join([" " * width, "frames", *METRICS]))
    for name, row in rows:
        cells = [("-" if row[key] is None else f"{row[key]:.1f}").rjust(len(key)) for key in METRICS]
        typer.echo("  ".join([name.ljust(width), f"{row['frames']:6}", *cells]))
    typer.echo("\nrecall is the largest reached; lane_accuracy is balanced; lane_recall is of lane pixels.")
    for name, scores in document["classes"].items():
        line = "best F1 {f1:.1f} at score {threshold:.2f} (precision {precision:.1f}, recall {recall:.1f})"
        typer.echo(f"{name}: AP50 {scores['ap50']:.1f}, {line.format_map(scores['best_f1'])}")
    if "coco" in document:
        typer.echo(
            "COCO: " + ", ".join(f"{name.upper()} {each:.1f}" for name, each in document["coco"].items())
        )


@app.command(epilog="Example: wayside predict models/base.safetensors dashcam.mp4 --out runs/dashcam")
def predict(
    model: ModelFile,
    out: PredictionsFolder,
    source: Annotated[
        Path | None,
        typer.Argument(
            metavar="[INPUT]", help="An image, a folder or a video. Without it, generated scenes."
        ),
    ] = None,
    min_score: Annotated[float, typer.Option(min=0, max=1, help="Leave out weaker boxes.")] = 0.3,
    as_json: JsonFlag = False,
) -> None:
    """Find vehicles, drivable area, lane curves and the ego lane, and write them as overlays and JSON."""
    from wayside.lanes.predict import LaneAnalyst, three_task_finder
    from wayside.perception.predict import predict_to_folder
    from wayside.perception.predictor import Predictor, Thresholds

    analyst = LaneAnalyst(three_task_finder(Predictor.load(model), Thresholds(score=min_score)))
    with progress_bar("Predicting") as progress:
        summary = predict_to_folder(analyst, source, out, progress)
    report_predictions(summary, as_json)


@app.command(
    epilog="Example: wayside export models/base.safetensors --out base-int8.onnx --int8 --data bdd100k"
)
def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A .safetensors model file.")],
    out: Annotated[
        Path, typer.Option(help="The .onnx file to write, or a .safetensors file for half precision.")
    ],
    int8: Annotated[bool, typer.Option("--int8", help="Quantise to 8 bits. Needs --data.")] = False,
    data: Annotated[Path | None, typer.Option(help="Data folder whose train frames calibrate int8.")] = None,
    drivable_coding: DrivableCoding = None,
    yolo_names: YoloNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a model as ONNX, with BatchNorm folded in and boxes decoded."""
    from wayside.checkpoint import Checkpoint
    from wayside.perception.export import export_onnx
    from wayside.perception.model.store import load_model, save_model

    suffixes = (".onnx",) if int8 else (".onnx", ".safetensors")
    if out.suffix.lower() not in suffixes or out.resolve() == model.resolve():
        raise InputError(f"--out must name a new {' or '.join(suffixes)} file, not {out}")
    if int8 and data is None:
        raise InputError("--int8 needs --data: frames like those that the model will see, to calibrate it")
    network, frames = load_model(model), []
    if int8 and data:
        folder = open_data(data, drivable_coding, yolo_names)
        frames = read_frames(folder, folder.splits[0])
    if out.suffix.lower() == ".onnx":
        with progress_bar("Exporting") as progress:
            export_onnx(network, out, frames, progress)
    else:
        save_model(network, out, Checkpoint.load(model).config, half=True)
    say(f"Wrote {out} ({out.stat().st_size / 1e6:.1f} MB).")
    if as_json:
        print_json({"file": str(out), "bytes": out.stat().st_size, "int8": int8})
