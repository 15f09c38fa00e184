"""An RSU's two answers in a round, computed from the envelopes that it pledged."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack

import numpy as np

from wayside.proto.v1.round_pb2 import KIND_UPDATE, SketchRequest, SketchShare
from wayside.protocol.fleet import Fleet
from wayside.protocol.roadside import Held
from wayside.sharing.field import Elements, P
from wayside.sharing.shares import Body, ShareReader
from wayside.sharing.sketch import Sketcher
from wayside.sharing.summing import add_shares

_OPEN_AT_ONCE = 32
"""Each open envelope takes a descriptor and a buffer, and each batch draws the sketch's slots again."""


class Answers:
    """One round's arithmetic. It takes long, so a service calls it off its event loop, one call at a time.

    Sketching keeps the sum of the updates that it saw. Most are then chosen, so sealing only takes out
    the rejected ones instead of computing every share again.
    """

    def __init__(
        self, fleet: Fleet, point: int, open_body: Callable[[bytes], AbstractContextManager[Body]]
    ) -> None:
        self._fleet, self._point, self._open_body = fleet, point, open_body
        self._total: Elements | None = None
        self._summed: dict[bytes, Held] = {}
        self._sketches: dict[bytes, bytes] = {}

    def sketches(self, request: SketchRequest, envelopes: Sequence[Held]) -> list[SketchShare]:
        """The ledger allows one key per round, so a repeated request is answered from memory."""
        if not self._sketches.keys() >= (names := {held.name: held for held in envelopes}).keys():
            total = self._zeros()
            sketches = self._add(total, envelopes, 1, Sketcher(request.key, self._fleet.sketch_shapes))
            self._sketches = {name: sketch.tobytes() for name, sketch in zip(names, sketches, strict=True)}
            self._total = total
            self._summed = {name: held for name, held in names.items() if held.header.kind == KIND_UPDATE}
        return [
            SketchShare(envelope=name, elements=self._sketches.get(name, b"")) for name in request.envelopes
        ]

    def sum(self, envelopes: Sequence[Held]) -> Elements:
        chosen = {held.name: held for held in envelopes}
        if self._total is not None and chosen.keys() == self._summed.keys():
            return self._total
        # Work on a copy: a read that fails half-way must not leave a wrong total for the next request.
        total = self._zeros() if self._total is None else self._total.copy()
        self._add(total, [held for name, held in self._summed.items() if name not in chosen], P - 1)
        self._add(total, [held for name, held in chosen.items() if name not in self._summed], 1)
        self._total, self._summed = total, chosen
        return total

    def _zeros(self) -> Elements:
        return np.zeros(sum(self._fleet.sizes), np.uint32)

    def _add(
        self, total: Elements, envelopes: Sequence[Held], factor: int, sketcher: Sketcher | None = None
    ) -> list[Elements]:
        sketches, remaining = [], iter(envelopes)
        while batch := list(itertools.islice(remaining, _OPEN_AT_ONCE)):
            with ExitStack() as files:
                readers = [
                    ShareReader(
                        self._fleet.scheme,
                        self._point,
                        held.seeds,
                        files.enter_context(self._open_body(held.name)),
                    )
                    for held in batch
                ]
                factors = [factor if held.header.kind == KIND_UPDATE else 0 for held in batch]
                sketches += add_shares(total, readers, factors, sketcher)
        return sketches
