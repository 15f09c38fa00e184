"""An experiment's table as Markdown and as a picture."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from wayside.files import atomic_file
from wayside_services.experiments.tables import Row

_ROW_INCHES, _COLUMN_INCHES = 0.24, 1.7


def markdown(title: str, rows: Sequence[Row]) -> str:
    def cell(value: str | float | None) -> str:
        return "" if value is None else value if isinstance(value, str) else f"{value:.1f}"

    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(map(cell, row.values())) for row in rows)]
    return f"# {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def draw(title: str, rows: Sequence[Row], path: Path) -> None:
    """A panel of bars for each column of numbers. Rows with the same last label share a colour."""
    labels = [[value for value in row.values() if isinstance(value, str)] for row in rows]
    kinds = list(dict.fromkeys(label[-1] for label in labels))
    columns = [key for key in rows[0] if any(isinstance(row[key], float) for row in rows)]
    size = (2.5 + _COLUMN_INCHES * len(columns), 1.2 + _ROW_INCHES * len(rows))
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title)
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for axes, column in zip(panels, columns, strict=True):
        for place, (row, label) in enumerate(zip(rows, labels, strict=True)):
            if isinstance(value := row[column], float):
                bar = axes.barh(place, value, color=f"C{kinds.index(label[-1])}")
                axes.bar_label(bar, fmt="%.1f", padding=2, fontsize=8)
        axes.set_title(column, fontsize=10)
        axes.margins(x=0.3)
        axes.set_xlim(left=0)
    panels[0].set_yticks(range(len(rows)), [", ".join(label) for label in labels])
    panels[0].set_ylim(len(rows) - 0.4, -0.6)
    with atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=110)
