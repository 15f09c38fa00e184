"""Open-PSA files as XML elements, with entities, deep nesting and stray content refused."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from wayside.errors import InputError
from wayside.safety.trees.model import MAX_NESTING, read_limited

_INCLUDE = "{http://www.w3.org/2001/XInclude}include"
_SCHEMA_HINT = "{http://www.w3.org/2001/XMLSchema-instance}"
_WHOLE_MODEL = "xpointer(/opsa-mef/*)"


def read_models(paths: Sequence[Path]) -> Iterator[tuple[Path, Element]]:
    """The root of each file, and of each file that one includes. A file is read once."""
    pending, seen = list(paths), set()
    for path in pending:
        if path.resolve() in seen:
            continue
        seen.add(path.resolve())
        root = _parse(path)
        for include in root.findall(_INCLUDE):
            pending.append(_included(path, include))
            root.remove(include)
        yield path, root


def parts(element: Element) -> list[Element]:
    """The children that carry meaning: labels and attributes are annotations."""
    return [child for child in element if child.tag not in ("label", "attributes")]


def check_attributes(element: Element, *allowed: str) -> None:
    for key in element.attrib:
        if key not in allowed and not key.startswith(_SCHEMA_HINT):
            raise InputError(f"the attribute {key!r} of <{element.tag}> is not supported")


def attribute(element: Element, key: str) -> str:
    value = element.get(key, "").strip()
    if not value:
        raise InputError(f"<{element.tag}> lacks its {key!r} attribute")
    return value


def _parse(path: Path) -> Element:
    try:
        root = ElementTree.fromstring(read_limited(path))
    except DefusedXmlException as error:
        raise InputError(f"{path} declares XML entities; entity expansion is refused") from error
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not well-formed XML: {error}") from error
    if root.tag != "opsa-mef":
        raise InputError(f"{path} is not an Open-PSA model: its root is <{root.tag}>, not <opsa-mef>")
    level = [root]
    for _ in range(MAX_NESTING):
        for element in level:
            stray = (element.tail or "") + ("" if element.tag == "label" else element.text or "")
            if stray.strip():
                raise InputError(f"{path} has stray text {stray.strip()[:40]!r} at a <{element.tag}>")
        level = [child for element in level for child in element]
    if level:
        raise InputError(f"{path} nests elements deeper than the limit of {MAX_NESTING}")
    return root


def _included(path: Path, include: Element) -> Path:
    target = path.parent / include.get("href", "")
    if include.get("xpointer") != _WHOLE_MODEL or len(include.attrib) != 2 or len(include):
        raise InputError(f'{path}: <xi:include> is supported only with href and xpointer="{_WHOLE_MODEL}"')
    if not target.resolve().is_relative_to(path.parent.resolve()):
        raise InputError(
            f"{path} includes {target}, outside its folder; name that file in the command instead"
        )
    return target
