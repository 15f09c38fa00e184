"""Algorithm 1: from scores, by K-means, to the updates that are left out and the blame for each."""

import math

import numpy as np
from numpy.typing import NDArray

from wayside.selection.clusters import two_means
from wayside.selection.evidence import Evidence, Floats, Verdict
from wayside.selection.reputation import NEUTRAL
from wayside.selection.signs import Scorecard, Sign

_USUAL_SHARE = 0.7
_ORDINARY = 1.0
"""So much of each distance is chance. Without this, many small ones would add up to a large one."""
_APART = 4.5
"""K-means always finds two clusters. One is dropped only if it lies this far out."""
_DOUBTFUL = 2.0
"""Blame begins here, and is whole at `_APART`."""
_BEYOND_DOUBT = 2 * _APART


def judge(evidence: Evidence, smallest: int) -> dict[str, Verdict]:
    card = Scorecard(evidence)
    standings = [evidence.standings[vehicle] for vehicle in card.vehicles]
    distrusted = np.array([standing.is_distrusted for standing in standings])
    usual = _usual(card, ~distrusted & ~card.is_empty)
    signs = card.signs(usual)
    points = _points(signs)
    suspicions, apart = np.linalg.norm(points, axis=1), _apart(points)
    reasons: list[str | None] = []
    for index, suspicion in enumerate(suspicions):
        if card.is_empty[index]:
            reasons.append("its update changes nothing")
        elif apart[index] and suspicion >= _DOUBTFUL:
            reasons.append(_strongest(signs, index))
        elif distrusted[index]:
            reasons.append(
                f"its reputation is {standings[index].reputation:.2f}; it is selected again from {NEUTRAL}"
            )
        else:
            reasons.append(None)
    # Doubt is no reason to lose a whole round, but no round is worth taking in clear poison.
    for index in np.argsort(suspicions):
        if reasons.count(None) < smallest and suspicions[index] < _BEYOND_DOUBT:
            reasons[index] = None
    blames = np.where(card.is_empty, 1, np.interp(suspicions, [_DOUBTFUL, _APART], [0, 1]))
    return {
        vehicle: Verdict(scores, reason, None if age else round(float(blame), 3))
        for vehicle, scores, reason, blame, age in zip(
            card.vehicles, card.scores(usual, suspicions), reasons, blames, card.ages, strict=True
        )
    }


def _usual(card: Scorecard, candidates: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The least suspicious, who set the honest spread. Attackers among them would widen it."""
    usual = candidates = candidates if candidates.any() else ~candidates
    count = min(math.ceil(_USUAL_SHARE * candidates.size), candidates.sum())
    for _ in range(2):
        suspicions = np.where(candidates, np.linalg.norm(_points(card.signs(usual)), axis=1), np.inf)
        usual = suspicions <= np.sort(suspicions)[count - 1]
    return usual


def _apart(points: Floats) -> NDArray[np.bool_]:
    """Split off one cluster after another, since the worst kind of attacker hides the milder ones."""
    kept = np.ones(len(points), bool)
    while True:
        far = kept.copy()
        far[kept] = two_means(points[kept])
        if not far.any() or 2 * (rest := kept & ~far).sum() <= len(points):
            return ~kept
        # Chance carries one update further than it carries the mean of several.
        if np.linalg.norm(points[far].mean(0) - points[rest].mean(0)) < _APART / min(far.sum(), 3) ** 0.25:
            return ~kept
        kept = rest


def _points(signs: list[Sign]) -> Floats:
    return (np.stack([sign.distances for sign in signs], 1) - _ORDINARY).clip(min=0)


def _strongest(signs: list[Sign], index: int) -> str:
    sign = max(signs, key=lambda sign: sign.distances[index])
    return f"{sign.words} ({sign.distances[index]:.1f} honest spreads)"
