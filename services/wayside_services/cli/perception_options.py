"""Options and steps that the perception and data commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from wayside.errors import InputError
from wayside_services.cli.output import print_json, progress_bar, say

if TYPE_CHECKING:
    from wayside.perception.data.dataset import DataFolder
    from wayside.perception.data.frame import StoredFrame

DrivableCoding = Annotated[
    Literal["bright", "background-0", "background-2"] | None,
    typer.Option(help="How drivable masks are coded, where the files leave it open."),
]
YoloNames = Annotated[
    str | None,
    typer.Option(help="Names of YOLO class ids from 0, between commas, such as car,person,,truck."),
]
RunFolder = Annotated[Path, typer.Option(help="Folder for the run. A run that it holds is resumed.")]
Epochs = Annotated[int, typer.Option(min=1, help="Passes over the train split.")]
Minutes = Annotated[float | None, typer.Option(min=0.01, help="Train for this long instead.")]
BatchSize = Annotated[int, typer.Option(min=2, max=1024, help="Pictures a step, for each process.")]
LearningRate = Annotated[float, typer.Option(min=1e-6, max=1, help="Peak step, in radians.")]
Holdout = Annotated[int, typer.Option(min=0, help="Watch this many train frames instead of val.")]
TrainingSeed = Annotated[
    int, typer.Option(min=0, max=2**32 - 1, help="Fixes weights, order and augmentation.")
]
CacheGb = Annotated[float, typer.Option(min=0, help="Memory for decoded frames, for each process.")]
PredictionsFolder = Annotated[Path, typer.Option(help="Folder for the overlays and predictions.json.")]


def open_data(root: Path, drivable_coding: str | None = None, yolo_names: str | None = None) -> "DataFolder":
    from wayside.perception.data.dataset import DataFolder
    from wayside.perception.data.settings import read_settings

    names = yolo_names.split(",") if yolo_names else None
    return DataFolder(root, read_settings(root, drivable_coding=drivable_coding, yolo_names=names))


def read_frames(folder: "DataFolder", split: str, classes: tuple[str, ...] = ()) -> "list[StoredFrame]":
    """A split's frames. Whatever is left out is said aloud."""
    with progress_bar(f"Reading {split} labels") as progress:
        reading = folder.read(split, progress)
    frames = reading.require_sound(classes)
    for note in reading.notes_for(classes):
        say(f"Note: {note}.")
    return frames


def report_predictions(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        counts = [
            f"{summary[key]} {key.replace('_', ' ')}"
            for key in ("frames", "boxes", "lanes", "departure_frames")
            if key in summary
        ]
        files = [summary[key] for key in ("overlays", "predictions") if key in summary]
        say(f"{', '.join(counts)}, {summary['seconds']:.1f} s: {', '.join(files)}")
    if summary["faults"]:
        raise InputError("\n".join(summary["faults"]))
