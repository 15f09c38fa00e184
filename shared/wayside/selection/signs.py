"""Algorithm 1's scores, and how far each one sets an update apart from the usual ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wayside.selection.evidence import Evidence, Floats, Scores
from wayside.selection.norms import damping_at
from wayside.selection.robust import standardise, weighted_median

# The least that honest updates are taken to differ, beside the sketch's own noise.
_SIZE_SPREAD = 0.10
_HEAD_SIZE_SPREAD = 0.12
_STEM_AGREEMENT_SPREAD = 0.05
_AGREEMENT_SPREAD = 0.09
_HEAD_AGREEMENT_SPREAD = 0.15
_ORDINARY_STEM_WEIGHT = 0.4
_TWIN_SPREAD = 0.15
_REPLAY_SPREAD = 0.15
_GAIN_SPREAD = 0.04
_SPREADS_PER_ROUND_OF_AGE = 0.5
_AGREES = 0.8
"""Falling short of a closer agreement than this is no sign of anything."""
_FOLLOWS = 0.5
"""Honest updates follow the last global step as closely as this."""
_CLOSEST = 0.999


@dataclass(frozen=True)
class Sign:
    """One way of being bad: its words, and each update's distance that way, in honest spreads."""

    words: str
    distances: Floats


class Scorecard:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence, self.vehicles = evidence, list(evidence.updates)
        self.ages = np.array([evidence.ages[vehicle] for vehicle in self.vehicles])
        self._sizes, self._directions, self._cosines = {}, {}, {}
        for segment in evidence.segments:
            points = np.stack([evidence.updates[vehicle][segment] for vehicle in self.vehicles])
            norms = np.linalg.norm(points, axis=1) / list(map(damping_at, self.ages))
            self._sizes[segment] = np.log(np.where(norms > 0, norms, np.nan))
            self._directions[segment] = directions = _unit(points)
            self._cosines[segment] = directions @ directions.T
            np.fill_diagonal(self._cosines[segment], np.nan)
        self._accuracy = self._first_order_accuracy() | self._tested_accuracy()

    @property
    def is_empty(self) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(list(self._sizes.values())).all(axis=0))

    def signs(self, usual: NDArray[np.bool_]) -> list[Sign]:
        return [Sign(words, distances.clip(min=0)) for words, distances in self._signs(usual)]

    def scores(self, usual: NDArray[np.bool_], suspicions: Floats) -> list[Scores]:
        indirect = {head: self._indirect(head, usual) for head in self._accuracy}
        similarity = {segment: self._similarity(segment, usual) for segment in self._cosines}
        return [
            Scores(
                accuracy={head: _known(by_judge, index) for head, by_judge in self._accuracy.items()},
                indirect=_known(indirect, index),
                similarity=_known(similarity, index),
                suspicion=round(float(suspicion), 2),
            )
            for index, suspicion in enumerate(suspicions)
        ]

    def _signs(self, usual: NDArray[np.bool_]) -> Iterator[tuple[str, Floats]]:
        def above(values: Floats, *spreads: float) -> Floats:
            return standardise(values, values[usual], float(np.linalg.norm(spreads)))

        growth = np.stack([standardise(sizes, sizes[usual], _SIZE_SPREAD) for sizes in self._sizes.values()])
        yield "it is far larger than the others", np.median(growth, axis=0)
        for segment, directions in self._directions.items():
            noise = directions.shape[1] ** -0.5
            if segment in self.evidence.heads:  # Night alone triples the change in the first layers.
                size = above(self._sizes[segment], _HEAD_SIZE_SPREAD, noise)
                yield f"its {segment} segment is far larger than the others'", size
            yield f"its {segment} segment disagrees with the others'", self._disagreement(segment, usual)
            twin = _angle(np.fmax.reduce(self._cosines[segment], axis=1))
            yield f"its {segment} segment is nearly the same as another's", above(twin, _TWIN_SPREAD, noise)
            if (step := self.evidence.last_step) is not None:
                replay = _angle((directions @ _unit(step[segment])).clip(min=_FOLLOWS))
                yield (
                    f"its {segment} segment replays the last global step",
                    above(replay, _REPLAY_SPREAD, noise),
                )
        for head in self._accuracy:
            yield f"the judges found that it harms the {head}", -np.nan_to_num(self._indirect(head, usual))
        yield "it was trained from an old model", _SPREADS_PER_ROUND_OF_AGE * self.ages

    def _disagreement(self, segment: str, usual: NDArray[np.bool_]) -> Floats:
        values = -_angle(self._similarity(segment, usual).clip(max=_AGREES))
        noise = self._directions[segment].shape[1] ** -0.5 / 3  # It is a median of several cosines.
        if segment != self.evidence.stem:
            least = _HEAD_AGREEMENT_SPREAD if segment in self.evidence.heads else _AGREEMENT_SPREAD
            return standardise(values, values[usual], np.hypot(least, noise))
        # Late in training, weather turns the stem's change and night enlarges it. A bad camera does both.
        growth = standardise(self._sizes[segment], self._sizes[segment][usual], _SIZE_SPREAD)
        weight = np.interp(growth, [0, 3], [_ORDINARY_STEM_WEIGHT, 1])
        return weight * standardise(values, values[usual], np.hypot(_STEM_AGREEMENT_SPREAD, noise))

    def _similarity(self, segment: str, usual: NDArray[np.bool_]) -> Floats:
        """The median, because a few updates that agree closely would own a mean."""
        return weighted_median(self._cosines[segment][:, usual], self._weights(self.vehicles)[usual])

    def _indirect(self, head: str, usual: NDArray[np.bool_]) -> Floats:
        """Each judge's scores in its own spreads, so that none outweighs the others by exaggerating."""
        judged = self._accuracy[head]
        least = _GAIN_SPREAD if self.evidence.gains else self._directions[head].shape[1] ** -0.5
        scores = np.stack(
            [
                np.where(np.isnan(each), np.nan, standardise(each, each[usual], least))
                for each in judged.values()
            ],
            1,
        )
        # To condemn takes most of the reputation and most of the judges, or one reputable liar would do.
        weightings = self._weights(list(judged)), np.ones(len(judged))
        combined = np.maximum(*(weighted_median(scores, weights) for weights in weightings))
        return np.where((~np.isnan(scores)).sum(1) > 1, combined, np.nan)  # One judge's word is not enough.

    def _first_order_accuracy(self) -> dict[str, dict[str, Floats]]:
        """A step against a judge's gradient lowers its loss."""
        return {
            segment: {
                judge: self._but_own(judge, -directions @ _unit(gradient[segment]))
                for judge, gradient in self.evidence.gradients.items()
            }
            for segment, directions in self._directions.items()
            if self.evidence.gradients
        }

    def _tested_accuracy(self) -> dict[str, dict[str, Floats]]:
        accuracy: dict[str, dict[str, Floats]] = {}
        named = Counter(
            head for gains in self.evidence.gains.values() for head in set().union(*gains.values())
        )
        heads = {head for head, judges in named.items() if judges > 1}  # A lone judge can invent none.
        for judge, gains in self.evidence.gains.items():
            for head in sorted(heads & {head for by_head in gains.values() for head in by_head}):
                scores = np.array([gains.get(vehicle, {}).get(head, np.nan) for vehicle in self.vehicles])
                accuracy.setdefault(head, {})[judge] = self._but_own(judge, scores)
        return accuracy

    def _but_own(self, judge: str, scores: Floats) -> Floats:
        return np.where([vehicle == judge for vehicle in self.vehicles], np.nan, scores)

    def _weights(self, vehicles: list[str]) -> Floats:
        return np.array([self.evidence.standings[vehicle].reputation for vehicle in vehicles])


def _unit(points: Floats) -> Floats:
    """NaN for a segment that did not change: a vehicle need not have labels for every head."""
    norms = np.linalg.norm(points, axis=-1, keepdims=True)
    return np.asarray(points / np.where(norms > 0, norms, np.nan))


def _angle(cosines: Floats) -> Floats:
    """Fisher's transform, under which a sketch's noise is the same at every cosine."""
    return np.asarray(np.arctanh(cosines.clip(-_CLOSEST, _CLOSEST)))


def _known(columns: dict[str, Floats], index: int) -> dict[str, float]:
    return {name: round(float(each[index]), 3) for name, each in columns.items() if not np.isnan(each[index])}
