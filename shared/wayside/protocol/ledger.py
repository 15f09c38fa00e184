"""An RSU's memory of what it has promised. Only the newest round counts: older ones are refused."""

from collections.abc import Sequence
from typing import Literal

from wayside.protocol.rounds import Round
from wayside.protocol.wire import Hex, Refused, Stored, digest


class Ledger(Stored):
    format: Literal[1] = 1
    trusts_from: float
    """Envelopes dated earlier may have been summed by this RSU before its disk was wiped."""
    number: int = 0
    round: Hex = b""
    listing: Hex = b""
    """The hash of the sketch key and the list that it was drawn for."""
    chosen: Hex = b""
    """The hash of the set that was summed."""
    revoked: frozenset[str] = frozenset()

    def entering(self, round_: Round) -> "Ledger":
        number = round_.terms.number
        if number < self.number:
            raise Refused(f"round {number} is older than round {self.number}, which this RSU has seen")
        if number > self.number:
            return self.model_copy(
                update={"number": number, "round": round_.hash, "listing": b"", "chosen": b""}
            )
        if round_.hash != self.round:
            raise Refused(f"round {number} was already opened on other terms")
        return self

    def with_listing(self, envelopes: Sequence[bytes], key: bytes) -> "Ledger":
        listing = digest(_set_hash(envelopes) + key)
        if self.listing not in (b"", listing):
            raise Refused(f"round {self.number} already has another list or sketch key")
        return self.model_copy(update={"listing": listing})

    def with_chosen(self, envelopes: Sequence[bytes]) -> "Ledger":
        if self.chosen not in (b"", chosen := _set_hash(envelopes)):
            raise Refused(f"round {self.number} was already sealed with another set")
        return self.model_copy(update={"chosen": chosen})


def _set_hash(envelopes: Sequence[bytes]) -> bytes:
    return digest(b"".join(sorted(map(digest, envelopes))))
