"""The segments that are found for a model whose task names none."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayside.protocol.layout import MAX_SEGMENTS, plan_segments
from wayside.sharing.sketch import MIN_SEGMENT


def segments_of(sizes):
    return plan_segments({name: np.zeros(size, np.float32) for name, size in sizes.items()}, {})


@pytest.mark.parametrize(
    ("sizes", "names"),
    [
        (
            {"a.x.weight": 10_000, "a.y.weight": 10_000, "b.weight": 20_000, "c.weight": 10_000},
            ["a", "b", "c"],
        ),
        (
            {"stem.weight": 90, "body.weight": 20_000, "neck.weight": 9_000, "head.weight": 900},
            ["stem..body", "neck..head"],
        ),
        ({f"net.layers.{n}.weight": 10_000 for n in range(3)}, [f"net.layers.{n}" for n in range(3)]),
        ({"weight": 50_000, "bias": 10}, ["trunk"]),
        ({"a.weight": 10_000, "b.weight": 10_000, "b.running_var": 10_000}, ["a", "b", "statistics"]),
        ({"norm.running_var": 10_000}, ["statistics"]),
    ],
)
def test_segments_follow_the_modules(sizes, names):
    assert [segment.name for segment in segments_of(sizes)] == names


def test_a_deep_model_uses_all_the_segments_and_no_more():
    sizes = {f"{n}.weight": 10_000 for n in range(100)} | {"0.running_mean": 10_000}
    assert len(segments_of(sizes)) == MAX_SEGMENTS


NAMES = st.lists(st.sampled_from(["a", "b", "trunk", "statistics", "running_var"]), min_size=1, max_size=4)


@given(st.dictionaries(NAMES.map(".".join), st.integers(0, 30_000), max_size=60))
def test_every_tensor_is_in_one_segment_that_a_sketch_can_hide(sizes):
    segments = segments_of(sizes := sizes | {"last": MIN_SEGMENT})
    assert sorted(name for segment in segments for name in segment.tensors) == sorted(sizes)
    assert len(segments) <= MAX_SEGMENTS
    assert min(segment.size for segment in segments) >= MIN_SEGMENT
