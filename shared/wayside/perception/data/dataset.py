"""A data folder's split as frames: every image joined with its labels, whatever the layout."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wayside.errors import InputError
from wayside.perception.config import HEADS
from wayside.perception.data.annotation import Annotation
from wayside.perception.data.frame import Progress, StoredFrame, class_index, no_progress
from wayside.perception.data.json_labels import FRAME_LIST, PER_IMAGE, read_json_labels
from wayside.perception.data.layout import BOX_FOLDER, SPLITS, FrameName, list_files
from wayside.perception.data.masks import DrivableFile, LaneFile, drivable_coding
from wayside.perception.data.settings import SETTINGS_FILE, DataSettings, read_settings
from wayside.perception.data.yolo_labels import TASK_FOLDERS, YOLO, class_names, read_yolo_labels

MASK_FILES = "mask files"
_NOT_VEHICLES = ("pedestrian", "rider", "bicycle", "motorcycle", "traffic light", "traffic sign")


@dataclass
class Reading:
    """One split, with all that was found wrong with it. No image has been opened yet."""

    frames: list[StoredFrame] = field(default_factory=list)
    formats: dict[str, str] = field(default_factory=dict)
    """For each labelled task, the kind of file that its labels come from."""
    categories: Counter[str] = field(default_factory=Counter)
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.faults.append(str(error))

    def require_sound(self, classes: Sequence[str] = ()) -> list[StoredFrame]:
        """The frames, unless there is a fault, or boxes of which not one belongs to `classes`."""
        if self.faults:
            more = f" (and {len(self.faults) - 1} more; `wayside data check` lists them)"
            raise InputError(self.faults[0] + (more if len(self.faults) > 1 else ""))
        if classes and self.categories and len(self.left_out(classes)) == len(self.categories):
            found = ", ".join(sorted(self.categories))
            advice = (
                "name the ids in a classes.txt or with --yolo-names"
                if found[0].isdigit()
                else "use --classes"
            )
            raise InputError(
                f"no box belongs to the model's classes ({', '.join(classes)}): found {found}; {advice}"
            )
        return self.frames

    def notes_for(self, classes: Sequence[str]) -> list[str]:
        """The notes, and one for categories that go unlearnt and that might be vehicles by another name."""
        doubtful = [each for each in self.left_out(classes) if class_index(each, _NOT_VEHICLES) is None]
        ignored = (
            f"boxes of these kinds are not among the model's classes and are ignored: {', '.join(doubtful)}"
        )
        return self.notes + ([ignored] if classes and doubtful else [])

    def left_out(self, classes: Sequence[str]) -> list[str]:
        return [category for category in sorted(self.categories) if class_index(category, classes) is None]


class DataFolder:
    """Images in no train or val folder are the train split, unless their label files divide them."""

    def __init__(self, root: Path, settings: DataSettings | None = None) -> None:
        self.root, self.settings = root, settings or read_settings(root)
        self.files = list_files(root, self.settings.ignore)
        images = [file for file in self.files if file.role == "image"]
        unsplit = None if any(file.split == "train" for file in images) else "train"
        self.images = {
            split: [file for file in images if (file.split or unsplit) == split] for split in SPLITS
        }
        self.split_by_labels = all(file.split is None for file in images) and any(
            file.split == "val" for file in self.files
        )
        if self.split_by_labels:
            self.images = {
                split: images if any(file.split == split for file in self.files) else [] for split in SPLITS
            }
        self.stems = {file.name.stem for file in images}
        self.splits = [split for split in SPLITS if self.images[split]]
        if not self.splits:
            raise InputError(f"{root} holds no train or val images; docs/data.md describes the layouts")

    def read(self, split: str, progress: Progress = no_progress) -> Reading:
        if split not in self.splits:
            advice = "; `wayside data convert --val-share 0.1` makes one" if split == "val" else ""
            raise InputError(
                f"{self.root} has no {split} split: no images lie in a folder of that name{advice}"
            )
        return _Joiner(self, split).join(progress)


def read_split(root: Path | str, split: str, classes: Sequence[str] = ()) -> list[StoredFrame]:
    """The frames of `train` or `val`, sorted by path. Raises `InputError` on the first fault."""
    return DataFolder(Path(root)).read(split).require_sound(classes)


@dataclass
class _Source:
    """One list file, or all the per-frame files of one kind."""

    format: str
    per_frame: bool
    tasks: set[str] = field(default_factory=set)
    """Known from the folder's name. Otherwise a source labels every task that it has one label for."""
    annotations: list[Annotation] = field(default_factory=list)


