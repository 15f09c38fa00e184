import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from wayside.errors import InputError
from wayside.safety import bounds, text
from wayside.safety.fusion import Mission, fuse


def test_kl_inverse_and_its_slopes_match_the_worked_values():
    assert bounds.kl_inverse(0.1, 0.05) == pytest.approx(0.2200786, abs=1e-7)
    assert bounds.kl_inverse_slopes(0.1, 0.05) == pytest.approx((1.332252, 1.429430), abs=1e-6)
    assert bounds.kl_inverse(0, 0.3) == pytest.approx(1 - math.exp(-0.3))
    assert bounds.kl_inverse(1, 0.3) == 1


@given(st.floats(0, 1), st.floats(0, 50))
def test_kl_inverse_never_errs_downwards(q, budget):
    p = bounds.kl_inverse(q, budget)
    assert q <= p <= 1
    assert p == 1 or bounds.binary_kl(q, p) >= budget


def test_the_published_mnist_certificate_follows_from_its_published_inputs():
    budget = bounds.complexity(0.1039 * 60_000, 60_000, 0.025)
    assert bounds.kl_inverse(0.0535, budget) == pytest.approx(0.2165, abs=1e-4)


def test_clopper_pearson_matches_the_worked_values():
    assert bounds.clopper_pearson(92, 10_000, 0.035) == pytest.approx(0.0111, abs=5e-5)
    assert bounds.clopper_pearson(1413, 10_000, 0.035) == pytest.approx(0.1478, abs=5e-5)
    assert bounds.examples_needed(lambda n: bounds.clopper_pearson(0, n, 0.05) <= 4e-5) == 74_892
    assert bounds.examples_needed(lambda n: bounds.clopper_pearson(0.1 * n, n, 0.05) <= 0.05) is None


@pytest.mark.parametrize("rows", [60, 600])
def test_a_test_bound_fails_with_at_most_its_delta_at_every_true_rate(rows):
    counts = np.arange(61)
    limits = np.array([bounds.holdout_bound(count / 60, 60, rows, 0.05)[0] for count in counts])
    failures = [stats.binom.pmf(counts[limits < rate], 60, rate).sum() for rate in np.linspace(0, 1, 201)]
    assert 0.005 < max(failures) <= 0.05


def test_the_vc_bound_is_vacuous_with_more_weights_than_examples():
    assert bounds.vc_bound(0.0, 1000, 999, 0.05) == 1
    assert bounds.vc_bound(0.01, 10, 100_000, 0.05) == pytest.approx(0.0437, abs=1e-4)


def test_too_few_examples_and_impossible_deltas_are_refused():
    with pytest.raises(InputError, match="at least 8"):
        bounds.complexity(1, 7, 0.05)
    for deltas in [(0, 0.01), (0.6, 0.4), (math.nan, 0.01)]:
        with pytest.raises(InputError, match="delta"):
            bounds.check_deltas(*deltas)


def test_fusion_prices_errors_made_while_the_bound_holds():
    result = fuse(1e-4, 0.965, 1e-6, Mission(hours=2, demands=30, errors_to_fail=3), requirement=2e-4)
    hardware = 1 - math.exp(-2e-6)
    assert result["component_failure"] == pytest.approx(hardware + (1 - hardware) * 1e-3)
    assert result["accepted"]
    assert result["accepted_and_fails"] == pytest.approx(hardware + (1 - hardware) * (0.035 + 0.965 * 2e-3))
    assert fuse(0.1, 0.965, 0, Mission(1, 1000))["component_failure"] == 1


def test_printed_figures_are_rounded_to_the_safe_side():
    assert [text.upwards(bound) for bound in (0.10101, 0.1, 1.2301e-5, 0)] == [
        "0.102",
        "0.1",
        "1.24e-05",
        "0",
    ]
    assert [text.percent(share) for share in (1 - 0.035, 1 - 0.025 / 3)] == ["96.5 %", "99.166 %"]
    assert text.percent(1 - 1e-9) == "99.9999999 %"
