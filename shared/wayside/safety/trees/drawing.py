"""A fault tree as SVG, with the usual gate symbols. Names and labels are only ever text nodes."""

import textwrap
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, SubElement, tostring

from wayside.safety.text import printable
from wayside.safety.trees.model import FaultTree, Formula

MAX_BOXES = 300
MAX_DEPTH = 30

_COLUMN, _ROW, _BOX_WIDTH, _BOX_HEIGHT, _SYMBOL_HEIGHT = 124, 136, 116, 66, 34
_INK = "#1f2937"
_OR = "M-17 34 Q0 22 17 34 Q17 10 0 0 Q-17 10 -17 34 Z"
_AND = "M-17 34 V17 A17 17 0 0 1 17 17 V34 Z"
_SHAPES = {
    "and": _AND,
    "nand": _AND,
    "event": "M0 0 A13 13 0 1 0 0.01 0 Z",
    "house": "M0 0 L15 12 V30 H-15 V12 Z",
    "transfer": "M0 0 L17 30 H-17 Z",
    "same": "M0 0 V34",
}


@dataclass
class _Box:
    subject: Formula | str | bool
    depth: int
    symbol: str = "transfer"
    mark: str = ""
    inputs: list["_Box"] = field(default_factory=list)
    x: float = 0


def draw(tree: FaultTree, tops: list[str]) -> str:
    """A triangle marks a gate that is drawn elsewhere, or that did not fit in `MAX_BOXES`."""
    roots = [_Box(top, 0) for top in tops[:MAX_BOXES]]
    boxes = _expand(tree, roots)
    width = 0.0
    for root in roots:
        width = _place(root, width)
    height = (max(box.depth for box in boxes) + 1) * _ROW - 24
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 -4 {width:g} {height}", role="img")
    svg.attrib |= {
        "width": f"{width:g}",
        "font-family": "sans-serif",
        "font-size": "11",
        "text-anchor": "middle",
    }
    SubElement(svg, "title").text = printable("Fault tree of " + ", ".join(tops[:MAX_BOXES]))
    SubElement(svg, "rect", y="-4", width="100%", height="100%", fill="white")
    for box in boxes:
        _draw_box(svg, tree, box)
    return tostring(svg, encoding="unicode")


def _expand(tree: FaultTree, roots: list[_Box]) -> list[_Box]:
    """Breadth first, so that a large tree loses its depths and keeps its top."""
    boxes, drawn = list(roots), set()
    for box in boxes:
        subject = box.subject
        formula = tree.gates.get(subject) if isinstance(subject, str) else subject
        if not isinstance(formula, Formula):
            state = tree.houses.get(subject) if isinstance(subject, str) else subject
            box.symbol, box.mark = ("event", "") if state is None else ("house", "on" if state else "off")
        elif (
            subject not in drawn
            and box.depth < MAX_DEPTH
            and len(boxes) + len(formula.arguments) <= MAX_BOXES
        ):
            if isinstance(subject, str):
                drawn.add(subject)
            box.symbol, box.mark = formula.operator, _mark(formula)
            box.inputs = [_Box(argument, box.depth + 1) for argument in formula.arguments]
            boxes += box.inputs
    return boxes


def _mark(formula: Formula) -> str:
    if formula.operator == "atleast":
        return f"{formula.minimum}/{len(formula.arguments)}"
    return "" if formula.operator == "same" else formula.operator.upper()


def _place(box: _Box, left: float) -> float:
    """Centre each box over its inputs, and return the right edge."""
    right = left
    for child in box.inputs:
        right = _place(child, right)
    box.x = (box.inputs[0].x + box.inputs[-1].x) / 2 if box.inputs else left + _COLUMN / 2
    return max(right, left + _COLUMN)


def _draw_box(svg: Element, tree: FaultTree, box: _Box) -> None:
    group = SubElement(svg, "g", transform=f"translate({box.x:g} {box.depth * _ROW})", fill=_INK)
    rail = _ROW - 18
    wires = "".join(f"M0 {_BOX_HEIGHT} V{rail} H{child.x - box.x:g} V{_ROW}" for child in box.inputs)
    if wires:
        SubElement(group, "path", d=wires, fill="none", stroke=_INK)
    frame = f"M{-_BOX_WIDTH / 2:g} 0 h{_BOX_WIDTH} v{_BOX_HEIGHT} h{-_BOX_WIDTH} Z"
    SubElement(group, "path", d=frame, fill="#f8fafc" if box.inputs else "#eff6ff", stroke=_INK)
    shape = _SHAPES.get(box.symbol, _OR)
    SubElement(group, "path", d=shape, transform=f"translate(0 {_BOX_HEIGHT})", fill="white", stroke=_INK)
    if box.mark:
        SubElement(
            group, "text", {"font-size": "9"}, y=str(_BOX_HEIGHT + _SYMBOL_HEIGHT - 12)
        ).text = box.mark

    name = box.subject if isinstance(box.subject, str) else ""
    SubElement(group, "title").text = printable(f"{name} {tree.labels.get(name, '')}".strip())
    value = [f"{tree.probabilities[name]:.3g}"] if name in tree.probabilities else []
    lines = textwrap.wrap(
        printable(tree.labels.get(name, name)), 19, max_lines=4 - len(value), placeholder="…"
    )
    lines += value
    for number, line in enumerate(lines):
        y = _BOX_HEIGHT / 2 + 14 * (number - len(lines) / 2) + 11
        SubElement(group, "text", y=f"{y:g}").text = line
