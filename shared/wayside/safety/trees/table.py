"""A decision diagram copied out of OxiDD into arrays, so that it is walked a level at a time by NumPy."""

import io
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_TRUE_TERMINALS = (b"T", b"B")


class Level(NamedTuple):
    """The nodes that test one variable: a run of edges, and the edges that each of those leads on to."""

    variable: int
    edges: slice
    high: NDArray[np.intp]
    low: NDArray[np.intp]


@dataclass(frozen=True)
class Table:
    """Edge 2n is node n and edge 2n + 1 its complement. Levels are listed from the bottom up."""

    levels: list[Level]
    roots: list[int]
    true_edges: list[int]
    edge_count: int

    @classmethod
    def export(cls, manager: Any, functions: Sequence[Any]) -> "Table":
        """By way of DDDMP text, which is ten times faster than visiting the nodes from Python."""
        with tempfile.TemporaryDirectory(prefix="wayside-") as folder:
            path = Path(folder, "diagram")
            manager.export_dddmp(path, functions, ascii=True)
            with path.open("rb") as file:
                header = {key: values for key, *values in map(bytes.split, iter(file.readline, b".nodes\n"))}
                # Terminals come first, as "number name 0 0"; then "number variable high low".
                terminals = []
                while (line := file.readline()).endswith(b" 0 0\n"):
                    terminals.append(line.split()[1])
                text = (line + file.read()).removesuffix(b".end\n")
        rows = np.loadtxt(io.BytesIO(text), np.int32, ndmin=2) if text else np.zeros((0, 4), np.int32)

        positions, first = rows[:, 1], len(terminals) + 1
        if (np.diff(positions) > 0).any():
            raise RuntimeError("this release of OxiDD does not export a diagram level by level")
        high, low = _edges(rows[:, 2]), _edges(rows[:, 3])
        starts = [*np.flatnonzero(np.diff(positions, prepend=-1)).tolist(), len(rows)]
        levels = [
            Level(
                int(header[b".ids"][positions[a]]),
                slice(2 * (first + a), 2 * (first + b), 2),
                high[a:b],
                low[a:b],
            )
            for a, b in pairwise(starts)
        ]
        roots = _edges(np.array([int(root) for root in header[b".rootids"]])).tolist()
        true_edges = [2 * node for node, name in enumerate(terminals, 1) if name in _TRUE_TERMINALS]
        return cls(levels, roots, true_edges, 2 * (first + len(rows)))

    @property
    def node_count(self) -> int:
        return self.edge_count // 2 - 1


def complements(edges: slice) -> slice:
    return slice(edges.start + 1, edges.stop + 1, 2)


def _edges(references: NDArray[np.int32]) -> NDArray[np.intp]:
    return np.asarray(2 * np.abs(references) + (references < 0), np.intp)
