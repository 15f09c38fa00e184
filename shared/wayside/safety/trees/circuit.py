"""One top event as a small Boolean circuit, rewritten so that it falls apart into independent modules.

A literal is a node's number, negative for its complement. Node 1 is the constant true. Every gate is a
threshold gate or a parity gate, and an OR is a complemented AND, so each rewrite is written once.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from wayside.safety.trees.model import FaultTree, Formula

TRUE = 1
PARITY = 0
# Merging copies inputs, which along a very long chain would take quadratic time.
_MAX_MERGED = 200


class Gate(NamedTuple):
    """True when at least `minimum` inputs are, or, for PARITY, an odd number of them."""

    minimum: int
    inputs: tuple[int, ...]

    @property
    def is_and(self) -> bool:
        return self.minimum == len(self.inputs)


class Circuit:
    """A gate is numbered after its inputs. Equal gates are one node, and constants are folded away."""

    def __init__(self, tree: FaultTree, top: str) -> None:
        self.events = dict(enumerate(tree.probabilities, TRUE + 1))
        self.gates: dict[int, Gate] = {}
        self._known: dict[tuple[int, tuple[int, ...]], int] = {}
        literals = {name: node for node, name in self.events.items()}
        literals |= {name: TRUE if state else -TRUE for name, state in tree.houses.items()}
        for name in tree.gates_under(top):
            literals[name] = self._lower(tree.gates[name], literals)
        self.root = literals[top]
        self._drop_unused()
        self._merge_chains()
        self._group_companions()

    def parents(self) -> dict[int, list[int]]:
        """For each literal, the gates that take it."""
        parents = defaultdict(list)
        for node, gate in self.gates.items():
            for literal in gate.inputs:
                parents[literal].append(node)
        return parents

    def modules(self) -> list[int]:
        """The gates whose descendants feed nothing outside them, so that they act as one event."""
        users: dict[int, int] = defaultdict(int)
        for node, gate in self.gates.items():
            for literal in gate.inputs:
                users[abs(literal)] |= 1 << node
        # Bit sets: the gates at or below a node, and the gates that use anything strictly below it.
        inside: dict[int, int] = defaultdict(int)
        touching: dict[int, int] = defaultdict(int)
        for node, gate in self.gates.items():
            inside[node] = 1 << node
            for child in map(abs, gate.inputs):
                inside[node] |= inside[child]
                touching[node] |= touching[child] | users[child]
        return [node for node in self.gates if not touching[node] & ~inside[node]]

    def true_at_rest(self) -> set[int]:
        """The gates that are true while no basic event has occurred."""
        true = {TRUE}
        for node, gate in self.gates.items():
            count = sum((abs(literal) in true) == (literal > 0) for literal in gate.inputs)
            if count % 2 if gate.minimum == PARITY else count >= gate.minimum:
                true.add(node)
        return true

    def is_coherent(self) -> bool:
        """Whether the structure shows that no event can ever prevent the top event."""
        reached = {self.root}
        for node, gate in reversed(self.gates.items()):
            for sign in (sign for sign in (1, -1) if sign * node in reached):
                reached.update(sign * literal for literal in gate.inputs)
        has_parity = any(gate.minimum == PARITY for gate in self.gates.values())
        return not has_parity and not any(-node in reached for node in self.events)

    def _lower(self, formula: Formula | str | bool, literals: dict[str, int]) -> int:
        if isinstance(formula, str):
            return literals[formula]
        if isinstance(formula, bool):
            return TRUE if formula else -TRUE
        inputs = [self._lower(argument, literals) for argument in formula.arguments]
        sign = -1 if formula.operator in ("nand", "nor", "not", "iff") else 1
        match formula.operator:
            case "xor" | "iff":
                return sign * self._gate(PARITY, inputs)
            case "imply":
                return self._gate(1, [-inputs[0], inputs[1]])
            case "or" | "nor":
                return sign * self._gate(1, inputs)
            case _:
                return sign * self._gate(formula.minimum or len(inputs), inputs)

    def _gate(self, minimum: int, inputs: Sequence[int]) -> int:
        trues, rest = inputs.count(TRUE), [literal for literal in inputs if abs(literal) != TRUE]
        if minimum == PARITY:
            result = self._node(PARITY, rest) if len(rest) > 1 else rest[0] if rest else -TRUE
            return -result if trues % 2 else result
        minimum -= trues
        if not 0 < minimum <= len(rest):
            return TRUE if minimum <= 0 else -TRUE
        if minimum == len(rest):
            return self._and(rest)
        return -self._and(-literal for literal in rest) if minimum == 1 else self._node(minimum, rest)

    def _and(self, inputs: Iterable[int]) -> int:
        distinct = dict.fromkeys(literal for literal in inputs if literal != TRUE)
        if -TRUE in distinct or any(-literal in distinct for literal in distinct):
            return -TRUE
        return self._node(len(distinct), list(distinct)) if len(distinct) > 1 else next(iter(distinct), TRUE)

    def _node(self, minimum: int, inputs: Sequence[int]) -> int:
        node = self._known.setdefault(
            (minimum, tuple(sorted(inputs))), len(self.events) + len(self._known) + 2
        )
        self.gates.setdefault(node, Gate(minimum, tuple(inputs)))
        return node

    def _drop_unused(self) -> None:
        used = {abs(self.root)}
        for node, gate in reversed(self.gates.items()):
            if node in used:
                used.update(map(abs, gate.inputs))
        self.gates = {node: gate for node, gate in self.gates.items() if node in used}

    def _rewrite(self, rewrite_and: Callable[[Gate, Callable[[int], int]], Iterable[int]]) -> None:
        """Build the circuit anew. `rewrite_and` gets an old AND gate and the map from old literals to new."""
        old, self.gates, self._known = self.gates, {}, {}
        renamed: dict[int, int] = {}

        def new(literal: int) -> int:
            return renamed.get(literal, literal)

        for node, gate in old.items():
            if gate.is_and:
                result = self._and(rewrite_and(gate, new))
            else:
                result = self._gate(gate.minimum, [new(literal) for literal in gate.inputs])
            renamed[node], renamed[-node] = result, -result
        self.root = new(self.root)
        self._drop_unused()

    def _merge_chains(self) -> None:
        """An AND that feeds only another AND becomes part of it."""
        uses = Counter(abs(literal) for gate in self.gates.values() for literal in gate.inputs)

        def merged(gate: Gate, new: Callable[[int], int]) -> Iterable[int]:
            for literal in gate.inputs:
                child = self.gates.get(new(literal))
                if child and child.is_and and uses[abs(literal)] == 1 and len(child.inputs) < _MAX_MERGED:
                    yield from child.inputs
                else:
                    yield new(literal)

        self._rewrite(merged)

    def _group_companions(self) -> None:
        """Independent inputs that always appear together in ANDs become one AND, which is a module."""
        parents, independent = self.parents(), {*self.modules(), *self.events}
        company = {
            literal: tuple(users)
            for literal, users in parents.items()
            if abs(literal) in independent
            and -literal not in parents
            and all(self.gates[user].is_and for user in users)
        }

        def grouped(gate: Gate, new: Callable[[int], int]) -> Iterable[int]:
            groups = defaultdict(list)
            for literal in gate.inputs:
                groups[company.get(literal, literal)].append(new(literal))
            return [self._and(group) for group in groups.values()]

        self._rewrite(grouped)
