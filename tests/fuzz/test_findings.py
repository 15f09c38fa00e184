"""Inputs that fuzzing found to escape as tracebacks or overflows, cut down to what matters."""

import importlib
import json

import pytest

from tests.fuzz.targets import NAMES
from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.perception.data.json_labels import read_json_labels
from wayside.perception.data.layout import DataFile, FrameName
from wayside.perception.data.settings import SETTINGS_FILE, read_settings
from wayside.perception.data.yolo_labels import class_names
from wayside.safety.trees.files import read_tree

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DEEP = "[" * 1200 + "]" * 1200
NAME = FrameName((), "a")


def header(config='{"format": 1, "config": {}}', **changes):
    tensor = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | changes
    return json.dumps({"__metadata__": {"wayside": config}, "w": tensor}).encode()


BAD_HEADERS = {
    "not JSON": b"{",
    "not UTF-8": b'{"\xff": 1}',
    "a number": b"1",
    "deep": DEEP.encode(),
    "deep config": header(DEEP),
    "no offsets": header().replace(b"data_offsets", b"other"),
    "unknown type": header(dtype="F8_E4M3", shape=[4]),
    "wrong shape": header(shape=[3]),
    "text for offsets": header(data_offsets=["0", "4"]),
}


@pytest.mark.parametrize("damage", BAD_HEADERS)
def test_a_damaged_checkpoint(tmp_path, damage):
    content = len(BAD_HEADERS[damage]).to_bytes(8, "little") + BAD_HEADERS[damage] + bytes(4)
    with pytest.raises(InputError, match="the model is not a"):
        Checkpoint.from_bytes(memoryview(content))
    (path := tmp_path / "m.safetensors").write_bytes(content)
    with pytest.raises(InputError, match=path.name):
        Checkpoint.load(path)


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (
            {"labels": [{"category": "car", "box2d": {"x1": 1, "y1": 2, "x2": 3, "y2": 1e39}}]},
            "finite corners",
        ),
        ({"labels": [{"category": "road", "poly2d": [[1, 2, "L"], [1e39, 2, "L"]]}]}, "finite numbers"),
        ({"size": {"width": 3, "height": 10**400}}, "larger than any image"),
    ],
)
def test_a_label_with_a_huge_number(tmp_path, frame, cause):
    (path := tmp_path / "a.json").write_text(json.dumps([{"name": "a.jpg"} | frame]))
    with pytest.raises(InputError, match=cause):
        read_json_labels(path, NAME)


@pytest.mark.parametrize("text", [f"names: {DEEP}", "date: 2001-13-45"], ids=["deep", "bad date"])
def test_a_list_of_names_that_yaml_chokes_on(tmp_path, text):
    (path := tmp_path / "data.yaml").write_text(text)
    with pytest.raises(InputError, match=path.name):
        class_names([DataFile(path, (), "names", None, NAME)], None)


def test_deeply_nested_data_settings(tmp_path):
    (tmp_path / SETTINGS_FILE).write_text(f"ignore = {DEEP}")
    with pytest.raises(InputError, match="not valid TOML"):
        read_settings(tmp_path)


def test_a_fault_tree_that_includes_an_overlong_name(tmp_path):
    include = f'<include xmlns="http://www.w3.org/2001/XInclude" href="{"n" * 300}"'
    (path := tmp_path / "t.xml").write_text(
        f'<opsa-mef>{include} xpointer="xpointer(/opsa-mef/*)"/></opsa-mef>'
    )
    with pytest.raises(InputError, match="there is no fault-tree file"):
        read_tree([path])


@pytest.mark.parametrize("name", NAMES)
def test_each_harness_still_fits_its_parser(tmp_path, name):
    """CI does not fuzz, so nothing else would notice."""
    target = importlib.import_module(f"tests.fuzz.targets.{name}")
    assert target.SEEDS
    for seed in target.SEEDS:
        target.check(seed, tmp_path)
