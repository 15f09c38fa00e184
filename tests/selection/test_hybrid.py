"""Algorithm 1 on made-up sketches: honest updates share one direction, and differ by noise."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wayside.selection.clusters import two_means
from wayside.selection.evidence import Evidence
from wayside.selection.hybrid import judge
from wayside.selection.reputation import TRUSTED, Standing
from wayside.selection.robust import weighted_median

SIZES = {"trunk": 1023, "stem": 192, "boxes": 489, "lanes": 102}
HEADS = ("boxes", "lanes")


def noise(random):
    return {segment: random.standard_normal(size) for segment, size in SIZES.items()}


def honest_fleet(count=10, seed=0, agreement=1.0):
    random = np.random.default_rng(seed)
    common = noise(random)
    return {
        f"v{number}": {segment: agreement * common[segment] + own for segment, own in noise(random).items()}
        for number in range(count)
    }


def times(points, factor):
    return {segment: factor * point for segment, point in points.items()}


def verdicts(updates, ages=None, standings=None, **more):
    standings = dict.fromkeys(updates, Standing(good=5)) | (standings or {})
    return judge(
        Evidence(updates, dict.fromkeys(updates, 0) | (ages or {}), standings, HEADS, "stem", **more), 3
    )


def dropped(*arguments, **more):
    return {name: each.reason for name, each in verdicts(*arguments, **more).items() if each.reason}


@given(count=st.integers(3, 40), seed=st.integers(0, 10**6), agreement=st.sampled_from([0, 0.3, 1, 5]))
def test_k_means_drops_nobody_from_a_clean_fleet(count, seed, agreement):
    assert dropped(honest_fleet(count, seed, agreement)) == {}


def test_a_glaring_attacker_does_not_hide_milder_ones():
    fleet, step = honest_fleet(), noise(np.random.default_rng(1))
    fleet["v0"] = times(fleet["v0"], -1)
    fleet["v1"]["lanes"] *= 3
    fleet["v2"] = step
    reasons = dropped(fleet, last_step=step)
    assert reasons.keys() == {"v0", "v1", "v2"}
    assert "disagrees with the others'" in reasons["v0"]
    assert reasons["v1"].startswith("its lanes segment is far larger")
    assert "replays the last global step" in reasons["v2"]


def test_colluders_inside_the_honest_spread_show_by_their_likeness():
    fleet = honest_fleet()
    fleet["v1"] = fleet["v2"] = fleet["v0"]
    reasons = dropped(fleet)
    assert reasons.keys() == {"v0", "v1", "v2"}
    assert "nearly the same as another's" in reasons["v0"]


def test_a_vehicle_without_lane_labels_contributes_and_one_without_any_work_does_not():
    fleet = honest_fleet()
    fleet["v0"]["lanes"] *= 0
    fleet["v1"] = times(fleet["v1"], 0)
    assert dropped(fleet) == {"v1": "its update changes nothing"}
    assert verdicts(fleet)["v0"].blame == 0


def test_a_stale_update_is_never_an_offence():
    fleet = honest_fleet()
    fleet["v0"], fleet["v1"] = times(fleet["v0"], 0.5), times(fleet["v1"], -1)
    found = verdicts(fleet, ages={"v0": 3, "v1": 3})
    assert (found["v0"].reason, found["v0"].blame, found["v1"].blame) == (None, None, None)
    assert found["v1"].reason


def gains(fleet, harmful=()):
    return {name: dict.fromkeys(HEADS, -1.0 if name in harmful else 0.01) for name in fleet}


def test_the_committee_finds_harm_that_sketches_do_not_show():
    fleet = honest_fleet()
    found = verdicts(fleet, gains={name: gains(fleet, ["v9"]) for name in ("v0", "v1", "v2")})
    assert [name for name in found if found[name].reason] == ["v9"]
    assert found["v9"].reason.startswith("the judges found that it harms the")
    assert found["v9"].scores.accuracy["lanes"] == {"v0": -1, "v1": -1, "v2": -1}
    assert "v0" not in found["v0"].scores.accuracy["lanes"]


@pytest.mark.parametrize("judges", [("v0",), ("v0", "v1"), ("v0", "v1", "v2")])
@pytest.mark.parametrize("victim", ["v1", "v9"])
def test_one_lying_judge_frames_nobody_whatever_its_reputation(judges, victim):
    fleet = honest_fleet()
    reviews = {name: gains(fleet, [victim] if name == "v0" else []) for name in judges}
    standings = {"v0": Standing(good=20), "v1": Standing(good=2), "v2": Standing(good=2)}
    assert {
        (each.reason, each.blame) for each in verdicts(fleet, None, standings, gains=reviews).values()
    } == {(None, 0)}


def test_judges_gradients_give_a_first_order_accuracy():
    fleet = honest_fleet(agreement=0)
    scores = verdicts(fleet, gradients=dict.fromkeys(("v0", "v1", "v2"), fleet["v9"]))["v9"]
    assert scores.scores.accuracy["boxes"] == {"v0": -1, "v1": -1, "v2": -1}
    assert scores.reason.startswith("the judges found")


def test_a_distrusted_vehicle_is_left_out_but_can_recover():
    found = verdicts(honest_fleet(), standings={"v0": Standing(bad=6), "v1": Standing().after(1)})
    assert (found["v0"].reason, found["v0"].blame) == (
        "its reputation is 0.12; it is selected again from 0.5",
        0,
    )
    assert found["v1"].reason is None


def test_the_smallest_cohort_is_kept_up_with_the_doubted_but_not_with_clear_poison():
    fleet = honest_fleet(3)
    assert dropped(fleet, standings={"v0": Standing(bad=6)}) == {}
    assert dropped(fleet | {"v0": times(fleet["v0"], -1)}).keys() == {"v0"}


def test_weak_evidence_adds_up_and_recovery_is_slower_than_the_fall():
    standing, fell, rose = Standing(good=10), 0, 0
    assert Standing().reputation < Standing().after(0).reputation < TRUSTED < standing.after(0.5).reputation
    while not standing.is_distrusted:
        standing, fell = standing.after(0.5), fell + 1
    while standing.reputation < TRUSTED:
        standing, rose = standing.after(0), rose + 1
    assert 1 < fell < rose < 30


def test_two_means_ends_with_each_point_nearest_to_its_own_centre():
    points = np.random.default_rng(0).exponential(size=(50, 3)) ** 2
    far = two_means(points)
    distances = [np.linalg.norm(points - points[side].mean(0), axis=1) for side in (~far, far)]
    assert np.array_equal(far, distances[1] < distances[0])


def test_the_weighted_median_skips_what_is_not_known():
    values = np.array([[1, 2, 3], [1, np.nan, 3], [np.nan] * 3])
    np.testing.assert_array_equal(weighted_median(values, np.ones(3)), [2, 3, np.nan])
    np.testing.assert_array_equal(weighted_median(values, np.array([3.0, 1, 1])), [1, 1, np.nan])
