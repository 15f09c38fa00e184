"""`wayside data`: check, convert, split and generate labelled frames."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wayside.errors import InputError
from wayside.task import Split
from wayside_services.cli.output import JsonFlag, print_json, progress_bar, say
from wayside_services.cli.perception_options import DrivableCoding, YoloNames, open_data, read_frames

if TYPE_CHECKING:
    from wayside.perception.data.convert import Splits

app = typer.Typer(
    help="Check, convert, split and generate labelled frames.",
    epilog="Example: wayside data check bdd100k",
    no_args_is_help=True,
)

Source = Annotated[Path, typer.Argument(metavar="DIR", help="Data folder, in any layout that Wayside reads.")]
Out = Annotated[Path, typer.Option(help="New folder to write, in YOLOP's layout.")]
LongestSide = Annotated[int | None, typer.Option(min=32, help="Shrink larger pictures to this many pixels.")]
Seed = Annotated[int, typer.Option(help="Fixes the random choices.")]
_FRAMES_ON_SHEET = 12


@app.command(epilog="Example: wayside data check bdd100k --sheet labels.jpg")
def check(
    source: Source,
    sheet: Annotated[
        Path | None, typer.Option(help="Draw some frames with their labels into this picture.")
    ] = None,
    drivable_coding: DrivableCoding = None,
    yolo_names: YoloNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Open every file, count the labels and list the faults. Exits 2 if there are any."""
    from wayside.perception.data.check import check_split
    from wayside.perception.data.images import IMAGE_SUFFIXES, write_image
    from wayside.perception.draw import contact_sheet, draw_labels

    if sheet and sheet.suffix.lower() not in IMAGE_SUFFIXES:
        raise InputError(f"--sheet names a picture, such as labels.jpg, not {sheet}")
    folder = open_data(source, drivable_coding, yolo_names)
    splits, frames = {}, []
    for split in folder.splits:
        with progress_bar(f"Checking {split}") as progress:
            reading = folder.read(split, progress)
            splits[split] = check_split(reading, progress)
        frames += reading.frames
    if sheet and frames:
        shown = frames[:: max(1, len(frames) // _FRAMES_ON_SHEET)][:_FRAMES_ON_SHEET]
        write_image(sheet, contact_sheet([(frame.name, draw_labels(frame.load())) for frame in shown]))
    if as_json:
        print_json(splits)
    else:
        for split, counts in splits.items():
            _print_counts(split, counts)
    if faults := [fault for counts in splits.values() for fault in counts["faults"]]:
        raise InputError(faults[0] if len(faults) == 1 else f"{len(faults)} faults, the first: {faults[0]}")


def _print_counts(split: str, counts: dict[str, Any]) -> None:
    typer.echo(f"{split}: {counts['frames']} frames")
    for task, labels in counts["tasks"].items():
        typer.echo(
            "  {0}: {frames} frames labelled, {empty} of them empty, from {format}".format(task, **labels)
        )
    for key in ("sizes", "categories", "weather", "timeofday"):
        if counts[key]:
            typer.echo(f"  {key}: " + ", ".join(f"{name} ({count})" for name, count in counts[key].items()))
    for key in ("note", "fault"):
        for line in counts[f"{key}s"]:
            typer.echo(f"  {key}: {line}")


@app.command(epilog="Example: wayside data convert coco-export --out frames --val-share 0.1")
def convert(
    source: Source,
    out: Out,
    longest_side: LongestSide = None,
    val_share: Annotated[
        float,
        typer.Option(min=0, max=0.9, help="Make a val split of this share of the frames, if there is none."),
    ] = 0.0,
    drivable_coding: DrivableCoding = None,
    yolo_names: YoloNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Rewrite a data folder in YOLOP's layout."""
    folder = open_data(source, drivable_coding, yolo_names)
    if val_share and "val" in folder.splits:
        raise InputError(f"{source} has a val split already; leave --val-share out")
    splits = {split: read_frames(folder, split) for split in folder.splits}
    if val_share:
        # The last frames, not a scattering: neighbours in a recording are so alike that val would flatter.
        frames = splits["train"]
        cut = len(frames) - max(1, round(val_share * len(frames)))
        if not cut:
            raise InputError(
                f"a --val-share of {val_share} leaves none of the {len(frames)} frames to train on"
            )
        splits = {"train": frames[:cut], "val": frames[cut:]}
    _write({"": splits}, out, longest_side, as_json)


@app.command(epilog="Example: wayside data split bdd100k --out fleet-data --vehicles 5 --split weather")
def split(
    source: Source,
    out: Out,
    vehicles: Annotated[int, typer.Option(min=1, max=10_000, help="How many folders to make.")] = 5,
    split: Annotated[Split, typer.Option(help="Deal frames at random, or sorted by weather.")] = "iid",
    seed: Seed = 0,
    longest_side: LongestSide = None,
    drivable_coding: DrivableCoding = None,
    yolo_names: YoloNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Divide the train split between OUT/vehicle-1, OUT/vehicle-2 and so on. Each gets all of val."""
    from wayside.perception.data.shares import divide

    folder = open_data(source, drivable_coding, yolo_names)
    shares = divide(read_frames(folder, "train"), vehicles, split, seed)
    val = {"val": read_frames(folder, "val")} if "val" in folder.splits else {}
    datasets = {f"vehicle-{number}": {"train": share, **val} for number, share in enumerate(shares, 1)}
    _write(datasets, out, longest_side, as_json)


@app.command(epilog="Example: wayside data generate --out scenes --train-frames 300")
def generate(
    out: Out,
    train_frames: Annotated[int, typer.Option(min=1, max=500_000, help="Scenes in the train split.")] = 300,
    val_frames: Annotated[int, typer.Option(min=1, max=500_000, help="Scenes in the val split.")] = 60,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Write generated road scenes with their labels."""
    from wayside.perception.scenes import generated_frames

    counts = {"train": train_frames, "val": val_frames}
    _write(
        {"": {split: generated_frames(split, count, seed) for split, count in counts.items()}},
        out,
        None,
        as_json,
    )


def _write(datasets: "Mapping[str, Splits]", out: Path, longest_side: int | None, as_json: bool) -> None:
    from wayside.perception.data.convert import write_datasets

    with progress_bar("Writing") as progress:
        write_datasets(datasets, out, longest_side, progress)
    counts = {str(out / name): {split: len(each[split]) for split in each} for name, each in datasets.items()}
    if as_json:
        print_json(counts)
    for folder, splits in counts.items():
        say(f"{folder}: " + ", ".join(f"{count} {split} frames" for split, count in splits.items()))
