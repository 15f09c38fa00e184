"""Choosing the frames to assess on, naming each one's drive, and refusing those that trained the model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wayside.errors import InputError
from wayside.perception.config import VEHICLE
from wayside.perception.data.dataset import DataFolder
from wayside.perception.data.fingerprints import SeenFrames, describe_training_data, fingerprint
from wayside.perception.data.frame import Frame, StoredFrame
from wayside.perception.data.images import read_image
from wayside.perception.data.layout import DataFile
from wayside.perception.scenes import generated_frames
from wayside.safety.progress import Stages

# BDD100K names a frame ride-clip or ride-clip-number, and a ride has several clips.
_BDD100K_RIDE = re.compile(r"(?:^|/)([0-9a-f]{8})-[0-9a-f]{8}(?:-\d+)?$", re.IGNORECASE)
_FOLDER = re.compile(r"^(.+)/")
# A fleet scores each round on part 0 of the val scenes, so these come from another stream.
_SCENE_STREAM = 1


@dataclass(frozen=True)
class HeldOut:
    source: str
    frames: Sequence[Frame]
    drives: list[str]
    # Checked picture by picture as the frames are loaded.
    seen: SeenFrames
    assumptions: list[str]


def generated_scenes(count: int, seed: int, model_config: Mapping[str, Any]) -> HeldOut:
    frames = generated_frames("val", count, seed, _SCENE_STREAM)
    caveat = "The scenes are generated. These figures say nothing of real roads."
    return HeldOut("generated scenes", frames, [f.name for f in frames], SeenFrames(model_config), [caveat])


def stored_frames(
    root: Path, split: str | None, drive_pattern: str | None, model_config: Mapping[str, Any], stages: Stages
) -> HeldOut:
    """A fleet's model keeps no record of its frames, so the folder's train split is taken to be them."""
    folder, seen = DataFolder(root), SeenFrames(model_config)
    split = split or ("val" if "val" in folder.splits else "train")
    if split == "train" and not seen.known:
        raise InputError(
            f"the train split of {root} may have trained this model, which keeps no record of its frames; "
            "put held-out frames in a val folder"
        )
    labelled = folder.read(split).require_sound([VEHICLE])
    frames = [frame for frame in labelled if {"boxes", "drivable"} <= set(frame.tasks)]
    if not frames:
        raise InputError(f"no {split} frame of {root} has both box and drivable-area labels")
    patterns = [_compile(drive_pattern)] if drive_pattern else [_BDD100K_RIDE, _FOLDER]
    drives = [_required_drive(frame, patterns) for frame in frames]

    training = folder.images["train"] if split == "val" else []
    _refuse_shared_drives(training, set(drives), patterns, seen)
    assumptions = [_provenance(seen.known, len(training))]
    if len(frames) < len(labelled):
        assumptions.append(
            f"{len(labelled) - len(frames)} frames lack box or drivable labels and are left out."
        )
    if not seen.known:
        seen = _fingerprinted(training, stages)
    return HeldOut(f"{root.resolve().name}, {split} split", frames, drives, seen, assumptions)


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InputError(f"--drive-pattern {pattern!r} is not a regular expression: {error}") from error


def _drive(name: str, patterns: list[re.Pattern[str]]) -> str | None:
    match = next(filter(None, (pattern.search(name) for pattern in patterns)), None)
    return match and match[min(1, match.re.groups)]


def _required_drive(frame: StoredFrame, patterns: list[re.Pattern[str]]) -> str:
    drive = _drive(frame.name, patterns)
    if not drive:
        raise InputError(
            f"cannot tell which drive the frame {frame.name!r} is from, and frames of one drive are not "
            "independent; keep each drive in its own folder, or give --drive-pattern, such as '^(.+)_\\d+$' "
            "('.+' declares every frame a drive of its own)"
        )
    return drive


def _refuse_shared_drives(
    training: list[DataFile], drives: set[str], patterns: list[re.Pattern[str]], seen: SeenFrames
) -> None:
    for file in training:
        drive = _drive(str(file.name), patterns)
        if drive in drives and (not seen.known or read_image(file.path) in seen):
            raise InputError(
                f"the drive {drive!r} is not held out: its frame {file.path} is training data of this model"
            )


def _fingerprinted(training: list[DataFile], stages: Stages) -> SeenFrames:
    prints = []
    with stages("Fingerprinting the train split") as progress:
        for done, file in enumerate(training, 1):
            prints.append(fingerprint(read_image(file.path)))
            progress(done, len(training))
    return SeenFrames({"trained_on": describe_training_data("", "train", prints)})


def _provenance(recorded: bool, training_frames: int) -> str:
    if recorded:
        return "No frame matches the record of training frames that the model carries."
    return (
        f"The model carries no record of its training frames. No frame matches the {training_frames} in the "
        "folder's train split; that no vehicle trained on them elsewhere is assumed."
    )
