"""What comes out of a round. Flower's SecAgg+ gets the first five cases wrong at its defaults."""

import dataclasses
import itertools

import numpy as np
import pytest

from tests.protocol.table import Table, mean_of
from tests.support.model import SIZE, first_model, update_of
from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.proto.v1.round_pb2 import KIND_UPDATE, Header
from wayside.protocol.envelope import NotFinite, seal_elements
from wayside.protocol.layout import apply_update, difference, plan_segments
from wayside.protocol.pace import Pace
from wayside.protocol.steps import Unsound
from wayside.protocol.wire import digest
from wayside.sharing.field import P, combine
from wayside.sharing.fixed_point import encode


def play(model, trained):
    """One round in which each vehicle ends its training with these tensors."""
    (table := Table(len(trained), Checkpoint(model, {}))).open()
    for vehicle, tensors in zip(table.vehicles, trained, strict=True):
        table.upload(table.seal(vehicle, difference(table.fleet.segments, model | tensors, model)))
    return table.finish(), table.model.tensors


def test_batch_norm_variances_up_to_64_come_through():
    model = first_model().tensors | {"norm.running_var": np.ones(64, np.float32)}
    variances = np.linspace(0.01, 64, 64, dtype=np.float32)
    record, published = play(model, [{"norm.running_var": variances * factor} for factor in (0.5, 1, 2)])
    assert record.scaled_down == {}
    np.testing.assert_allclose(published["norm.running_var"], variances, rtol=1e-5)  # The geometric mean.


def test_an_integer_buffer_of_5000_stays_5000():
    model = first_model().tensors | {"norm.num_batches_tracked": np.array(5000)}
    _, published = play(model, [{"norm.num_batches_tracked": np.array(5000 + steps)} for steps in (0, 7, 90)])
    counter = Checkpoint.from_bytes(memoryview(Checkpoint(published, {}).to_bytes())).tensors[
        "norm.num_batches_tracked"
    ]
    assert (counter.dtype, counter.shape, counter) == (np.int64, (), 5000)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_a_vehicle_refuses_to_share_nan(table, poison):
    update = update_of("vehicle-1")
    update[17] = poison
    with pytest.raises(NotFinite, match="trunk"):
        table.seal("vehicle-1", update)


def test_an_update_1000_times_too_large_is_rejected_or_declared_scaled_down(table):
    table.coordinator.pace = Pace(selection="all")  # Hybrid scoring would drop the scaled one too.
    huge, terms = 1000 * update_of("vehicle-1"), table.round.terms
    header = Header(kind=KIND_UPDATE, made_at=table.now, model=terms.models[0])
    unscaled = encode(huge, [SIZE], [terms.scales[0] / 100])
    table.upload(seal_elements(table.vehicles["vehicle-1"], table.round, combine([unscaled], [100]), header))
    table.upload(table.seal("vehicle-2", huge))
    for vehicle in list(table.vehicles)[2:]:
        table.upload(table.seal(vehicle))
    record = table.finish()
    assert "against a bound of" in record.rejected["vehicle-1"]
    assert record.scaled_down == {"vehicle-2": ["trunk"]}
    updates = [huge * terms.bounds[0] / np.linalg.norm(huge), *map(update_of, record.selected[1:])]
    assert np.abs(table.mean - mean_of(updates)).max() < 1e-6


def test_a_claim_of_a_million_examples_gains_no_weight(table):
    """A header has no such field. A vehicle can only append one, or multiply its update."""
    header = Header(kind=KIND_UPDATE, made_at=table.now, model=table.round.terms.models[0])
    header.MergeFromString(b"\xa0\x06\xc0\x84\x3d")  # Field 100, with the value 1,000,000.
    for vehicle, weight in (("vehicle-1", 1), ("vehicle-2", 1_000_000)):
        elements = combine([encode(update_of(vehicle), [SIZE], table.round.terms.scales)], [weight])
        table.upload(seal_elements(table.vehicles[vehicle], table.round, elements, header))
    for vehicle in list(table.vehicles)[2:]:
        table.upload(table.seal(vehicle))
    record = table.finish()
    assert list(record.rejected) == ["vehicle-2"]
    assert np.abs(table.mean - mean_of(map(update_of, record.selected))).max() < 1e-6


@pytest.mark.parametrize("vehicles", [5, 20])
def test_all_ten_quorums_recover_the_same_model_within_1e_6_of_the_mean(vehicles):
    (table := Table(vehicles, first_model(200_000))).open()
    table.upload_all()
    recovery, means = table.run_to_recovery(), []

    def write_model(mean):
        means.append(mean)
        return digest(table.updated(mean).to_bytes())

    models = [
        dataclasses.replace(recovery, shares={rsu: recovery.shares[rsu] for rsu in quorum})
        .run(write_model)
        .model
        for quorum in itertools.combinations(table.rsus, 3)
    ]
    assert (len(models), len(set(models))) == (10, 1)
    assert np.abs(means[0] - mean_of(update_of(vehicle, 200_000) for vehicle in table.vehicles)).max() < 1e-6


def test_with_exactly_t_answers_a_sum_that_misses_the_sketches_is_not_published(table):
    table.upload_all()
    recovery = table.run_to_recovery()
    shares = {rsu: recovery.shares[rsu].copy() for rsu in ("rsu-1", "rsu-2", "rsu-3")}
    shares["rsu-2"][0] = (int(shares["rsu-2"][0]) + 1) % P
    assert dataclasses.replace(recovery, shares=shares).run(pytest.fail) == Unsound(
        "the sum does not match the sum of the sketches"
    )


def test_the_bound_follows_the_median_of_the_accepted_norms(table):
    for vehicle, factor in zip(table.vehicles, (0.1, 0.1, 1, 4, 4), strict=True):
        table.upload(table.seal(vehicle, factor * update_of(vehicle)))
    median = table.finish().scores["vehicle-3"].norms["trunk"]
    table.open()
    assert table.round.terms.bounds == [pytest.approx(3 * median)]


def test_small_segments_are_merged_and_integers_left_out():
    sizes = {"stem.w": 30_000, "boxes.w": 9_600, "lanes.w": 9_599, "stem.running_var": 50}
    tensors = {name: np.ones(size, np.float32) for name, size in sizes.items()} | {"steps": np.array(3)}
    trunk, boxes = plan_segments(tensors, {"boxes": ["boxes."], "lanes": ["lanes."]})
    assert (set(trunk.tensors), set(boxes.tensors)) == (
        {"stem.w", "lanes.w", "stem.running_var"},
        {"boxes.w"},
    )
    assert (boxes.sketch_rows, boxes.sketch_buckets) == (3, 32)
    with pytest.raises(InputError, match="no fewer than 9600"):
        plan_segments({"w": np.ones(9_599, np.float32)}, {})


@pytest.mark.parametrize("change", [-500, 500])
def test_a_published_variance_is_positive_and_finite(change):
    model = {"w": np.zeros(SIZE, np.float16), "norm.running_var": np.array([0, 1], np.float32)}
    updated = apply_update(plan_segments(model, {}), model, np.full(SIZE + 2, change, np.float32))
    assert (updated["norm.running_var"] > 0).all()
    assert np.isfinite(updated["norm.running_var"]).all()
    assert updated["w"].dtype == np.float16
