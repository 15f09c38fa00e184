"""A top event as binary decision diagrams, one for each independent module, built by OxiDD."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

from oxidd.bcdd import BCDDFunction, BCDDManager
from oxidd.util import DDMemoryError

from wayside.errors import InputError
from wayside.safety.progress import Progress
from wayside.safety.trees.circuit import PARITY, TRUE, Circuit, Gate
from wayside.safety.trees.ordering import ordered_modules
from wayside.safety.trees.table import Table


class TooLargeError(InputError):
    pass


@dataclass(frozen=True)
class Diagram:
    """A variable is a basic event's name, or the index in `table.roots` of the module that it stands for.

    Root 0 is the top event. A module lies below the variable that stands for it, so one pass from the
    bottom evaluates them all; and it is false while none of its events has occurred.
    """

    table: Table
    variables: list[str | int]
    coherent: bool


def build_diagram(circuit: Circuit, max_nodes: int, progress: Progress) -> Diagram:
    modules, at_rest = ordered_modules(circuit), circuit.true_at_rest()
    top = abs(circuit.root)
    nodes = ([] if top == TRUE else [top]) + [node for module in modules for node in module.variables]
    root_of = {module.root: index for index, module in enumerate(modules, 1)}

    with limited_manager(BCDDManager, max_nodes, len(nodes), large=len(circuit.gates) > 500) as manager:
        inputs = {
            node: ~manager.var(index) if node in at_rest else manager.var(index)
            for index, node in enumerate(nodes)
        }
        top_function = manager.true() if top == TRUE else inputs[top]
        roots, built = [top_function if circuit.root > 0 else ~top_function], 0
        for module in modules:
            functions = {node: inputs[node] for node in module.variables}
            for node in module.gates:
                functions[node] = _build_gate(manager, circuit.gates[node], functions)
                check_size(manager, max_nodes)
                progress(built := built + 1, len(circuit.gates))
            roots.append(~functions[module.root] if module.root in at_rest else functions[module.root])
        table = Table.export(manager, roots)
    return Diagram(
        table, [root_of.get(node) or circuit.events[node] for node in nodes], circuit.is_coherent()
    )


@contextmanager
def limited_manager(kind: Any, max_nodes: int, variables: int, *, large: bool) -> Iterator[Any]:
    # Node memory is touched only when used, but the cache is cleared up front: small trees get a small one.
    # The headroom keeps OxiDD from collecting garbage, at 95 %, over and over instead of stopping.
    manager = kind(max_nodes + max_nodes // 8 + 3 * variables + 64, 2**20 if large else 2**16, 1)
    try:
        manager.add_vars(variables)
        yield manager
    except DDMemoryError as error:
        raise too_large(max_nodes) from error


def check_size(manager: Any, max_nodes: int) -> None:
    if manager.approx_num_inner_nodes() > max_nodes:
        raise too_large(max_nodes)


def too_large(max_nodes: int) -> TooLargeError:
    return TooLargeError(
        f"the decision diagram outgrew the limit of {max_nodes:,} nodes; raise --max-nodes "
        "(a million take about 40 MB) or analyse a smaller gate with --top"
    )


def _build_gate(manager: BCDDManager, gate: Gate, functions: dict[int, BCDDFunction]) -> BCDDFunction:
    inputs = [functions[literal] if literal > 0 else ~functions[-literal] for literal in gate.inputs]
    # Lowest first: an input that sits above the result so far is joined to it without copying it.
    inputs.sort(key=lambda function: -(function.node_level() or 0))
    if gate.is_and or gate.minimum == PARITY:
        return reduce(operator.and_ if gate.is_and else operator.xor, inputs)
    at_least = [manager.true()] + [manager.false()] * gate.minimum
    for function in inputs:
        at_least[1:] = [function.ite(fewer, same) for fewer, same in pairwise(at_least)]
    return at_least[-1]
