import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.cluster import MeanShift

from benchmarks.lanes_drawn import noisy_maps
from wayside.lanes import tusimple
from wayside.lanes.config import DEFAULT_SIZE
from wayside.lanes.curves import x_at
from wayside.lanes.edges import Gradients, neighbourhood_and
from wayside.lanes.fitting import _STIFFNESS, _smooth
from wayside.lanes.instances import find_lanes, lanes_in_mask
from wayside.lanes.mean_shift import mean_shift
from wayside.lanes.score import score
from wayside.lanes.training import line_targets
from wayside.lanes.tusimple import Record, read_records

ROWS = np.arange(80.0, 190)
LINES = [np.column_stack([160 + slope * (ROWS - 70) + 200 / (ROWS - 60), ROWS]) for slope in (-1.2, 0, 1.2)]


@pytest.mark.filterwarnings("ignore:Binning data failed")
@settings(max_examples=15)
@given(st.integers(0, 2**32), st.integers(1, 200), st.integers(1, 3), st.floats(0.05, 1.0))
def test_mean_shift_gives_scikit_learns_labels(seed, count, dimensions, spread):
    random = np.random.default_rng(seed)
    points = random.uniform(-4, 4, (4, dimensions))[random.integers(4, size=count)]
    points += random.normal(0, spread, points.shape)
    peer = MeanShift(bandwidth=1.5, bin_seeding=True)
    assert mean_shift(points, 1.5).tolist() == peer.fit_predict(points).tolist()


def test_the_smoother_solves_its_least_squares_problem():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=40), random.random(40) * (random.random(40) < 0.6)
    bends = np.diff(np.eye(40), 2, axis=0) * (1 + _STIFFNESS * np.arange(38))[:, None] ** 2
    expected = np.linalg.solve(np.diag(weights) + bends.T @ bends, weights * values)
    np.testing.assert_allclose(_smooth(weights * values, weights, 0), expected, atol=1e-5)


def test_the_and_keeps_slanting_and_upright_lines_but_no_bar_or_blob():
    grey = line_targets(LINES[:1], DEFAULT_SIZE)[1] / np.float32(255)
    grey[100:180, 200:203] = grey[20:23, 50:150] = grey[20:60, 250:290] = 1
    kept = neighbourhood_and(Gradients.of(grey), k=2)
    assert kept[ROWS.astype(int), LINES[0][:, 0].round().astype(int)].all() and kept[100:180, 200:203].all()
    assert not kept[20:23, 55:145].any() and not kept[25:55, 250:290].any()


def assert_found(curves):
    assert len(curves) == len(LINES)
    for curve, line in zip(curves, LINES, strict=True):
        np.testing.assert_allclose(x_at(curve, ROWS[2:-2]), line[2:-2, 0], atol=2.5)


@pytest.mark.parametrize("seed", range(4))
def test_curves_bridge_gaps_and_ignore_clutter_with_or_without_colours(seed):
    logits, colours = noisy_maps(LINES, DEFAULT_SIZE, np.random.default_rng(seed))
    assert_found(find_lanes(logits, colours, DEFAULT_SIZE))
    assert_found(lanes_in_mask(logits, DEFAULT_SIZE))


def test_colours_part_lanes_that_run_into_each_other():
    fork = [np.array([[160.0, 60], [160, 190]]), np.array([[160.0, 60], [185, 125], [290, 190]])]
    numbers, cover = line_targets(fork, DEFAULT_SIZE)
    logits, colours = cover / np.float32(32) - 4, 3 * np.eye(3, dtype=np.float32)[numbers]
    left, right = find_lanes(logits, colours, DEFAULT_SIZE)
    assert x_at(left, 100) == pytest.approx(160, abs=1) and x_at(right, 100) == pytest.approx(175, abs=2)


def test_colours_keep_close_lanes_apart():
    close = [LINES[0], LINES[0] + (8, 0)]
    assert len(find_lanes(*noisy_maps(close, DEFAULT_SIZE, np.random.default_rng(0)), DEFAULT_SIZE)) == 2


def test_lanes_of_one_colour_still_come_apart():
    logits, colours = noisy_maps(LINES, DEFAULT_SIZE, np.random.default_rng(0))
    assert_found(find_lanes(logits, 0 * colours, DEFAULT_SIZE))


@given(st.integers(0, 2**32), st.integers(1, 60), st.integers(1, 90), st.floats(-9, 9), st.booleans())
def test_any_map_gives_a_few_finite_curves(seed, height, width, level, coloured):
    maps = np.random.default_rng(seed).normal(level, 3, (height, width, 4)).astype(np.float32)
    curves = find_lanes(maps[..., 0], maps[..., 1:] if coloured else None, DEFAULT_SIZE)
    assert len(curves) <= 8
    assert all(np.isfinite(curve).all() and (np.diff(curve[:, 1]) > 0).all() for curve in curves)


def test_tusimple_labels_come_back_from_noisy_maps(real_data):
    truths, found = read_records(real_data / "tusimple/labels/test_label.json")[::10], []
    for seed, truth in enumerate(truths):
        maps = noisy_maps(truth.curves(), tusimple.SIZE, np.random.default_rng(seed))
        found.append(Record.of(truth.raw_file, find_lanes(*maps, tusimple.SIZE), truth.rows, 1280))
    assert score(found, truths).accuracy >= 0.99
    assert np.mean([len(a.lanes) == len(b.lanes) for a, b in zip(found, truths, strict=True)]) >= 0.98
