"""YOLO text: one box or polygon a line, in shares of the picture's size."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from wayside.errors import InputError
from wayside.perception.data.annotation import RELATIVE, Annotation, blame, category_name, task_of
from wayside.perception.data.layout import DataFile
from wayside.perception.data.settings import read_text
from wayside.perception.data.shapes import Curve

YOLO = "YOLO text"
TASK_FOLDERS = {"detection-object": "boxes", "seg-drivable-10": "drivable", "seg-lane-11": "lanes"}
_A_YOLOM_NAMES = "person,rider,car,bus,truck,bike,motor,traffic light,traffic sign,train,drivable,lane"
_LEEWAY = 0.1


def class_names(files: Sequence[DataFile], given: Sequence[str] | None) -> dict[int, str]:
    """From the settings, else from the folder's own list, else by A-YOLOM's folders."""
    if given:
        with blame("the YOLO names"):
            return _numbered(given)
    lists = {file.path: _read_names(file.path) for file in files if file.role == "names"}
    if lists:
        (first, names), *others = lists.items()
        for other, other_names in others:
            if other_names != names:
                raise InputError(f"{first} and {other} name the classes differently")
        return names
    return (
        _numbered(_A_YOLOM_NAMES.split(","))
        if any(TASK_FOLDERS.keys() & file.folders for file in files)
        else {}
    )


def _numbered(names: Sequence[object]) -> dict[int, str]:
    return {index: category_name(name if str(name).strip() else index) for index, name in enumerate(names)}


def _read_names(path: Path) -> dict[int, str]:
    if path.suffix.lower() not in (".yaml", ".yml"):
        with blame(path):
            return _numbered(read_text(path).rstrip().splitlines())
    try:
        with blame(path):  # PyYAML lets a bad date or number through as Python's own error.
            document = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    with blame(path):
        names = document["names"]
        return (
            _numbered(names)
            if isinstance(names, list)
            else {int(k): category_name(v) for k, v in names.items()}
        )


def read_yolo_labels(file: DataFile, names: Mapping[int, str]) -> Annotation:
    """Without `names`, each class is called by its id."""
    annotation, seen = Annotation(file.path, file.name, size=RELATIVE), set()
    for number, line in enumerate(read_text(file.path).splitlines(), 1):
        with blame(f"{file.path}, line {number}"):
            row = tuple(float(field) for field in line.split())
            if row and row not in seen:
                seen.add(row)
                _add_row(annotation, row, names)
    return annotation


def _add_row(annotation: Annotation, row: tuple[float, ...], names: Mapping[int, str]) -> None:
    index, *values = row
    if not index.is_integer() or index < 0 or (names and int(index) not in names):
        raise ValueError(f"{index:g} is not the id of a named class")
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            f"a line is a class and then 4 numbers, or 3 or more x y pairs, not {len(values)} numbers"
        )
    if not all(-_LEEWAY <= value <= 1 + _LEEWAY for value in values):
        raise ValueError("coordinates are shares of the picture's size, from 0 to 1, not pixels")
    category = names.get(int(index), str(int(index)))
    if len(values) > 4:
        annotation.add_outline(category, [Curve.of(list(zip(values[::2], values[1::2], strict=True)))])
    elif task_of(category) == "boxes":
        x, y, width, height = values
        annotation.add_box(category, [x - width / 2, y - height / 2, x + width / 2, y + height / 2])
