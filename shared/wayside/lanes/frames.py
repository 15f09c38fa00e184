"""Pictures with their lane curves: from TuSimple, from BDD100K's polylines, or generated."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from wayside.errors import InputError
from wayside.lanes import tusimple
from wayside.lanes.curves import rescaled
from wayside.lanes.markings import lane_lines
from wayside.lanes.tusimple import Record, read_records
from wayside.perception.data.dataset import DataFolder
from wayside.perception.data.frame import Frame, Progress, Sample, StoredFrame, no_progress
from wayside.perception.data.images import read_image, size_of
from wayside.perception.data.shapes import Points
from wayside.perception.scenes import CONDITIONS, GeneratedFrame, generated_frames

_TUSIMPLE_FILES = {"train": "label_data", "val": "test_label"}


@dataclass(frozen=True, kw_only=True)
class LaneSample(Sample):
    curves: list[Points]
    """In no particular order."""
    rows: Points = field(default_factory=tusimple.ROWS.copy)
    """Where it is scored, once the picture is stretched to TuSimple's 1280x720."""

    def record(self, curves: Sequence[Points]) -> Record:
        stretched = [rescaled(curve, size_of(self.image), tusimple.SIZE) for curve in curves]
        return Record.of("", stretched, self.rows, tusimple.SIZE.width)


@dataclass
class LaneFrame(Frame):
    name: str
    attributes: Mapping[str, str]
    source: Callable[[], LaneSample]

    @property
    def tasks(self) -> tuple[str, ...]:
        return ("lanes",)

    def load(self) -> LaneSample:
        return self.source()


class LaneFolder:
    """TuSimple's layout if it has TuSimple's label files, else any that `DataFolder` reads."""

    def __init__(self, root: Path) -> None:
        self.root = root
        listed = sorted(path for path in root.glob("*") if path.suffix.lower() == ".json")
        self._labels = {
            split: paths
            for split, start in _TUSIMPLE_FILES.items()
            if (paths := [path for path in listed if path.name.lower().startswith(start)])
        }
        self._folder = None if self._labels else DataFolder(root)
        self.splits = self._folder.splits if self._folder else list(self._labels)

    def read(self, split: str, progress: Progress = no_progress) -> list[LaneFrame]:
        if self._folder:
            stored = [each for each in self._folder.read(split, progress).require_sound() if each.lane_edges]
            if not stored:
                raise InputError(
                    f"the {split} labels in {self.root} have no lane polylines; masks do not tell lanes apart"
                )
            return [LaneFrame(each.name, each.attributes, partial(_traced, each)) for each in stored]
        if split not in self._labels:
            raise InputError(f"{self.root} has no {split} labels: no {_TUSIMPLE_FILES[split]}*.json is in it")
        return [
            LaneFrame(record.raw_file, {}, partial(_listed, image_of(record, path), record))
            for path in self._labels[split]
            for record in read_records(path)
        ]


def image_of(record: Record, listing: Path) -> Path:
    path = listing.parent / record.raw_file
    if not path.is_file():
        raise InputError(f"{listing} lists {record.raw_file}, but there is no image at {path}")
    return path


def _listed(path: Path, record: Record) -> LaneSample:
    assert record.rows is not None
    image, curves = read_image(path), record.curves()
    size = size_of(image)
    if any((curve[:, 1] > size.height).any() for curve in curves):
        raise InputError(f"the lanes of {path} reach below its {size} image: were the pictures shrunk?")
    rows = (record.rows + 0.5) * tusimple.SIZE.height / size.height - 0.5
    return LaneSample(image, curves=curves, rows=rows)


def _traced(frame: StoredFrame) -> LaneSample:
    assert frame.lane_edges
    image = read_image(frame.path)
    return LaneSample(image, curves=lane_lines(frame.lane_edges(size_of(image)), size_of(image)))


def _generated(frame: GeneratedFrame) -> LaneSample:
    scene = frame.load()
    return LaneSample(scene.image, curves=[curve[::-1] for curve in scene.lane_curves])


def generated_lane_frames(
    split: str, count: int, seed: int = 0, part: int = 0, conditions: Sequence[str] = CONDITIONS
) -> list[LaneFrame]:
    scenes = generated_frames(split, count, seed, part, conditions)
    return [LaneFrame(scene.name, scene.attributes, partial(_generated, scene)) for scene in scenes]
