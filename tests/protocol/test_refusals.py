"""Each way in which a deviating reputation service could isolate one update, tried against an RSU."""

import numpy as np
import pytest

from tests.protocol.table import Table
from wayside.proto.v1.round_pb2 import KIND_GRADIENT, SketchRequest, SumRequest
from wayside.protocol.roadside import Roadside
from wayside.protocol.wire import Refused, sign_message
from wayside.sharing.fixed_point import scale_for

restarts = pytest.mark.parametrize("restarted", [False, True], ids=["running", "restarted"])


def first_rsu(table, restarted):
    return table.restart("rsu-1") if restarted else table.rsus["rsu-1"]


@restarts
def test_a_second_set_for_a_round(table, restarted):
    names = table.upload_all()
    share = table.answers("rsu-1").sum(table.rsus["rsu-1"].pledge_sum(table.sum_request(names)))
    rsu = first_rsu(table, restarted)
    with pytest.raises(Refused, match="already sealed with another set"):
        rsu.pledge_sum(table.sum_request(names[1:]))
    assert np.array_equal(table.answers("rsu-1").sum(rsu.pledge_sum(table.sum_request(names[::-1]))), share)


@restarts
def test_a_second_sketch_key_or_list_for_a_round(table, restarted):
    names = table.upload_all()
    table.rsus["rsu-1"].pledge_sketch(table.sketch_request(names))
    rsu = first_rsu(table, restarted)
    for request in (table.sketch_request(names, b"k" * 32), table.sketch_request(names[1:])):
        with pytest.raises(Refused, match="another list or sketch key"):
            rsu.pledge_sketch(request)
    assert len(rsu.pledge_sketch(table.sketch_request(names))) == 5


@restarts
def test_an_envelope_outside_the_round_that_its_header_names(table, restarted):
    envelope = table.seal("vehicle-1")
    name = table.upload(envelope)
    notice, later = table.forge(number=2)
    table.rsus["rsu-1"].hear(notice)
    rsu = first_rsu(table, restarted)
    with pytest.raises(Refused, match="names another signed round"):
        rsu.admit(envelope.manifest, table.now)
    with pytest.raises(Refused, match="does not belong to round 2"):
        rsu.pledge_sketch(SketchRequest(round=later.hash, envelopes=[name], key=b"k" * 32))
    with pytest.raises(Refused, match="names another signed round"):
        rsu.pledge_sketch(table.sketch_request([name]))


@restarts
def test_going_back_to_an_earlier_round(table, restarted):
    table.rsus["rsu-1"].hear(table.forge(number=2)[0])
    with pytest.raises(Refused, match="older than round 2"):
        first_rsu(table, restarted).hear(table.forge()[0])


@restarts
def test_a_set_whose_envelopes_name_different_signed_rounds(table, restarted):
    """With a huge bound for all but one vehicle, the sum would be that vehicle's update."""
    ceiling = table.fleet.segments[0].bound_ceiling
    notice, coarse = table.forge(bounds=[ceiling], scales=[scale_for(ceiling, 5)])
    victim = table.upload(table.seal("vehicle-1"))
    others = [table.seal(vehicle, round_=coarse) for vehicle in ("vehicle-2", "vehicle-3")]
    rsu = first_rsu(table, restarted)
    with pytest.raises(Refused, match="already opened on other terms"):
        rsu.hear(notice)
    for envelope in others:
        with pytest.raises(Refused, match="names another signed round"):
            rsu.admit_copy(envelope.manifest, table.now)
    with pytest.raises(Refused, match="names another signed round"):
        rsu.pledge_sum(SumRequest(round=coarse.hash, envelopes=[victim]))


@restarts
def test_a_set_with_fewer_distinct_vehicles_than_the_smallest_cohort(table, restarted):
    names, again = table.upload_all(), table.upload(table.seal("vehicle-1"))
    rsu = first_rsu(table, restarted)
    for chosen in ([], names[:2], [*names[:2], again]):
        with pytest.raises(Refused, match="the smallest cohort is 3"):
            rsu.pledge_sum(table.sum_request(chosen))
    with pytest.raises(Refused, match="names an envelope twice"):
        rsu.pledge_sum(table.sum_request([*names[:3], names[0]]))
    with pytest.raises(Refused, match="two updates from one vehicle"):
        rsu.pledge_sum(table.sum_request([*names[:3], again]))


