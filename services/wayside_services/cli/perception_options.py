"""Options and steps that the perception and data commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from wayside_services.cli.output import progress_bar, say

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
