"""The exact probability of a top event, and how much each basic event matters to it."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from wayside.safety.trees.diagram import Diagram
from wayside.safety.trees.table import complements


@dataclass(frozen=True)
class Importance:
    """A ratio is None where its denominator is zero."""

    event: str
    probability: float
    # P(top | event) - P(top | no event)
    birnbaum: float
    # The share of the top's probability that goes if the event cannot occur.
    fussell_vesely: float | None
    risk_achievement_worth: float | None
    risk_reduction_worth: float | None


class Quantification:
    """Every edge holds its own probability, complements too: 1 - p would lose a p of 1e-13."""

    def __init__(self, diagram: Diagram, probabilities: Mapping[str, float]) -> None:
        self._diagram, self._probabilities = diagram, probabilities
        self._chance = chance = np.zeros(diagram.table.edge_count)
        chance[diagram.table.true_edges] = 1
        for variable, edges, high, low in diagram.table.levels:
            yes, no = self._odds(variable)
            chance[edges] = yes * chance[high] + no * chance[low]
            chance[complements(edges)] = yes * chance[high ^ 1] + no * chance[low ^ 1]
        self.probability = min(1.0, float(chance[diagram.table.roots[0]]))

    def importance(self) -> list[Importance]:
        """For every event that the top depends on, the weightiest first. One pass from the top down."""
        table, chance = self._diagram.table, self._chance
        # The derivative of the top's probability by each node's.
        slope = np.zeros(table.edge_count)
        slope[table.roots[0]] = 1
        measures = []
        for variable, edges, high, low in reversed(table.levels):
            weight = slope[edges] - slope[complements(edges)]
            yes, no = self._odds(variable)
            np.add.at(slope, high, yes * weight)
            np.add.at(slope, low, no * weight)
            # Subtract whichever pair is small, for the same reason as above.
            gain = np.where(chance[low] < 0.5, chance[high] - chance[low], chance[low ^ 1] - chance[high ^ 1])
            birnbaum = float(weight @ gain)
            meaning = self._diagram.variables[variable]
            if isinstance(meaning, str):
                measures.append(self._measures(meaning, birnbaum))
            else:
                slope[table.roots[meaning]] += birnbaum
        return sorted(measures, key=lambda row: (-(row.fussell_vesely or 0), -row.birnbaum, row.event))

    def _odds(self, variable: int) -> tuple[float, float]:
        meaning = self._diagram.variables[variable]
        if isinstance(meaning, str):
            return self._probabilities[meaning], 1 - self._probabilities[meaning]
        root = self._diagram.table.roots[meaning]
        return self._chance[root], self._chance[root ^ 1]

    def _measures(self, event: str, birnbaum: float) -> Importance:
        top, own = self.probability, self._probabilities[event]
        if top < sys.float_info.min:
            return Importance(event, own, birnbaum, None, None, None)
        share = own * birnbaum / top
        # An event in every cut set leaves only rounding error behind.
        reduction = 1 / (1 - share) if 1 - share > 1e-12 else None
        return Importance(event, own, birnbaum, share, max(0.0, 1 + (1 - own) * birnbaum / top), reduction)