@restarts
def test_a_set_above_the_cap(table, restarted):
    bounds = table.round.terms.bounds
    notice, small = table.forge(number=2, cohort_cap=3, scales=[scale_for(bound, 3) for bound in bounds])
    for rsu in table.rsus.values():
        rsu.hear(notice)
    names = [table.upload(table.seal(vehicle, round_=small)) for vehicle in table.vehicles]
    with pytest.raises(Refused, match="the round's cap is 3"):
        first_rsu(table, restarted).pledge_sum(SumRequest(round=small.hash, envelopes=names[:4]))


@restarts
def test_a_set_holding_a_gradient(table, restarted):
    names = [table.upload(table.seal(vehicle)) for vehicle in ("vehicle-1", "vehicle-2", "vehicle-3")]
    gradient = table.upload(table.seal("vehicle-4", kind=KIND_GRADIENT))
    with pytest.raises(Refused, match="holds a gradient"):
        first_rsu(table, restarted).pledge_sum(table.sum_request([*names, gradient]))


@restarts
def test_an_envelope_made_before_the_ledger_was(table, restarted):
    skew = table.fleet.policy.clock_skew_s
    table.now += skew - 0.1  # The vehicles' clocks run ahead.
    names = table.upload_all()
    table.now -= skew - 0.1
    table.rsus["rsu-1"].pledge_sum(table.sum_request(names))
    table.restart("rsu-1", wiped=True)
    rsu = first_rsu(table, restarted)
    with pytest.raises(Refused, match="older than this RSU's ledger"):
        rsu.pledge_sum(table.sum_request(names[1:]))
    with pytest.raises(Refused, match="older than this RSU's ledger"):
        rsu.pledge_sketch(table.sketch_request(names))


def test_a_wiped_rsu_rejoins_at_the_next_round(table):
    table.upload_all()
    table.finish()
    table.restart("rsu-1", wiped=True)
    table.now += 60
    table.open()
    table.upload_all()
    assert "rsu-1" in table.finish().rsus


def test_nothing_is_answered_unless_the_ledger_was_written(table):
    def full_disk(ledger):
        raise OSError("no space left")

    names, old = table.upload_all(), table.rsus["rsu-1"]
    rsu = Roadside(old.member, table.ledgers["rsu-1"], full_disk)
    rsu.hear(old.bulletin.signed)
    rsu.held = old.held
    for _ in range(2):
        with pytest.raises(OSError, match="no space"):
            rsu.pledge_sum(table.sum_request(names))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"bounds": [1e9], "scales": [scale_for(1e9, 5)]}, "outside the fleet file's limits"),
        ({"bounds": [float("nan")]}, "outside the fleet file's limits"),
        ({"scales": [1e12]}, "does not fit its bound"),
        ({"cohort_cap": 1}, "cohort cap"),
        ({"run": "another"}, "another run"),
        ({"models": []}, "must name 1 to 8 models"),
        ({"bounds": []}, "one bound and one scale"),
    ],
)
def test_a_round_that_loosens_the_fleet_file(table, changes, reason):
    with pytest.raises(Refused, match=reason):
        table.rsus["rsu-1"].hear(table.forge(number=2, **changes)[0])


def test_a_notice_that_the_service_did_not_sign(table):
    notice = table.coordinator.journal.notice(table.fleet.run)
    for key in (table.members["rsu-2"].key, Table().service.key):
        with pytest.raises(Refused, match="wrongly signed"):
            table.rsus["rsu-1"].hear(sign_message(key, "notice", notice))


def test_a_peer_is_given_only_its_own_seeds(table):
    name = table.upload(table.seal("vehicle-1"))
    given = {seed for rsu in table.rsus.values() for seed in rsu.seeds_for("rsu-2", name)}
    assert given == set(table.fleet.scheme.seeds_of(2))
