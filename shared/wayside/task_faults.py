"""Turns an exception in a user's task into one message that says where it arose."""

import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wayside.errors import InputError

_LIBRARY = Path(__file__).parent


def is_built_in(module: str) -> bool:
    """A fault there is ours, and keeps its traceback."""
    return module.partition(".")[0] == "wayside"


def is_installed(file: Path) -> bool:
    """Whether it lies with Python's own files or pip's, rather than in a user's folder."""
    return "site-packages" in file.parts or any(
        file.is_relative_to(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")
    )


@contextmanager
def blaming(what: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
        raise InputError(f"{what}: {cause}{_place(error)}") from error


def _place(error: BaseException) -> str:
    """The user's innermost line. In an installed task, the line of the method that was called."""
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not (frame.filename.startswith("<") or Path(frame.filename).is_relative_to(_LIBRARY))
        and Path(frame.filename).parent != Path(sysconfig.get_path("stdlib"))
        and Path(frame.filename).parent.name != "importlib"
    ]
    own = [frame for frame in frames if not is_installed(Path(frame.filename))]
    return "".join(f" ({frame.filename}, line {frame.lineno})" for frame in own[-1:] or frames[:1])
