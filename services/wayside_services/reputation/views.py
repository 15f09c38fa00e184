"""What the REST API shows. No view holds a share, a seed or a sketch."""

import time
from collections.abc import AsyncIterator, Sequence
from itertools import islice
from typing import Literal

from pydantic import BaseModel, Field

from wayside.protocol import steps
from wayside.protocol.coordinator import State
from wayside.protocol.identity import read_certificate
from wayside.protocol.journal import RoundRecord
from wayside.selection.reputation import Standing
from wayside_services.reputation.leader import Leader
from wayside_services.reputation.timeline import Event

_ROUNDS_PER_READ = 8
_NAMES_SHOWN = 6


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


class RoundSummary(BaseModel):
    """A round whose size does not grow with the fleet, unless reputations are asked for."""

    number: int
    state: str
    reason: str | None = Field(description="Why it was aborted.")
    selected_count: int
    rejected_count: int
    rejected: dict[str, str] = Field(description=f"The first {_NAMES_SHOWN}, with the reasons.")
    rsus: list[str]
    wrong_rsus: list[str]
    verified: bool
    seconds: float
    metrics: dict[str, float] | None
    reputations: dict[str, float] | None


class Roadside(Rsu):
    vehicle_count: int = Field(description="The live vehicles that use it.")
    vehicles: list[str] = Field(description=f"The first {_NAMES_SHOWN} of them.")


class Overview(BaseModel):
    """What the dashboard polls. It needs no store, and its size does not grow with the fleet or the run."""

    run: str
    time: float
    status: Status
    quorum: int = Field(description="The RSUs that a round needs: t, or t + 1 if each must be verified.")
    store_trouble: str | None = Field(description="Why the store is out of reach.")
    rsus: list[Roadside]
    vehicles: list[Vehicle] = Field(description="One page: the silent first, then by rising reputation.")
    vehicles_found: int
    vehicles_known: int = Field(description="Not counting the revoked.")
    rounds_ended: int
    rounds_unscored: list[int] = Field(description="Those whose models wait to be evaluated.")
    last_event_at: float | None
    safety_report_at: float | None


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


async def records(leader: Leader, numbers: Sequence[int]) -> AsyncIterator[RoundRecord]:
    """A few at a time: a large fleet's records take long to parse, and the rounds share this event loop."""
    for start in range(0, len(numbers), _ROUNDS_PER_READ):
        for record in await leader.archive.rounds(numbers[start : start + _ROUNDS_PER_READ]):
            yield record


async def with_history(leader: Leader, vehicle: Vehicle, rounds: int) -> VehicleDetail:
    history = [
        Judgement(
            round=record.number,
            reputation=record.scores[vehicle.name].reputation,
            selected=vehicle.name in record.selected,
            reason=record.rejected.get(vehicle.name),
        )
        async for record in records(leader, ended_rounds(leader)[-rounds:])
        if vehicle.name in record.scores
    ]
    return VehicleDetail(**dict(vehicle), history=history)


def summary(record: RoundRecord, *, with_reputations: bool) -> RoundSummary:
    reputations = {name: round(score.reputation, 3) for name, score in record.scores.items()}
    return RoundSummary(
        number=record.number,
        state=record.state,
        reason=record.reason,
        selected_count=len(record.selected),
        rejected_count=len(record.rejected),
        rejected=dict(islice(record.rejected.items(), _NAMES_SHOWN)),
        rsus=record.rsus,
        wrong_rsus=record.wrong_rsus,
        verified=record.verified,
        seconds=record.seconds,
        metrics=record.metrics,
        reputations=reputations if with_reputations else None,
    )


def overview(leader: Leader, find: str, page: slice, safety_report_at: float | None) -> Overview:
    fleet, everyone, events = leader.coordinator.fleet, vehicles(leader), leader.timeline.events
    found = [vehicle for vehicle in everyone if find.casefold() in vehicle.name.casefold()]
    found.sort(key=lambda vehicle: (vehicle.revoked, vehicle.alive, vehicle.reputation))
    return Overview(
        run=fleet.run,
        time=time.time(),
        status=status(leader),
        quorum=fleet.policy.quorum,
        store_trouble=leader.archive.trouble,
        rsus=[_roadside(rsu, everyone) for rsu in rsus(leader)],
        vehicles=found[page],
        vehicles_found=len(found),
        vehicles_known=sum(not vehicle.revoked for vehicle in everyone),
        rounds_ended=len(ended_rounds(leader)),
        rounds_unscored=list(leader.unevaluated),
        last_event_at=events[-1].time if events else None,
        safety_report_at=safety_report_at,
    )


def _roadside(rsu: Rsu, everyone: list[Vehicle]) -> Roadside:
    users = [vehicle.name for vehicle in everyone if vehicle.alive and vehicle.rsu == rsu.name]
    return Roadside(**dict(rsu), vehicle_count=len(users), vehicles=users[:_NAMES_SHOWN])


def _faults(leader: Leader) -> dict[str, list[Event]]:
    faults: dict[str, list[Event]] = {}
    for event in leader.timeline.events:
        if event.is_fault:
            faults.setdefault(event.subject, []).append(event)
    return faults
