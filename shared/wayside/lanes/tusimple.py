"""TuSimple's label and prediction files: one JSON object a line."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.lanes.curves import x_at
from wayside.perception.config import Size
from wayside.perception.data.annotation import blame
from wayside.perception.data.settings import read_text
from wayside.perception.data.shapes import Points

SIZE = Size(1280, 720)
ROWS = np.arange(160.0, 720, 10)
ABSENT = -2
MAX_BYTES, MAX_LANES = 256 << 20, 64
_FURTHEST = 1e6
_NOT_SPACE = re.compile(r"\S")


@dataclass(frozen=True)
class Record:
    raw_file: str
    lanes: Points
    """(lanes, rows): each lane's x in each row, negative where it is absent."""
    rows: Points | None = None
    """A prediction may leave them out: they are the truth's."""
    milliseconds: float = 0.0

    @classmethod
    def of(
        cls, raw_file: str, curves: Sequence[Points], rows: Points, width: int, milliseconds: float = 0.0
    ) -> "Record":
        """A curve that meets none of the rows inside the picture is left out."""
        places = np.array([x_at(curve, rows) for curve in curves]).reshape(len(curves), len(rows)).round()
        present = (places >= 0) & (places < width)
        return cls(raw_file, np.where(present, places, ABSENT)[present.any(1)], rows, milliseconds)

    def curves(self) -> list[Points]:
        """Without the lanes that are absent from end to end, of which the train labels have hundreds."""
        assert self.rows is not None
        order = np.argsort(self.rows)
        curves = [np.column_stack([lane, self.rows])[order] for lane in self.lanes]
        return [curve[curve[:, 0] >= 0] for curve in curves if (curve[:, 0] >= 0).any()]


def read_records(path: Path, need_rows: bool = True) -> list[Record]:
    """`need_rows` is for labels and task lists, which must have `h_samples`."""
    if not path.is_file():
        raise InputError(f"there is no TuSimple file at {path}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the {MAX_BYTES >> 20} MiB that a TuSimple file may be")
    records: dict[str, Record] = {}
    for line, entry in _entries(path):
        with blame(f"{path}, line {line}"):
            record = _record(entry, need_rows)
        if records.setdefault(record.raw_file, record) is not record:
            raise InputError(f"{path}, line {line}: {record.raw_file} is listed twice")
    if not records:
        raise InputError(f"{path} lists no frames")
    return list(records.values())


def _entries(path: Path) -> Iterator[tuple[int, Any]]:
    """Each object with its first line. An editor may have indented them, or made them an array."""
    text, decoder = read_text(path), json.JSONDecoder()
    start, end, line = 0, 0, 1
    while following := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}") from error
        yield from ((line, entry) for entry in (value if isinstance(value, list) else [value]))


def _record(entry: Any, need_rows: bool) -> Record:
    if not isinstance(entry, dict) or not isinstance(entry["raw_file"], str):
        raise ValueError("it must be an object whose raw_file is text")
    lanes = [_numbers(lane, "a lane") for lane in entry["lanes"]]
    rows = _numbers(entry["h_samples"], "h_samples") if need_rows else None
    lengths = {len(each) for each in ([*lanes, rows] if rows is not None else lanes)}
    if len(lengths) > 1 or 0 in lengths:
        raise ValueError(f"every lane needs one x for each of h_samples, but lengths are {sorted(lengths)}")
    if len(lanes) > MAX_LANES:
        raise ValueError(f"it has more than the {MAX_LANES} lanes that a frame may have")
    milliseconds = entry.get("run_time")
    # TuSimple's task template has an empty list here.
    times = _numbers(milliseconds if isinstance(milliseconds, list) else [milliseconds or 0], "run_time")
    table = np.reshape(lanes, (len(lanes), max(lengths, default=0)))
    return Record(entry["raw_file"].replace("\\", "/"), table, rows, float(times.mean()) if len(times) else 0)


def _numbers(values: Any, name: str) -> Points:
    if not isinstance(values, list) or not {int, float}.issuperset(map(type, values)):
        raise ValueError(f"{name} must hold only numbers")
    numbers = np.array(values, float)
    if not (np.abs(numbers) < _FURTHEST).all():
        raise ValueError(f"{name} holds a number that is not finite, or is over a million")
    return numbers


def write_records(path: Path, records: Iterable[Record]) -> None:
    def line(record: Record) -> str:
        rows = {} if record.rows is None else {"h_samples": record.rows.round().astype(int).tolist()}
        lanes, time = record.lanes.astype(int).tolist(), round(record.milliseconds, 1)
        return json.dumps({"raw_file": record.raw_file, "lanes": lanes, **rows, "run_time": time}) + "\n"

    write_atomically(path, "".join(map(line, records)).encode())
