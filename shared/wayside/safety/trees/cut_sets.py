"""Minimal cut sets, held in a zero-suppressed diagram: billions are counted, and only a few are listed.

A cut set is a set of basic events that, with no other, causes the top event.
"""

import heapq
import math
import operator
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray
from oxidd.zbdd import ZBDDManager

from wayside.safety.progress import Progress
from wayside.safety.trees.diagram import Diagram, TooLargeError, check_size, limited_manager, too_large
from wayside.safety.trees.table import Table, complements

# Costs are -log(probability) in whole units, so that equally likely sets tie exactly and the search
# finishes one of them instead of opening them all.
_COST_UNIT = 2.0**-32
_IMPOSSIBLE_EVENT = 1000.0
_NO_SET = 2**61
_LARGE_DIAGRAM = 50_000
# A result remembered in Python takes the memory of this many of OxiDD's nodes.
_NODES_PER_RESULT = 5


class CutSets:
    def __init__(self, diagram: Diagram, max_nodes: int, progress: Progress) -> None:
        self._variables = diagram.variables
        try:
            self._sets = _minimal_sets(diagram, max_nodes, progress)
        except RecursionError as error:
            raise TooLargeError(
                "a part of the tree that has NOT gates ties too many events together"
            ) from error

    def count(self) -> int:
        counts = np.zeros(self._sets.edge_count, dtype=object)
        counts[self._sets.true_edges] = 1
        for variable, edges, high, low in self._sets.levels:
            meaning = self._variables[variable]
            ways = 1 if isinstance(meaning, str) else counts[self._sets.roots[meaning]]
            counts[edges] = counts[high] * ways + counts[low]
        return int(counts[self._sets.roots[0]])

    def likeliest(self, probabilities: Mapping[str, float]) -> Iterator[list[str]]:
        """Best-first search. Each edge knows its cheapest set, so no step is wasted."""
        sets = self._sets
        cheapest = np.full(sets.edge_count, _NO_SET)
        cheapest[sets.true_edges] = 0
        # For each edge: its variable, that variable's cost, and the high and low edges.
        nodes = np.full((sets.edge_count, 4), -1)
        for variable, edges, high, low in sets.levels:
            meaning = self._variables[variable]
            cost = (
                _cost(probabilities[meaning]) if isinstance(meaning, str) else cheapest[sets.roots[meaning]]
            )
            cheapest[edges] = np.minimum(cheapest[high] + cost, cheapest[low])
            nodes[edges] = np.column_stack(np.broadcast_arrays(variable, cost, high, low))

        newest_first = count(0, -1)
        queue: list[tuple[int, int, tuple[int, ...], tuple[str, ...]]] = []

        def push(total: int, open_edges: tuple[int, ...], events: tuple[str, ...]) -> None:
            if total < _NO_SET:
                heapq.heappush(queue, (total, next(newest_first), open_edges, events))

        push(int(cheapest[sets.roots[0]]), (sets.roots[0],), ())
        while queue:
            total, _, open_edges, events = heapq.heappop(queue)
            if not open_edges:
                yield sorted(events)
                continue
            edge, others = open_edges[-1], open_edges[:-1]
            variable, cost, on, off = nodes[edge].tolist()
            if variable < 0:
                push(total, others, events)
                continue
            rest, meaning = total - int(cheapest[edge]), self._variables[variable]
            push(rest + int(cheapest[off]), (*others, off), events)
            total = rest + cost + int(cheapest[on])
            if isinstance(meaning, str):
                push(total, (*others, on), (*events, meaning))
            else:
                push(total, (*others, on, sets.roots[meaning]), events)


def _minimal_sets(diagram: Diagram, max_nodes: int, progress: Progress) -> Table:
    """Rauzy's recursion: the low branch's sets, and the variable joined to each set of the high branch
    that contains none of those."""
    table = diagram.table
    reached = _reached_edges(table)
    large = table.node_count > _LARGE_DIAGRAM
    with limited_manager(ZBDDManager, max_nodes, len(diagram.variables), large=large) as manager:
        # In a coherent tree the low branch implies the high one, so to contain a set is to equal it.
        without = operator.sub if diagram.coherent else _SupersetFilter(manager, max_nodes).without
        sets: list[Any] = [manager.empty()] * table.edge_count
        for edge in table.true_edges:
            sets[edge] = manager.base()
        for variable, edges, high, low in table.levels:
            make_node = manager.singleton(variable).make_node
            for flip, run in enumerate((edges, complements(edges))):
                wanted = np.flatnonzero(reached[run])
                columns = (run.start + 2 * wanted, high[wanted] ^ flip, low[wanted] ^ flip)
                for edge, on, off in zip(*(column.tolist() for column in columns), strict=True):
                    sets[edge] = make_node(without(sets[on], sets[off]), sets[off])
            check_size(manager, max_nodes)
            progress(edges.stop, table.edge_count)
        return Table.export(manager, [sets[root] for root in table.roots])


class _SupersetFilter:
    """The one operation on families of sets that OxiDD lacks."""

    def __init__(self, manager: ZBDDManager, max_nodes: int) -> None:
        self._empty, self._base, self._max_nodes = manager.empty(), manager.base(), max_nodes
        self._makers = [manager.singleton(variable).make_node for variable in range(manager.num_vars())]
        self._known: dict[tuple[Any, Any], Any] = {}

    def without(self, sets: Any, others: Any) -> Any:
        """The members of `sets` that contain no member of `others`. Both are minimal families."""
        if others == self._base or sets == others:
            return self._empty
        level, other_level = sets.node_level(), others.node_level()
        if level is None or other_level is None:
            return sets
        if other_level < level:
            return self.without(sets, others.cofactor_false())
        result = self._known.get((sets, others))
        if result is None:
            high, low = sets.cofactors()
            rest = others
            if other_level == level:
                with_variable, rest = others.cofactors()
                high = self.without(high, with_variable)
            result = self._makers[level](self.without(high, rest), self.without(low, rest))
            self._known[sets, others] = result
            if len(self._known) * _NODES_PER_RESULT > self._max_nodes:
                raise too_large(self._max_nodes)
        return result


def _reached_edges(table: Table) -> NDArray[np.bool_]:
    reached = np.zeros(table.edge_count, np.bool_)
    reached[table.roots] = True
    for _, edges, high, low in reversed(table.levels):
        for flip, run in enumerate((edges, complements(edges))):
            wanted = reached[run]
            reached[high[wanted] ^ flip] = reached[low[wanted] ^ flip] = True
    return reached


def _cost(probability: float) -> int:
    return round((-math.log(probability) if probability else _IMPOSSIBLE_EVENT) / _COST_UNIT)
