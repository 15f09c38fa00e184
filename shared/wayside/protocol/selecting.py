"""Steps 4 and 5: from the RSUs' shares of the sketches to the set that is summed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wayside.proto.v1.round_pb2 import Review
from wayside.protocol.fleet import Fleet
from wayside.protocol.journal import OpenRound
from wayside.protocol.layout import STATISTICS, STEM, TRUNK
from wayside.protocol.reviews import gains_of
from wayside.protocol.wire import digest
from wayside.selection import hybrid
from wayside.selection.evidence import Evidence, Points, Verdict
from wayside.selection.norms import oversize
from wayside.selection.reputation import Standing
from wayside.sharing import fixed_point
from wayside.sharing.field import Elements, combine, from_bytes
from wayside.sharing.recovery import SharesDisagree
from wayside.sharing.sketch import Sketcher, to_points

Sketches = Mapping[bytes, bytes]
"""One RSU's share of each envelope's sketch, by the envelope's name; empty where it objects."""


@dataclass(frozen=True)
class Selection:
    """It takes long and touches no shared state, so a service runs it off its event loop."""

    fleet: Fleet
    round: OpenRound
    answers: Mapping[str, Sketches] = field(repr=False)
    reviews: Mapping[str, Review]
    revoked: Collection[str]
    standings: Mapping[str, Standing] | None
    """None for a baseline strategy, which checks only the norms."""

    def run(self, last_step: Callable[[], fixed_point.Reals | None]) -> OpenRound | SharesDisagree:
        """`last_step` gives the newest model less the one before it."""
        fleet, round_ = self.fleet, self.round
        answers = self._without_stallers()
        rejected = round_.rejected | self._unusable(answers)
        names = {v: entry.envelope for v, entry in round_.listed.items() if v not in rejected}
        if not names:
            return round_.but(rejected=rejected)
        probes = {
            judge: name
            for judge, name in round_.gradients.items()
            if judge not in self.revoked and all(answer[name] for answer in answers.values())
        }
        wanted = [*names.values(), *probes.values()]
        try:
            recovered = fleet.recover(
                {
                    rsu: from_bytes(b"".join(answer[name] for name in wanted))
                    for rsu, answer in answers.items()
                }
            )
        except SharesDisagree:
            return SharesDisagree()
        opened = dict(zip(wanted, recovered.secret.reshape(len(wanted), -1), strict=True))
        sketches = {vehicle: opened[name] for vehicle, name in names.items()}
        round_ = self._checked(round_.but(rejected=rejected), sketches)
        if self.standings is not None and round_.chosen:
            evidence = Evidence(
                updates={vehicle: self._points(sketches[vehicle]) for vehicle in round_.chosen},
                ages={vehicle: entry.model_age for vehicle, entry in round_.chosen.items()},
                standings={v: self.standings.get(v, Standing()) for v in round_.terms.invited},
                stem=STEM,
                heads={segment.name for segment in fleet.segments} - {TRUNK, STEM, STATISTICS},
                last_step=None if (step := last_step()) is None else self._sketch_of(step),
                gradients={judge: self._points(opened[name]) for judge, name in probes.items()},
                gains=self._gains(round_),
            )
            round_ = _judged(round_, hybrid.judge(evidence, fleet.policy.smallest_cohort))
        accepted = [sketches[vehicle] for vehicle in round_.chosen]
        return round_.but(
            phase="seal",
            sketch_sum=combine(accepted, [1] * len(accepted)).tobytes() if accepted else b"",
            sketches_verified=recovered.verified,
            wrong_rsus=fleet.names(recovered.wrong),
        )

    def _without_stallers(self) -> Mapping[str, Sketches]:
        """An objection drops the envelope, not the RSU, or a vehicle could make a round unverified.

        But one RSU that objects to everything must not abort rounds that the others can verify without it.
        """
        policy, answers = self.fleet.policy, self.answers
        names = [entry.envelope for entry in self.round.chosen.values()]
        left = sum(all(answer[name] for answer in answers.values()) for name in names)
        others = {rsu: answer for rsu, answer in answers.items() if all(answer[name] for name in names)}
        return others if left < policy.smallest_cohort and len(others) > policy.threshold else answers

    def _unusable(self, answers: Mapping[str, Sketches]) -> dict[str, str]:
        reasons = {}
        for vehicle, entry in self.round.listed.items():
            if vehicle in self.revoked:
                reasons[vehicle] = "it was revoked"
            elif objectors := [rsu for rsu in sorted(answers) if not answers[rsu][entry.envelope]]:
                reasons[vehicle] = f"nobody could supply the seeds of {', '.join(objectors)}"
        return reasons

    def _checked(self, round_: OpenRound, sketches: Mapping[str, Elements]) -> OpenRound:
        """Reject the offences that one update shows by itself."""
        listed, offences, bounds = dict(round_.listed), {}, round_.terms.bounds
        seen = [
            {(each.envelope, each.sketch) for each in review.findings} for review in self.reviews.values()
        ]
        for vehicle, sketch in sketches.items():
            norms = {name: float(np.linalg.norm(point)) for name, point in self._points(sketch).items()}
            listed[vehicle] = listed[vehicle].but(norms=norms)
            missed = sum((listed[vehicle].envelope, digest(sketch.tobytes())) not in each for each in seen)
            if reason := oversize(norms, bounds):
                offences[vehicle] = reason
            elif missed > max(1, len(round_.terms.judges) / 2):  # One judge's word convicts nobody.
                offences[vehicle] = "the committee did not receive the update that it shared"
        return round_.but(
            listed=listed,
            rejected=round_.rejected | offences,
            blame=round_.blame | dict.fromkeys(offences, 1.0),
        )

    def _gains(self, round_: OpenRound) -> dict[str, dict[str, dict[str, float]]]:
        authors = {entry.envelope: vehicle for vehicle, entry in round_.chosen.items()}
        return {
            judge: {
                authors[each.envelope]: gains_of(each) for each in review.findings if each.envelope in authors
            }
            for judge, review in self.reviews.items()
            if judge not in self.revoked
        }

    def _points(self, sketch: Elements, scales: Sequence[float] | None = None) -> Points:
        return self.fleet.by_segment(to_points(sketch, self.fleet.sketch_shapes, scales or self._scales))

    @cached_property
    def _scales(self) -> Sequence[float]:
        return self.round.terms.scales

    def _sketch_of(self, step: fixed_point.Reals) -> Points:
        sizes = self.fleet.sizes
        scales = [fixed_point.scale_for(norm or 1.0, 2) for norm in fixed_point.norms(step, sizes)]
        elements = fixed_point.encode(step, sizes, scales, dither=self.round.sketch_key)
        return self._points(
            Sketcher(self.round.sketch_key, self.fleet.sketch_shapes).sketch(elements), scales
        )


def _judged(round_: OpenRound, verdicts: Mapping[str, Verdict]) -> OpenRound:
    return round_.but(
        listed=round_.listed | {v: round_.listed[v].but(scores=each.scores) for v, each in verdicts.items()},
        rejected=round_.rejected | {v: each.reason for v, each in verdicts.items() if each.reason},
        blame=round_.blame | {v: each.blame for v, each in verdicts.items() if each.blame is not None},
    )
