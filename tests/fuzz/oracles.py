"""What must hold of whatever a reader accepts."""

from contextlib import suppress

import numpy as np

from wayside.errors import InputError
from wayside.perception.config import Size
from wayside.safety.trees.analysis import analyse
from wayside.safety.trees.files import read_tree


def check_annotation(annotation):
    size = Size(64, 36)
    with suppress(InputError):
        assert annotation.drivable(size).shape == annotation.lanes(size).shape == (36, 64)
        assert np.isfinite(annotation.boxes(Size(1280, 720)).corners).all()


def check_tree(path):
    with suppress(InputError):
        tree = read_tree([path])
        assert 0 <= analyse(tree, tree.tops[0], probability_only=True, max_nodes=5000)["probability"] <= 1
