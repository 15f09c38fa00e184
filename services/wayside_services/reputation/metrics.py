"""Prometheus metrics. They need no token, so they name no vehicle."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wayside.protocol.coordinator import State
from wayside.protocol.journal import RoundRecord
from wayside_services.reputation import views
from wayside_services.reputation.leader import Leader

_ROUND_BUCKETS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800)


def registry_for(leader: Leader) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Fleet(leader))
    ProcessCollector(registry=registry)
    seconds = Histogram(
        "wayside_round_seconds", "Time from opening to the end", buckets=_ROUND_BUCKETS, registry=registry
    )
    updates = Counter("wayside_updates", "Updates by what became of them", ["outcome"], registry=registry)
    selected, rejected = updates.labels("selected"), updates.labels("rejected")

    def observe(record: RoundRecord) -> None:
        seconds.observe(record.seconds)
        selected.inc(len(record.selected))
        rejected.inc(len(record.rejected))

    leader.on_record.append(observe)
    return registry


class _Fleet(Collector):
    def __init__(self, leader: Leader) -> None:
        self._leader = leader

    def collect(self) -> Iterator[Metric]:
        status = views.status(self._leader)
        aborted = len(views.ended_rounds(self._leader)) - status.rounds_published
        yield CounterMetricFamily("wayside_rounds_published", "Rounds published", status.rounds_published)
        yield CounterMetricFamily("wayside_rounds_aborted", "Rounds aborted", aborted)
        for name, meaning, value in (
            ("round", "The open round, or else the last", status.round),
            ("threshold", "RSUs needed for a round", status.threshold),
            ("rsus_alive", "RSUs in reach", status.rsus_alive),
            ("vehicles_alive", "Vehicles heard lately", status.vehicles_alive),
            ("store_up", "Whether the store is in reach", self._leader.archive.trouble is None),
            ("certificate_expiry_timestamp_seconds", "Of this service", status.certificate_expires_at),
        ):
            yield GaugeMetricFamily(f"wayside_{name}", meaning, value)
        states = GaugeMetricFamily("wayside_state", "1 for the current state", labels=["state"])
        for state in get_args(State):
            states.add_metric([state], state == status.state)
        yield states
        rsus = GaugeMetricFamily("wayside_rsu_up", "Whether each RSU is in reach", labels=["rsu"])
        for rsu in views.rsus(self._leader):
            rsus.add_metric([rsu.name], rsu.alive)
        yield rsus
