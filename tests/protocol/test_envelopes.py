"""What a bad vehicle can put in an envelope."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.protocol.table import Table, mean_of
from tests.support.model import SIZE, update_of
from wayside.proto.v1.round_pb2 import Header, Receipt
from wayside.protocol.envelope import check_receipt, seal_elements
from wayside.protocol.identity import DAY
from wayside.protocol.members import enrol_vehicle
from wayside.protocol.participant import Delivery, Participant
from wayside.protocol.wire import Refused, digest, sign_message
from wayside.sharing.field import P


def edit_header(table, envelope, **changes):
    header = Header.FromString(envelope.manifest.label.header.payload)
    key = table.vehicles[header.vehicle].key
    header = Header(**{field.name: value for field, value in header.ListFields()} | changes)
    envelope.manifest.label.header.CopyFrom(sign_message(key, "header", header))
    return envelope


def spoil_bundles(table, envelope, points):
    for point in points:
        envelope.manifest.bundles[point - 1] = b"nothing that opens"
    return edit_header(table, envelope, bundle_hashes=list(map(digest, envelope.manifest.bundles)))


def share_seeds(table, name):
    for asker, rsu in table.rsus.items():
        for peer in table.rsus.values():
            rsu.add_seeds(name, peer.seeds_for(asker, name))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"vehicle": "vehicle-2"}, "another vehicle's name"),
        ({"round": bytes(32)}, "another signed round"),
        ({"model": bytes(32)}, "last published models"),
        ({"kind": 0}, "neither an update nor a gradient"),
        ({"made_at": 1.0}, "dated before its round"),
        ({"made_at": float("nan")}, "dated before its round"),
        ({"made_at": 1e10}, "dated in the future"),
        ({"seed_hashes": []}, "one seed for each set"),
        ({"bundle_hashes": [bytes(32)] * 5}, "bundles do not match"),
        ({"scaled_down": ["<b>"]}, "a segment that the model does not have"),
        ({"body_hash": bytes(100_000)}, "larger than"),
    ],
)
def test_a_malformed_header_is_refused(table, changes, reason):
    envelope = edit_header(table, table.seal("vehicle-1"), **changes)
    with pytest.raises(Refused, match=reason):
        table.rsus["rsu-1"].admit_upload("vehicle-1", envelope.manifest, table.now)


@pytest.fixture(scope="module")
def sealed():
    (table := Table()).open()
    return table, table.seal("vehicle-1").manifest


@given(
    part=st.sampled_from(["payload", "signature", "certificate"]), place=st.integers(0), bit=st.integers(0, 7)
)
def test_any_flipped_bit_is_refused(sealed, part, place, bit):
    table, original = sealed
    manifest = type(original).FromString(original.SerializeToString())
    holder = manifest.label if part == "certificate" else manifest.label.header
    content = bytearray(getattr(holder, part))
    content[place % len(content)] ^= 1 << bit
    setattr(holder, part, bytes(content))
    with pytest.raises(Refused):
        table.rsus["rsu-1"].admit_upload("vehicle-1", manifest, table.now)


def test_only_current_invited_vehicles_are_admitted(table):
    rsu, vehicle = table.rsus["rsu-1"], table.vehicles["vehicle-1"]
    table.vehicles["late"] = enrol_vehicle(table.authority, table.fleet, "late", table.now)
    table.vehicles["rsu-2"] = table.members["rsu-2"]
    stranger = Table().vehicles["vehicle-1"]
    table.vehicles["stranger"] = dataclasses.replace(
        vehicle, certificate=stranger.certificate, key=stranger.key
    )
    for name, reason in (
        ("late", "not invited"),
        ("rsu-2", "role rsu, not vehicle"),
        ("stranger", "this fleet's CA"),
    ):
        with pytest.raises(Refused, match=reason):
            rsu.admit_copy(table.seal(name).manifest, table.now)
    manifest = table.seal("vehicle-1").manifest
    with pytest.raises(Refused, match="that vehicle-1 made"):
        rsu.admit_upload("vehicle-2", manifest, table.now)
    with pytest.raises(Refused, match="expired"):
        rsu.admit_upload("vehicle-1", manifest, table.now + 400 * DAY)


def test_a_revocation_outlives_a_restart_and_an_older_list(table):
    manifest = table.seal("vehicle-1").manifest
    table.commit(table.coordinator.revoke(table.authority.deny(["vehicle-1"])))
    assert table.ledgers["rsu-1"].revoked == {"vehicle-1"}
    with pytest.raises(Refused, match="out of date"):
        table.coordinator.revoke(table.authority.deny([]))
    with pytest.raises(Refused, match="wrongly signed"):
        table.coordinator.revoke(Table().authority.deny(["vehicle-1", "vehicle-2"]))
    with pytest.raises(Refused, match="vehicle-1 is revoked"):
        table.restart("rsu-1").admit_upload("vehicle-1", manifest, table.now)


def test_two_updates_from_one_vehicle_drop_both_and_a_third_is_not_stored(table):
    table.upload_all()
    table.upload(table.seal("vehicle-1"))
    with pytest.raises(Refused, match="already sent 2"):
        table.upload(table.seal("vehicle-1"))
    record = table.finish()
    assert record.rejected == {"vehicle-1": "it sent two different updates"}
    assert record.scores["vehicle-1"].reputation < 0.5 < record.scores["vehicle-2"].reputation


def test_the_same_envelope_again_is_harmless(table):
    envelopes = [table.seal(vehicle) for vehicle in table.vehicles]
    for envelope in envelopes * 3:
        table.upload(envelope)
    assert table.finish().selected == list(table.vehicles)


@pytest.mark.parametrize(("spoilt", "dropped"), [([1, 2], False), ([1, 2, 3], True)])
def test_peers_supply_missing_seeds_and_an_objection_ejects_no_rsu(table, spoilt, dropped):
    share_seeds(table, table.upload(spoil_bundles(table, table.seal("vehicle-1"), spoilt)))
    for vehicle in list(table.vehicles)[1:]:
        table.upload(table.seal(vehicle))
    record = table.finish()
    assert (len(record.rsus), record.verified, "vehicle-1" in record.rejected) == (5, True, dropped)
    assert np.abs(table.mean - mean_of(map(update_of, record.selected))).max() < 1e-6


def test_seeds_that_do_not_match_the_header_are_not_taken(table):
    name = table.upload(spoil_bundles(table, table.seal("vehicle-1"), [1]))
    table.rsus["rsu-1"].add_seeds(name, dict.fromkeys(range(12), bytes(32)))
    assert table.rsus["rsu-1"].find(name).seeds == {}


def test_field_garbage_is_rejected_and_leaves_the_mean_exact(table):
    garbage = np.random.default_rng(0).integers(0, P, SIZE, np.uint32)
    header = Header(kind=1, made_at=table.now, model=table.round.terms.models[0])
    table.upload(seal_elements(table.vehicles["vehicle-1"], table.round, garbage, header))
    for vehicle in list(table.vehicles)[1:]:
        table.upload(table.seal(vehicle))
    record = table.finish()
    assert list(record.rejected) == ["vehicle-1"]
    assert np.abs(table.mean - mean_of(map(update_of, record.selected))).max() < 1e-6


def test_a_receipt_takes_true_signatures_from_three_rsus(table):
    envelope = table.seal("vehicle-1")
    name, label = table.upload(envelope), envelope.manifest.label
    signatures = {rsu: table.rsus[rsu].sign_for(name) for rsu in ("rsu-1", "rsu-2")}
    with pytest.raises(Refused, match="needs 3"):
        check_receipt(table.fleet, Receipt(label=label, signatures=signatures))
    with pytest.raises(Refused, match="wrongly signed"):
        check_receipt(
            table.fleet, Receipt(label=label, signatures=signatures | {"rsu-3": signatures["rsu-1"]})
        )


def test_one_rsu_that_objects_to_everything_does_not_abort_the_round(table):
    table.upload_all()
    table.rsus["rsu-2"].pledge_sketch = lambda request: []
    record = table.finish()
    assert (record.selected, record.verified) == (list(table.vehicles), True)
    assert np.abs(table.mean - mean_of(map(update_of, record.selected))).max() < 1e-6


def test_a_restarted_vehicle_sends_its_saved_envelope_and_ignores_an_older_round(table):
    notice, later = table.forge(number=2)
    participant = Participant(table.vehicles["vehicle-1"], saved := table.seal("vehicle-1", round_=later))
    participant.hear(table.coordinator.bulletin.signed)
    assert participant.next_duty() is None
    participant.hear(notice)
    assert participant.next_duty() == Delivery(saved)
