"""What the reputation service stores: the journal that it resumes from, and a record of each round."""

import functools
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field

from wayside.proto.v1.round_pb2 import Notice, Publication, Signed, SketchRequest, Terms
from wayside.protocol.fleet import Fleet
from wayside.protocol.rounds import Round
from wayside.protocol.wire import Hex, Stored, digest, parse
from wayside.selection.cohort import Attendance
from wayside.selection.evidence import Scores
from wayside.selection.reputation import Standing

Phase = Literal["upload", "score", "seal"]


class Revisable(Stored):
    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class Listed(Revisable):
    """An update that was receipted before the round closed."""

    envelope: Hex
    model_age: int
    scaled_down: list[str]
    norms: dict[str, float] = Field(default_factory=dict)
    """By segment, as its sketch estimates them; empty until it is scored."""
    scores: Scores | None = None


@functools.lru_cache(maxsize=4)
def _read_round(signed: bytes) -> Round:
    """The terms name the whole cohort, and every report and REST call looks at them."""
    payload = parse(Signed, signed).payload
    return Round(digest(payload), parse(Terms, payload))


class OpenRound(Revisable):
    signed: Hex
    """The signed terms as they were first sent; signing again would give other bytes."""
    phase: Phase = "upload"
    deadline: float
    listed: dict[str, Listed] = Field(default_factory=dict)
    sketch_key: Hex = Field(default=b"", repr=False)
    rejected: dict[str, str] = Field(default_factory=dict)
    blame: dict[str, float] = Field(default_factory=dict)
    """From 0 to 1, for each vehicle that the round has judged."""
    gradients: dict[str, Hex] = Field(default_factory=dict)
    """The judges' envelopes, in private mode."""
    sketch_sum: Hex = Field(default=b"", repr=False)
    sketches_verified: bool = False
    wrong_rsus: list[str] = Field(default_factory=list)

    @property
    def terms(self) -> Terms:
        """Shared among callers: copy them to change them."""
        return _read_round(self.signed).terms

    @property
    def hash(self) -> bytes:
        return _read_round(self.signed).hash

    @property
    def chosen(self) -> dict[str, Listed]:
        return {vehicle: listed for vehicle, listed in self.listed.items() if vehicle not in self.rejected}

    @property
    def listing(self) -> SketchRequest:
        names = [*(listed.envelope for listed in self.chosen.values()), *self.gradients.values()]
        return SketchRequest(round=self.hash, envelopes=names, key=self.sketch_key)

    @property
    def is_under_review(self) -> bool:
        return self.phase == "score" and bool(self.terms.committee)


class Journal(Revisable):
    format: Literal[1] = 1
    revision: int = 1
    last_number: int = 0
    rounds_published: int = 0
    models: list[Hex]
    """The last few published, newest first."""
    publication: Hex
    bounds: list[float]
    standings: dict[str, Standing] = Field(default_factory=dict)
    attendance: dict[str, Attendance] = Field(default_factory=dict)
    labels: dict[str, Hex] = Field(default_factory=dict, repr=False)
    """In committee mode, each vehicle's latest signed header, which vouches for its sealing key."""
    paused: bool = False
    deny_list: Hex = b""
    round: OpenRound | None = None

    @classmethod
    def first(cls, fleet: Fleet, model: bytes) -> "Journal":
        return cls(
            models=[model],
            publication=Publication(model=model).SerializeToString(),
            bounds=[segment.first_bound for segment in fleet.segments],
        )

    def reputations(self, vehicles: Iterable[str]) -> dict[str, float]:
        return {vehicle: self.standings.get(vehicle, Standing()).reputation for vehicle in vehicles}

    def notice(self, run: str) -> Notice:
        return Notice(
            run=run,
            revision=self.revision,
            publication=parse(Publication, self.publication),
            round=parse(Signed, self.round.signed) if self.round else None,
            uploads_open=self.round is not None and self.round.phase == "upload",
            deny_list=parse(Signed, self.deny_list) if self.deny_list else None,
            listing=self.round.listing if self.round and self.round.is_under_review else None,
        )


class VehicleScore(Stored):
    reputation: float
    """After this round."""
    model_age: int | None = None
    norms: dict[str, float] = Field(default_factory=dict)
    hybrid: Scores | None = None
    blame: float | None = None
    """From 0 to 1: what this round holds against it."""


class RoundRecord(Revisable):
    number: int
    state: Literal["published", "aborted", "open"]
    reason: str | None = None
    """Why it was aborted."""
    selected: list[str] = Field(default_factory=list)
    rejected: dict[str, str] = Field(default_factory=dict)
    absent: list[str] = Field(default_factory=list)
    judges: list[str] = Field(default_factory=list)
    scaled_down: dict[str, list[str]] = Field(default_factory=dict)
    """The segments that each vehicle scaled down to fit their bounds."""
    rsus: list[str] = Field(default_factory=list)
    wrong_rsus: list[str] = Field(default_factory=list)
    verified: bool = False
    opened_at: float
    seconds: float
    model: Hex | None = None
    bounds: dict[str, float] = Field(default_factory=dict)
    scores: dict[str, VehicleScore] = Field(default_factory=dict)
    metrics: dict[str, float] | None = None
    """The published model's scores, once it has been evaluated."""
