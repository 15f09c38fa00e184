"""How long work tells its caller where it is."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

# Called with (done, total).
Progress = Callable[[int, int], None]
# Called with the name of each stage as it starts.
Stages = Callable[[str], AbstractContextManager[Progress]]


def quiet(done: int, total: int) -> None:
    pass


def quiet_stages(name: str) -> AbstractContextManager[Progress]:
    return nullcontext(quiet)
