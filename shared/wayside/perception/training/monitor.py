"""What a person sees of a run: its curves, and a warning when a head has stopped working."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from wayside.files import atomic_file

CURVES_FILE = "curves.png"
_PATIENCE_PICTURES = 1500
_EPOCHS_IN_A_ROW = 2
# A head that predicts nothing, or everything, scores at most these.
_FLOORS = {"boxes": ("map50", 0.5), "drivable": ("drivable_miou", 50.0), "lanes": ("lane_iou", 3.0)}


def collapse_warnings(history: Sequence[dict[str, Any]]) -> list[str]:
    """For each head that is no better than a constant, although it once was or has had time to learn."""
    warnings = []
    for head, (metric, floor) in _FLOORS.items():
        scores = [record["metrics"][metric] for record in history if metric in record["metrics"]]
        if len(scores) < _EPOCHS_IN_A_ROW or max(scores[-_EPOCHS_IN_A_ROW:]) > floor:
            continue
        if head not in history[-1]["losses"]:
            cause = "no training frame has labels for it"
        elif max(scores) > floor + 5:
            cause = f"it once reached {max(scores):.1f}, so try a lower --learning-rate"
        elif history[-1]["pictures"] >= _PATIENCE_PICTURES:
            cause = "its labels may be empty or misread; see `wayside data check DIR --sheet labels.jpg`"
        else:
            continue
        warnings.append(f"the {head} head has collapsed ({metric} {scores[-1]:.1f}): {cause}")
    return warnings


def draw_curves(history: Sequence[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(11, 4), layout="constrained")
    for index, (key, title) in enumerate((("losses", "Training loss"), ("metrics", "Scores (%)")), 1):
        axes = figure.add_subplot(1, 2, index, title=title, xlabel="epoch")
        for name in dict.fromkeys(name for record in history for name in record[key]):
            points = [(record["epoch"], record[key][name]) for record in history if name in record[key]]
            axes.plot(*zip(*points, strict=True), marker=".", label=name)
        axes.grid(alpha=0.3)
        if axes.lines:
            axes.legend()
    with atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=110)
