"""Fixed point and sketches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayside.sharing.field import BLOCK, HALF, P, combine, to_signed
from wayside.sharing.fixed_point import NORM_SLACK, decode_mean, encode, norms, scale_for
from wayside.sharing.sketch import Sketcher, SketchShape, to_points

SHAPES = [SketchShape(9_600, 3, 32), SketchShape(2 * BLOCK + 5, 4, 80)]
SIZES = [shape.size for shape in SHAPES]
keys = st.binary(min_size=32, max_size=32)


@given(cohort=st.integers(2, 1000), bound=st.floats(1e-4, 1e4), sign=st.sampled_from([-1, 1]))
def test_a_full_cohort_at_the_largest_accepted_norm_does_not_wrap(cohort, bound, sign):
    largest = np.nextafter(np.float32(NORM_SLACK * bound), np.float32(0))
    scales = [scale_for(bound, cohort)]
    total = combine([encode(np.array([sign * largest], np.float32), [1], scales)], [cohort])
    assert decode_mean(total, [1], scales, cohort)[0] == pytest.approx(sign * largest, rel=1e-5)


def test_rounding_is_stochastic_and_unbiased():
    rounded = to_signed(encode(np.full(200_000, -0.3, np.float32), [200_000], [1.0]))
    assert set(rounded) == {-1, 0}
    assert rounded.mean() == pytest.approx(-0.3, abs=0.01)


def test_each_segment_has_its_own_scale():
    update, scales = np.array([100, -100, 1e-4], np.float32), [1e3, 1e9]
    assert np.allclose(
        decode_mean(encode(update, [2, 1], scales), [2, 1], scales, 1), update, rtol=1e-4, atol=0
    )


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_a_norm_shows_a_value_that_is_not_finite(poison):
    update = np.zeros(1000, np.float32)
    update[777] = poison
    assert np.isfinite(norms(update, [500, 500])).tolist() == [True, False]


@given(key=keys, factor=st.integers(1, P - 1))
def test_a_sketch_is_linear(key, factor):
    first, second = np.random.default_rng(factor).integers(0, P, (2, sum(SIZES)), np.uint32)
    sketcher = Sketcher(key, SHAPES)
    of_the_sum = sketcher.sketch(combine([first, second], [factor, 1]))
    assert np.array_equal(of_the_sum, combine([sketcher.sketch(first), sketcher.sketch(second)], [factor, 1]))


@given(key=keys)
def test_a_sketch_estimates_each_segments_norm(key):
    update = np.random.default_rng(0).normal(0.01, 0.01, sum(SIZES)).astype(np.float32)
    update[SIZES[0] :] *= 10
    sketch = Sketcher(key, SHAPES).sketch(encode(update, SIZES, [1e6, 1e5]))
    assert list(map(np.linalg.norm, to_points(sketch, SHAPES, [1e6, 1e5]))) == pytest.approx(
        norms(update, SIZES), rel=0.3
    )


def test_every_row_draws_each_coordinates_bucket_and_sign_from_the_key():
    values = np.zeros(sum(SIZES), np.uint32)
    values[5] = 1
    rows = np.array(
        [to_signed(Sketcher(bytes([key]) * 32, SHAPES).sketch(values))[:96] for key in range(250)]
    )
    assert (np.abs(rows.reshape(-1, 3, 32)).sum(axis=2) == 1).all()
    assert (np.abs(rows).sum(axis=0) > 0).mean() > 0.95
    assert abs(rows.sum()) < 0.15 * np.abs(rows).sum()


@given(key=keys, gap=st.sampled_from([1, 32, 96, 4096]))
def test_two_halves_of_the_field_cannot_hide_from_the_norm(key, gap):
    """They add up to 1, so they would vanish from any bucket that they are known to share."""
    values = np.zeros(sum(SIZES), np.uint32)
    values[[0, gap]] = HALF + 1
    assert np.linalg.norm(to_points(Sketcher(key, SHAPES).sketch(values), SHAPES, [1, 1])[0]) > HALF / 2
