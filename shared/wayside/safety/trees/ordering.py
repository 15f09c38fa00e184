"""The order of a module's variables, which decides whether its diagram has thousands of nodes or billions.

No one rule suits every tree, so a few depth-first orders are scored and the best is built.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from wayside.safety.trees.circuit import Circuit

# Below this many variables every order is cheap.
_WORTH_CHOOSING = 25
# Ranking a gate's inputs again after each one is quadratic.
_MAX_RERANKED = 64

# From a node and the bit set of variables placed so far; the lowest rank goes first.
_Rank = Callable[[int, int], tuple[int, int]]


@dataclass(frozen=True)
class Module:
    """`variables` (events and smaller modules) are in diagram order; `gates` are bottom-up, `root` last."""

    root: int
    variables: list[int]
    gates: list[int]


def ordered_modules(circuit: Circuit) -> list[Module]:
    """Every module before those that it contains."""
    roots = circuit.modules()
    planner = _Planner(circuit, {*roots, *circuit.events})
    return [planner.plan(root) for root in reversed(roots)]


class _Planner:
    def __init__(self, circuit: Circuit, variables: set[int]) -> None:
        self._variables = variables
        self._inputs = {
            node: [abs(literal) for literal in gate.inputs] for node, gate in circuit.gates.items()
        }
        self._uses = Counter(child for children in self._inputs.values() for child in children)
        self._support = {node: 1 << node for node in variables}
        self._paths = dict.fromkeys(variables, 1)
        for node, children in self._inputs.items():
            if node not in variables:
                self._paths[node] = sum(self._paths[child] for child in children)
                self._support[node] = 0
                for child in children:
                    self._support[node] |= self._support[child]

    def plan(self, root: int) -> Module:
        first = self._depth_first(root, self._heaviest)
        if len(first.variables) < _WORTH_CHOOSING or len(first.gates) == 1:
            return first
        others = [
            self._depth_first(root, self._most_shared),
            self._depth_first(root, self._nearest, rerank=True),
        ]
        return min(first, *others, key=self._width)

    def _heaviest(self, node: int, placed: int) -> tuple[int, int]:
        return -self._paths[node], -self._uses[node]

    def _most_shared(self, node: int, placed: int) -> tuple[int, int]:
        return node in self._variables, -self._uses[node]

    def _nearest(self, node: int, placed: int) -> tuple[int, int]:
        """The input that the fewest further variables would settle."""
        return (self._support[node] & ~placed).bit_count(), -self._uses[node]

    def _depth_first(self, root: int, rank: _Rank, *, rerank: bool = False) -> Module:
        variables, gates, seen, placed = [], [], set(), 0

        def ranked(nodes: list[int]) -> list[int]:
            return sorted((node for node in nodes if node not in seen), key=lambda n: rank(n, placed))

        stack = [(root, ranked(self._inputs[root])[::-1])]
        while stack:
            pending = stack[-1][1]
            if not pending:
                gates.append(stack.pop()[0])
                if rerank and stack and len(siblings := stack[-1][1]) <= _MAX_RERANKED:
                    siblings[:] = ranked(siblings[::-1])[::-1]
            elif (node := pending.pop()) not in seen:
                seen.add(node)
                if node in self._variables:
                    variables.append(node)
                    placed |= 1 << node
                else:
                    stack.append((node, ranked(self._inputs[node])[::-1]))
        return Module(root, variables, gates)

    def _width(self, module: Module) -> int:
        """Summed over the order, how many values are known yet still needed. The diagram must remember
        them, so its size grows about exponentially with their number."""
        known = {node: position for position, node in enumerate(module.variables)}
        needed: dict[int, int] = {}
        for gate in module.gates:
            known[gate] = max(known[child] for child in self._inputs[gate])
            for child in self._inputs[gate]:
                needed[child] = max(needed.get(child, 0), known[gate])
        return sum(until - known[node] for node, until in needed.items())
