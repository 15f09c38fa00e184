"""The fault tree that the measured events feed, and its top event under the worst dependence among them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scipy.optimize import linprog

from wayside.errors import InputError
from wayside.safety.assess.plan import Plan
from wayside.safety.progress import quiet
from wayside.safety.trees.circuit import Circuit
from wayside.safety.trees.diagram import build_diagram
from wayside.safety.trees.files import read_tree
from wayside.safety.trees.model import DEFAULT_MAX_NODES, FaultTree, Formula
from wayside.safety.trees.probability import Quantification

EXAMPLE_TREE = Path(__file__).with_name("vehicle.toml")
_RSU_GATE = "too_few_rsus"


def planned_tree(plan: Plan) -> FaultTree:
    if plan.tree:
        return read_tree(plan.tree, plan.hours)
    if not 1 <= plan.threshold <= plan.rsus:
        raise InputError(f"the threshold must be from 1 to the {plan.rsus} RSUs, not {plan.threshold}")
    tree = read_tree([EXAMPLE_TREE], plan.hours)
    listed = tree.gates[_RSU_GATE].names()
    rsus = {f"rsu_{number}": tree.probabilities[listed[0]] for number in range(1, plan.rsus + 1)}
    # A round needs t of the J, so it is lost once J - t + 1 are down.
    gate = Formula("atleast", tuple(rsus), plan.rsus - plan.threshold + 1)
    others = {name: value for name, value in tree.probabilities.items() if name not in listed}
    return replace(
        tree,
        gates=tree.gates | {_RSU_GATE: gate},
        probabilities=others | rsus,
        labels=tree.labels | {name: f"RSU {name.removeprefix('rsu_')} is down" for name in rsus},
    )


class System:
    """The measured events come from one network, so they are not independent as the other events are."""

    def __init__(self, tree: FaultTree, measured: Sequence[str]) -> None:
        if len(tree.tops) != 1:
            raise InputError(f"the tree must have one top gate, not {', '.join(tree.tops)}")
        self.tree, [self.top] = tree, tree.tops
        diagram = build_diagram(Circuit(tree, self.top), DEFAULT_MAX_NODES, quiet)
        if not diagram.coherent:
            raise InputError(
                "the tree has NOT or XOR gates, so upper bounds on its events do not bound its top"
            )
        self.measured = [name for name in measured if name in diagram.variables]
        if not self.measured:
            raise InputError(f"the top gate depends on none of the basic events {', '.join(measured)}")
        self._states = np.array(list(product((0.0, 1.0), repeat=len(self.measured))))
        settings = [dict(zip(self.measured, state, strict=True)) for state in self._states]
        self._given = np.array(
            [Quantification(diagram, tree.probabilities | each).probability for each in settings]
        )

    def worst_case(self, bounds: Mapping[str, float]) -> float:
        """The top's largest probability over every joint law of the measured events within `bounds`.

        Any plane that lies above the top's probability in every state bounds it. A linear programme only
        chooses the slopes, and the plane is lifted afterwards, so the solver's tolerance cannot understate.
        """
        limits, scale = np.array([bounds[name] for name in self.measured]), self._given.max() or 1.0
        constraints = -np.column_stack([np.ones(len(self._states)), self._states])
        solution = linprog(np.append(1.0, limits), constraints, -self._given / scale).x
        slopes = np.zeros(len(limits)) if solution is None else scale * solution[1:].clip(min=0)
        return min(1.0, float((self._given - self._states @ slopes).max() + slopes @ limits))
