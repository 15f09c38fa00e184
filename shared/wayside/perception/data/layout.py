"""What each file in a data folder is, judged by its name and the folders that it lies in."""

import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from wayside.errors import InputError
from wayside.perception.data.images import IMAGE_SUFFIXES

MAX_FILES = 2_000_000
SPLITS = ("train", "val")
NAME_LISTS = ("classes.txt", "obj.names", "data.yaml", "data.yml", "dataset.yaml")
BOX_FOLDER, DRIVABLE_FOLDER, LANE_FOLDER = "det_annotations", "da_seg_annotations", "ll_seg_annotations"

_SPLIT = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:20\d\d)?")
_MASK_FOLDERS = {
    "drivable": {DRIVABLE_FOLDER, "bdd_seg_gt", "drivable_area_annotations", "drivable_maps", "drivable"},
    "lanes": {LANE_FOLDER, "bdd_lane_gt", "lane_line_annotations", "lane", "lanes"},
}
# BDD100K's second set of images and its coloured previews of masks, and macOS's litter in archives.
_SKIPPED_FOLDERS = {"10k", "colormaps", "color_labels", "__macosx"}
_LABEL_FOLDERS = {BOX_FOLDER, "labels", "annotations"}
_PLAIN_FOLDERS = {"images", "100k", "mask", "masks"}.union(_LABEL_FOLDERS, *_MASK_FOLDERS.values())
_MASK_SUFFIX = "_drivable_id"


@dataclass(frozen=True, slots=True)
class FrameName:
    folders: tuple[str, ...]
    """Only those that tell frames apart, such as a clip's: not `images` or `train`."""
    stem: str

    @classmethod
    def parse(cls, text: str) -> "FrameName":
        # macOS writes an accent as two characters, everything else as one.
        *folders, name = re.split(r"[/\\]", unicodedata.normalize("NFC", text))
        stem, dot, suffix = name.rpartition(".")
        if dot + suffix.lower() not in IMAGE_SUFFIXES:
            stem = name
        own = [
            each for each in folders if each.lower() not in _PLAIN_FOLDERS and not _split_in([each.lower()])
        ]
        return cls(tuple(own), stem.removesuffix(_MASK_SUFFIX))

    def __str__(self) -> str:
        return "/".join([*self.folders, self.stem])


@dataclass(slots=True)
class DataFile:
    path: Path
    folders: tuple[str, ...]
    """In lower case, from the data folder down."""
    role: str
    """image, drivable, lanes, json, text or names."""
    split: str | None
    """From a folder's name, or from a list file's own, such as det_val.json."""
    name: FrameName

    @property
    def among_labels(self) -> bool:
        return not _LABEL_FOLDERS.isdisjoint(self.folders)


def list_files(root: Path, ignore: Sequence[str] = ()) -> list[DataFile]:
    if not root.is_dir():
        raise InputError(f"there is no data folder at {root}")
    files = []
    for count, (folder, parts, name) in enumerate(_walk(root, {root / each for each in ignore})):
        if count >= MAX_FILES:
            raise InputError(f"{root} holds more than the {MAX_FILES:,} files that a data folder may have")
        path, folders = folder / name, tuple(part.lower() for part in parts)
        if role := _role(path, folders):
            # A picture keeps its suffix here, so that only one suffix is ever taken off.
            text = "/".join([*parts, path.stem if role in ("json", "text") else name])
            files.append(DataFile(path, folders, role, _split_in(folders), FrameName.parse(text)))
    stems = {file.name.stem for file in files if file.role == "image"}
    for file in files:
        if file.role == "json" and file.split is None and file.name.stem not in stems:
            file.split = _split_in(re.split(r"[\W_]", file.name.stem.lower()))
    if any(file.role == "image" and "images" in file.folders for file in files):
        return [file for file in files if file.role != "image" or "images" in file.folders]
    return files


def _walk(root: Path, ignored: set[Path]) -> Iterator[tuple[Path, tuple[str, ...], str]]:
    for top, folders, names in os.walk(root, followlinks=True):
        folder = Path(top)
        if (
            folder.is_symlink()
            and folder != root
            and folder.parent.resolve().is_relative_to(folder.resolve())
        ):
            folders.clear()  # A link back up the tree would never end.
            continue
        wanted = [
            each for each in folders if not each.startswith(".") and each.lower() not in _SKIPPED_FOLDERS
        ]
        folders[:] = sorted(each for each in wanted if folder / each not in ignored)
        parts = folder.relative_to(root).parts
        for name in sorted(names):
            if not name.startswith(".") and not (ignored and folder / name in ignored):
                yield folder, parts, name


def _role(path: Path, folders: tuple[str, ...]) -> str | None:
    suffix = path.suffix.lower()
    if path.name.lower() in NAME_LISTS:
        return "names"
    if suffix not in IMAGE_SUFFIXES:
        return {".json": "json", ".txt": "text"}.get(suffix)
    masks = [task for task, names in _MASK_FOLDERS.items() if not names.isdisjoint(folders)]
    return masks[0] if masks and "images" not in folders else "image"


def _split_in(words: Sequence[str]) -> str | None:
    return next((match[1] for word in words if (match := _SPLIT.fullmatch(word))), None)
