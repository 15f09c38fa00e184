"""Whom the coordinator waits for when the fleet is large, or the service itself is busy."""

from tests.protocol.table import NOW, Table
from wayside.proto.v1.round_pb2 import Report
from wayside.protocol.coordinator import Coordinator
from wayside.protocol.pace import Pace


def test_a_service_that_was_too_busy_to_listen_writes_no_vehicle_off(table):
    table.now += 2 * Pace.vehicle_timeout_s
    assert table.coordinator.vehicles(table.now) == table.vehicles.keys()
    assert table.step() is None
    table.coordinator.heard("rsu-5", Report(vehicles=["vehicle-1"]), table.now)
    assert table.coordinator.vehicles(table.now) == {"vehicle-1"}


def test_the_word_of_a_lost_rsu_lapses(table):
    table.coordinator.presence.lose("rsu-5", "unreachable")
    assert table.coordinator.vehicles(table.now + Pace.vehicle_timeout_s) == set()


def test_a_slow_cohort_is_not_given_up_for_the_vehicles_that_wait_their_turn():
    table = Table(vehicles=8)
    table.coordinator = Coordinator(table.service, table.coordinator.journal, Pace(cohort=3), NOW)
    table.open()
    table.now += 2 * Pace.patience_s
    table.coordinator.heard("rsu-1", Report(vehicles=table.vehicles), table.now)
    assert table.step() is None
    for vehicle in table.round.terms.invited:
        table.upload(table.seal(vehicle))
    assert len(table.finish().selected) == 3