class _Joiner:
    def __init__(self, folder: DataFolder, split: str) -> None:
        self.folder, self.split, self.reading = folder, split, Reading()
        self.files = [file for file in folder.files if file.split in (split, None)]
        self.frames = [StoredFrame(str(file.name), file.path, {}) for file in folder.images[split]]
        self.by_stem: dict[str, list[tuple[FrameName, StoredFrame]]] = defaultdict(list)
        for file, frame in zip(folder.images[split], self.frames, strict=True):
            self.by_stem[file.name.stem].append((file.name, frame))
        self.origins: dict[tuple[Path, str], Path] = {}
        self.orphans: dict[str, Path] = {}
        self.expected: dict[str, Path] = {}
        """For each task that has a file for each frame, one of those files."""

    def join(self, progress: Progress) -> Reading:
        with self.reading.noting_faults():
            self._attach_masks()
        with self.reading.noting_faults():
            for source in self._read_sources(progress):
                self._attach_source(source)
        if self.folder.split_by_labels:
            own = {file.path for file in self.files if file.split == self.split}
            members = {image for (image, _), origin in self.origins.items() if origin in own}
            self.frames = [frame for frame in self.frames if frame.path in members]
        self._account_for_gaps()
        if self.reading.formats.get("lanes") in (PER_IMAGE, FRAME_LIST):
            self.reading.notes.append(
                f"{self.split} lanes are drawn from curves, so only approximate the benchmark's"
            )
        return self.reading

    def _attach_masks(self) -> None:
        for task in ("lanes", "drivable"):
            if files := [file for file in self.files if file.role == task]:
                self.reading.formats[task] = MASK_FILES
                coding = (
                    (self.folder.settings.drivable_coding or drivable_coding(files))
                    if task == "drivable"
                    else None
                )
                self.expected[task] = files[0].path
                for file in files:
                    if frame := self._find(file.name, file.path):
                        mask = DrivableFile(file.path, coding) if coding else LaneFile(file.path)
                        self._attach(frame, task, mask, file.path)

    def _read_sources(self, progress: Progress) -> list[_Source]:
        # Label folders hold only labels. Elsewhere a file is one if it is JSON or has an image's name.
        files = [
            file
            for file in self.files
            if file.role == "json"
            or (file.role == "text" and (file.among_labels or file.name.stem in self.by_stem))
        ]
        texts = any(file.role == "text" for file in files)
        names = class_names(self.folder.files, self.folder.settings.yolo_names) if texts else {}
        sources: dict[object, _Source] = {}
        for done, file in enumerate(files, 1):
            with self.reading.noting_faults():
                if file.role == "text":
                    kind, annotations = YOLO, [read_yolo_labels(file, names)]
                elif found := read_json_labels(file.path, file.name, file.name.stem in self.folder.stems):
                    kind, annotations = found
                elif file.among_labels or file.name.stem in self.by_stem:
                    raise InputError(f"{file.path} is not BDD100K, Scalabel or COCO JSON")
                else:
                    continue
                tasks = {
                    task
                    for name, task in (TASK_FOLDERS | {BOX_FOLDER: "boxes"}).items()
                    if name in file.folders
                }
                per_frame = kind in (YOLO, PER_IMAGE)
                key = (kind, *tasks) if per_frame else file.path
                sources.setdefault(key, _Source(kind, per_frame, tasks)).annotations += annotations
            progress(done, len(files))
        return list(sources.values())

    def _attach_source(self, source: _Source) -> None:
        tasks = source.tasks or set().union(*(each.tasks for each in source.annotations)) or {"boxes"}
        tasks = {task for task in tasks if self.reading.formats.get(task) != MASK_FILES}
        traces_lanes = any(each.traces_lanes for each in source.annotations)
        for annotation in source.annotations:
            if frame := self._find(annotation.name, annotation.path):
                if traces_lanes:
                    frame.lane_edges = annotation.lane_edges
                frame.attributes = {**annotation.attributes, **frame.attributes}
                for task in sorted(tasks):
                    self._attach(frame, task, getattr(annotation, task), annotation.path)
                    self.reading.formats.setdefault(task, source.format)
                    if source.per_frame:
                        self.expected.setdefault(task, annotation.path)
                if "boxes" in tasks:
                    self.reading.categories.update(annotation.categories)

    def _find(self, name: FrameName, origin: Path) -> StoredFrame | None:
        candidates = self.by_stem.get(name.stem, [])
        if len(candidates) > 1:
            alike = [each for each in candidates if each[0].folders[-1:] == name.folders[-1:]]
            candidates = [each for each in alike if each[0] == name] or alike or candidates
        if len(candidates) == 1:
            return candidates[0][1]
        if candidates:
            first, second = (frame.path for _, frame in candidates[:2])
            self.reading.faults.append(f"{origin} labels {name}, which could be {first} or {second}")
        elif name.stem not in self.folder.stems:
            self.orphans.setdefault(str(name), origin)
        return None

    def _attach(self, frame: StoredFrame, task: str, labels: Callable[..., Any], origin: Path) -> None:
        if earlier := self.origins.get((frame.path, task)):
            self.reading.faults.append(
                f"{frame.path} has {task} labels in both {earlier} and {origin}; "
                f"remove one, or list it under `ignore` in {SETTINGS_FILE}"
            )
        self.origins[frame.path, task] = origin
        setattr(frame, task, labels)

    def _account_for_gaps(self) -> None:
        """Many files missing is a choice, and is noted. A few missing is an accident, and is a fault."""
        reading = self.reading

        def report(gaps: list[str], summary: str) -> None:
            if 0 < len(gaps) <= max(2, len(self.frames) // 100) and not self.folder.settings.partial_labels:
                advice = f"; if that is meant, set partial_labels = true in {SETTINGS_FILE}"
                reading.faults += [gap + advice for gap in gaps]
            elif gaps:
                reading.notes.append(f"{len(gaps)} {self.split} {summary}")

        orphans = [
            f"the image {name}, which {origin} labels, is missing" for name, origin in self.orphans.items()
        ]
        report(orphans, "labels have no image and are left out")
        broken = "\n".join(reading.faults)
        for task in (task for task in HEADS if task in self.expected):
            example = self.expected[task]
            bare = [
                (frame, example.with_stem(frame.path.stem))
                for frame in self.frames
                if task not in frame.tasks
            ]
            gaps = [
                f"{file} is missing: {frame.path} has no {task} labels"
                for frame, file in bare
                if str(file) not in broken
            ]
            report(gaps, f"frames have no {task} labels and do not count for that task")
        reading.frames = [frame for frame in self.frames if frame.tasks]
        if not reading.frames and not reading.faults:
            reading.faults.append(f"no labels were found for the {self.split} images in {self.folder.root}")
        elif unlabelled := len(self.frames) - len(reading.frames):
            reading.notes.append(f"{unlabelled} {self.split} images have no labels and are left out")
