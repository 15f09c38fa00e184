"""A vehicle has no port to probe, so it touches a file while it is attached to an RSU."""

import time
from contextlib import suppress
from pathlib import Path

from wayside_services.folders import MemberFolder

BEAT_S = 2.0
_STALE_S = 5 * BEAT_S


def beat(folder: MemberFolder) -> None:
    with suppress(OSError):  # A failing disk then shows as a missing heartbeat.
        _file(folder).touch()


def is_beating(folder: MemberFolder) -> bool:
    return _file(folder).exists() and time.time() - _file(folder).stat().st_mtime < _STALE_S


def _file(folder: MemberFolder) -> Path:
    return folder.state / "heartbeat"
