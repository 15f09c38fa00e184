"""Everything that is reported about one top event."""

import math
from dataclasses import asdict
from itertools import islice
from typing import Any

from wayside.safety.progress import Stages, quiet_stages
from wayside.safety.trees.circuit import Circuit
from wayside.safety.trees.cut_sets import CutSets
from wayside.safety.trees.diagram import TooLargeError, build_diagram
from wayside.safety.trees.model import DEFAULT_MAX_NODES, FaultTree
from wayside.safety.trees.probability import Quantification


def analyse(
    tree: FaultTree,
    top: str,
    *,
    probability_only: bool = False,
    listed: int = 10,
    max_nodes: int = DEFAULT_MAX_NODES,
    stages: Stages = quiet_stages,
) -> dict[str, Any]:
    """`cut_sets` is None when they were not asked for, or when only they outgrew `max_nodes`."""
    with stages(f"Solving {top}") as progress:
        diagram = build_diagram(Circuit(tree, top), max_nodes, progress)
    quantified = Quantification(diagram, tree.probabilities)
    result: dict[str, Any] = {
        "name": top,
        "label": tree.labels.get(top),
        "probability": quantified.probability,
        "coherent": diagram.coherent,
        "cut_sets": None,
    }
    if probability_only:
        return result
    result["importance"] = [asdict(row) for row in quantified.importance()]
    try:
        with stages(f"Cut sets of {top}") as progress:
            cut_sets = CutSets(diagram, max_nodes, progress)
    except TooLargeError as error:
        return result | {"cut_sets_omitted": str(error)}
    likeliest = [
        {"events": events, "probability": math.prod(tree.probabilities[name] for name in events)}
        for events in islice(cut_sets.likeliest(tree.probabilities), listed)
    ]
    return result | {"cut_sets": cut_sets.count(), "likeliest_cut_sets": likeliest}
