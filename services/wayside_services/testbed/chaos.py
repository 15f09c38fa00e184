"""Faults on purpose, for the members of a running testbed."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, Protocol

from wayside.errors import InputError

Action = Literal["kill", "pause", "cut", "restore"]


class Target(Protocol):
    """One member. Each action is harmless when repeated, and returns once it has taken effect."""

    def is_down(self) -> bool: ...

    def kill(self) -> None: ...

    def pause(self) -> None: ...

    def cut(self) -> None: ...

    def restore(self) -> None:
        """Undo all of the others."""


def act(action: Action, names: Sequence[str], members: Mapping[str, Target]) -> None:
    """On all the named members at once; on none if one of the names is a mistake."""
    if unknown := [name for name in names if name not in members]:
        known = ", ".join(sorted(members, key=lambda name: (name.rstrip("0123456789"), len(name), name)))
        raise InputError(f"the fleet has no member named {', '.join(unknown)}; it has {known}")
    if action == "pause" and (down := [name for name in names if members[name].is_down()]):
        raise InputError(f"cannot pause what is down: {', '.join(down)}")
    with ThreadPoolExecutor(len(names)) as pool:
        for done in [pool.submit(getattr(members[name], action)) for name in set(names)]:
            done.result()
