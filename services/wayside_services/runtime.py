"""What the three services share as processes: logs, their state folder, and waiting for a change."""

import asyncio
import ctypes
import fcntl
import gc
import json
import logging
import os
import random
import resource
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import uvloop

from wayside.errors import InputError
from wayside.files import PARTIAL_SUFFIX

Result = TypeVar("Result")

_logger = logging.getLogger("wayside")
# M_TRIM_THRESHOLD, M_MMAP_THRESHOLD and M_ARENA_MAX, from glibc's malloc.h.
_MALLOC_SETTINGS = ((-1, 256 * 2**20), (-3, 32 * 2**20), (-8, 1))


def log(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


def warn(event: str, /, **fields: object) -> None:
    log(event, logging.WARNING, **fields)


class _JsonLines(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "event": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


def run_service(name: str, state: Path, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Services have no orderly shutdown to get wrong: being killed at any moment is how they stop."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python would wait for a training thread to finish.
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines(name))
    logging.getLogger().addHandler(handler)
    _logger.setLevel(logging.INFO)
    _reuse_freed_memory()
    _allow_all_descriptors()
    claim_folder(state)
    for leftover in state.rglob(f".*{PARTIAL_SUFFIX}"):
        leftover.unlink()
    gc.freeze()  # The libraries' objects live for good; no collection needs to walk them again.
    try:
        uvloop.run(main())
    except ExceptionGroup as group:
        mistakes: BaseException | None = group.subgroup((InputError, OSError))
        while isinstance(mistakes, ExceptionGroup):
            mistakes = mistakes.exceptions[0]
        raise (mistakes or group) from None


def _reuse_freed_memory() -> None:
    """By default glibc returns each model-sized buffer to the kernel, which must zero it again next round."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting, value in _MALLOC_SETTINGS:
            mallopt(setting, value)


def _allow_all_descriptors() -> None:
    """The usual soft limit of 1,024 is less than the connections of a large fleet."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):  # macOS calls the hard limit infinite, and refuses that.
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def claim_folder(folder: Path) -> None:
    """Hold `folder` until this process ends. Two RSUs on one ledger could each seal a different set."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"another Wayside process is using {folder}") from None


def exit_with_parent() -> None:
    """The parent holds this process's standard input, which closes however the parent ends."""

    def watch() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


class Changes:
    """Take `next()` before looking at the state and wait on it afterwards, so no change is missed between."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def next(self) -> asyncio.Event:
        return self._event

    def notify(self) -> None:
        self._event.set()
        self._event = asyncio.Event()


class Backoff:
    """Pauses that grow with the trouble's age, and differ, so that a fleet does not retry in step."""

    _SHORTEST_S, _LONGEST_S, _SHARE_OF_AGE = 0.1, 1.0, 0.1

    def __init__(self) -> None:
        self._since: float | None = None

    @property
    def age_s(self) -> float:
        return 0.0 if self._since is None else time.monotonic() - self._since

    def reset(self) -> None:
        self._since = None

    async def pause(self) -> None:
        self._since = self._since or time.monotonic()
        seconds = min(max(self._SHARE_OF_AGE * self.age_s, self._SHORTEST_S), self._LONGEST_S)
        await asyncio.sleep(seconds * random.uniform(0.5, 1.5))


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def unless(event: asyncio.Event, work: Awaitable[Result]) -> Result | None:
    """The result of `work`, which is cancelled if `event` comes first."""
    task, interruption = asyncio.ensure_future(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait((task, interruption), return_when=asyncio.FIRST_COMPLETED)
        return task.result() if task.done() else None
    finally:
        task.cancel()
        interruption.cancel()
