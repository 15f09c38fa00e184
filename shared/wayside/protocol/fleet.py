"""The fleet file: all that privacy rests on, signed by the offline CA so that no service can loosen it."""

import json
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, ValidationError, model_validator

from wayside.errors import InputError
from wayside.protocol.identity import key_from_bytes
from wayside.protocol.layout import MAX_SEGMENTS, Segment
from wayside.protocol.wire import Hex, Refused, SigningKey, Stored, VerifyingKey, sign, verify
from wayside.sharing.field import ELEMENT_BYTES, Elements
from wayside.sharing.recovery import Recovered, recover
from wayside.sharing.shares import Scheme
from wayside.sharing.sketch import SketchShape

FORMAT = 1
MAX_RSUS = 9
MAX_COHORT = 1_000
MAX_JUDGES = 7
MAX_MODEL_BYTES = 2**31

Scoring = Literal["private", "committee"]
Value = TypeVar("Value")


class Rsu(Stored):
    name: str
    address: str
    """Where others dial it, as HOST:PORT. It may bind another."""
    signing_key: Hex
    sealing_key: Hex

    @property
    def key(self) -> VerifyingKey:
        return key_from_bytes(self.signing_key)


class Policy(Stored):
    """The choices that a fleet's owner makes at `init`."""

    threshold: int = 3
    smallest_cohort: int = 3
    publish_unverified: bool = True
    """Whether exactly t answers, which nothing can check, may publish."""
    scoring: Scoring = "private"
    judges: int = 3
    """K: the most vehicles that judge a round. In committee mode they see every model."""
    momentum: float = 0.0
    """The share of the last global step that the next one repeats."""
    clock_skew_s: float = Field(default=5.0, ge=0)

    @property
    def quorum(self) -> int:
        """The answers that a step needs."""
        return self.threshold + (not self.publish_unverified)

    def check(self, rsus: int) -> None:
        if not 2 <= rsus <= MAX_RSUS:
            raise InputError(f"a fleet has 2 to {MAX_RSUS} RSUs, not {rsus}")
        if not rsus // 2 < self.threshold <= rsus:
            raise InputError(
                f"a threshold of {self.threshold} is impossible with {rsus} RSUs: it must be more than half "
                f"of them and at most all, so from {rsus // 2 + 1} to {rsus}"
            )
        if self.quorum > rsus:
            raise InputError(f"verifying a round takes {self.quorum} RSUs, and the fleet has {rsus}")
        if not 2 <= self.smallest_cohort <= MAX_COHORT:
            raise InputError(f"the smallest cohort is 2 to {MAX_COHORT} vehicles, not {self.smallest_cohort}")
        if not 0 <= self.judges <= MAX_JUDGES:
            raise InputError(f"a round has 0 to {MAX_JUDGES} judges, not {self.judges}")
        if not 0 <= self.momentum < 1:
            raise InputError(f"the momentum is at least 0 and below 1, not {self.momentum}")


class Fleet(Stored):
    run: str
    policy: Policy
    rsus: list[Rsu]
    """An RSU's point on the polynomial is its place here, from 1."""
    reputation_key: Hex
    task: str
    task_options: dict[str, str]
    largest_model_bytes: int = Field(gt=0, le=MAX_MODEL_BYTES)
    segments: list[Segment] = Field(min_length=1, max_length=MAX_SEGMENTS)

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.policy.check(len(self.rsus))
        return self

    @cached_property
    def scheme(self) -> Scheme:
        return Scheme(self.policy.threshold, len(self.rsus))

    @cached_property
    def points(self) -> dict[str, int]:
        return {rsu.name: point for point, rsu in enumerate(self.rsus, start=1)}

    @cached_property
    def sizes(self) -> list[int]:
        return [segment.size for segment in self.segments]

    @cached_property
    def sketch_shapes(self) -> list[SketchShape]:
        return [segment.sketch for segment in self.segments]

    @property
    def body_bytes(self) -> int:
        return sum(self.sizes) * ELEMENT_BYTES

    @property
    def copies(self) -> int:
        """An envelope on this many disks is within reach of any t RSUs."""
        return len(self.rsus) - self.policy.threshold + 1

    @property
    def service_key(self) -> VerifyingKey:
        return key_from_bytes(self.reputation_key)

    def rsu(self, name: str) -> Rsu:
        if name not in self.points:
            raise Refused(f"the fleet file lists no RSU named {name!r}")
        return self.rsus[self.points[name] - 1]

    def recover(self, shares: Mapping[str, Elements]) -> Recovered:
        return recover({self.points[rsu]: share for rsu, share in shares.items()}, self.policy.threshold)

    def names(self, points: Iterable[int]) -> list[str]:
        return [self.rsus[point - 1].name for point in points]

    def by_segment(self, values: Iterable[Value]) -> dict[str, Value]:
        return {segment.name: value for segment, value in zip(self.segments, values, strict=True)}

    def to_signed_json(self, ca_key: SigningKey) -> bytes:
        content = {"format": FORMAT, "fleet": self.model_dump(mode="json")}
        signature = sign(ca_key, "fleet file", _canonical(content))
        return json.dumps(content | {"signature": signature.hex()}, indent=2).encode() + b"\n"

    @classmethod
    def from_signed_json(cls, text: bytes, ca_key: VerifyingKey) -> "Fleet":
        try:
            content = dict(json.loads(text))
            if content["format"] != FORMAT:
                raise InputError(
                    f"the fleet file has format {content['format']}; this release reads {FORMAT}"
                )
            signature = bytes.fromhex(content.pop("signature"))
            verify(ca_key, "fleet file", _canonical(content), signature)
            return cls.model_validate(content["fleet"])
        except Refused:
            raise InputError("the fleet file was edited, or signed by another fleet's CA") from None
        except (ValidationError, ValueError, TypeError, KeyError, RecursionError) as error:
            raise InputError(f"the fleet file is damaged: {error}") from None


def _canonical(content: dict[str, Any]) -> bytes:
    """The signature covers the values, so line ends and indentation may change."""
    return json.dumps(content, sort_keys=True, separators=(",", ":")).encode()
