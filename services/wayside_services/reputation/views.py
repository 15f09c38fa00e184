"""What the REST API shows. No view holds a share, a seed or a sketch."""

import time
from typing import Literal

from pydantic import BaseModel, Field

from wayside.protocol import steps
from wayside.protocol.coordinator import State
from wayside.protocol.identity import read_certificate
from wayside.protocol.journal import RoundRecord
from wayside.selection.reputation import Standing
from wayside_services.reputation.leader import Leader
from wayside_services.reputation.timeline import Event


class Status(BaseModel):
    state: State
    reason: str = Field(description="What the next step waits for, in words.")
    round: int = Field(description="The open round, or else the last one; 0 before the first.")
    phase: Literal["upload", "score", "seal", "recover"] | None = Field(description="Null between rounds.")
    rounds_published: int
    rounds_planned: int | None
    threshold: int
    rsus_alive: int
    vehicles_alive: int
    certificate_expires_at: float = Field(description="Of this service's certificate, in Unix seconds.")


class RoundPage(BaseModel):
    rounds: list[RoundRecord]
    total: int
    next_offset: int | None


class Rsu(BaseModel):
    name: str
    address: str
    alive: bool
    reason: str | None = Field(description="Why it is out of reach.")
    last_seen: float | None
    faults: list[Event]


class Vehicle(BaseModel):
    name: str
    alive: bool
    revoked: bool
    reputation: float
    rsu: str | None = Field(description="The RSU that heard it last.")
    last_seen: float | None
    faults: list[Event]


class Judgement(BaseModel):
    round: int
    reputation: float
    selected: bool
    reason: str | None = Field(description="Why it was rejected.")


class VehicleDetail(Vehicle):
    history: list[Judgement]


def status(leader: Leader) -> Status:
    now, coordinator = time.time(), leader.coordinator
    (state, reason), journal, member = leader.state(now), coordinator.journal, coordinator.member
    return Status(
        state=state,
        reason=reason,
        round=journal.last_number,
        phase="recover" if leader.is_recovering else journal.round.phase if journal.round else None,
        rounds_published=journal.rounds_published,
        rounds_planned=coordinator.pace.rounds,
        threshold=coordinator.fleet.policy.threshold,
        rsus_alive=len(coordinator.presence.rsus),
        vehicles_alive=len(coordinator.vehicles(now)),
        certificate_expires_at=read_certificate(member.trust.ca, member.certificate).valid_until,
    )


def open_round(leader: Leader) -> RoundRecord | None:
    journal = leader.coordinator.journal
    if journal.round is None:
        return None
    return steps.describe(leader.coordinator.fleet, journal.round, journal.standings, time.time())


def ended_rounds(leader: Leader) -> range:
    journal = leader.coordinator.journal
    return range(1, journal.last_number + (journal.round is None))


def rsus(leader: Leader) -> list[Rsu]:
    presence, faults = leader.coordinator.presence, _faults(leader)
    return [
        Rsu(
            name=rsu.name,
            address=rsu.address,
            alive=rsu.name in presence.rsus,
            reason=presence.lost.get(rsu.name),
            last_seen=presence.last_seen.get(rsu.name),
            faults=faults.get(rsu.name, []),
        )
        for rsu in leader.coordinator.fleet.rsus
    ]


def vehicles(leader: Leader) -> list[Vehicle]:
    """All that the service has heard of; enrolment itself is offline."""
    coordinator, faults = leader.coordinator, _faults(leader)
    presence, standings = coordinator.presence, coordinator.journal.standings
    alive, revoked = coordinator.vehicles(time.time()), coordinator.member.trust.revoked
    return [
        Vehicle(
            name=name,
            alive=name in alive,
            revoked=name in revoked,
            reputation=standings.get(name, Standing()).reputation,
            rsu=presence.via.get(name),
            last_seen=presence.last_seen.get(name),
            faults=faults.get(name, []),
        )
        # By length first, so that vehicle-10 follows vehicle-9.
        for name in sorted(
            presence.via.keys() | standings.keys() | revoked, key=lambda name: (len(name), name)
        )
    ]


def with_history(vehicle: Vehicle, records: list[RoundRecord]) -> VehicleDetail:
    history = [
        Judgement(
            round=record.number,
            reputation=record.scores[vehicle.name].reputation,
            selected=vehicle.name in record.selected,
            reason=record.rejected.get(vehicle.name),
        )
        for record in records
        if vehicle.name in record.scores
    ]
    return VehicleDetail(**dict(vehicle), history=history)


def _faults(leader: Leader) -> dict[str, list[Event]]:
    faults: dict[str, list[Event]] = {}
    for event in leader.timeline.events:
        if event.is_fault:
            faults.setdefault(event.subject, []).append(event)
    return faults
