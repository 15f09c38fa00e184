"""How the inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba import types

Function = TypeVar("Function", bound=Callable[..., Any])


def reads(element: str, dimensions: int = 1) -> Any:
    """A contiguous array that the kernel only reads, so bytes off the wire need no copy."""
    return types.Array(getattr(types, element), dimensions, "C", readonly=True)


def writes(element: str) -> Any:
    return types.Array(getattr(types, element), 1, "C")


def kernel(*arguments: Any) -> Callable[[Function], Function]:
    """Compile at import, from the cache after the first time, so that no round waits for the compiler.

    Float sums may be reordered, which lets them vectorise; NaN and infinity keep their meaning.
    """
    signature = tuple(getattr(types, kind) if isinstance(kind, str) else kind for kind in arguments)
    compiler = numba.njit([signature], cache=True, nogil=True, fastmath={"reassoc"})
    return cast(Callable[[Function], Function], compiler)
