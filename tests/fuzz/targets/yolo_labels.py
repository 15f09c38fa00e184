"""YOLO's label lines, its two lists of class names, and `dataset.toml`."""

from contextlib import suppress

from tests.fuzz.oracles import check_annotation
from wayside.errors import InputError
from wayside.perception.data.layout import DataFile, FrameName
from wayside.perception.data.settings import SETTINGS_FILE, read_settings
from wayside.perception.data.yolo_labels import class_names, read_yolo_labels

SEEDS = [
    b"0 0.5 0.5 0.2 0.2\n1 0.1 0.1 0.9 0.1 0.5 0.9\n2 0.1 0.1 0.2 0.1 0.5 0.9\n",
    b'names: ["car", "road"]\nnc: 2\n',
    b'base: &b {0: "car", 1: !!str lane}\nnames:\n  <<: *b\n  2: !!int "7"\n',
    b'format = 1\nyolo_names = ["car"]\npartial_labels = true\nignore = ["a"]\ndrivable_coding = "bright"\n',
]
REAL_SEEDS = ["bdd100k-formats/yolo/labels/val/b1c8*.txt"]


def check(content, folder):
    def written(name, role):
        (folder / name).write_bytes(content)
        return DataFile(folder / name, (), role, None, FrameName((), "a"))

    with suppress(InputError):
        check_annotation(read_yolo_labels(written("a.txt", "text"), {0: "car", 1: "road", 2: "lane"}))
    for name in ("classes.txt", "data.yaml"):
        with suppress(InputError):
            class_names([written(name, "names")], None)
    with suppress(InputError):
        read_settings(written(SETTINGS_FILE, "settings").path.parent)
