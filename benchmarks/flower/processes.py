"""Child processes that never outlive the benchmark."""

import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

Command = Sequence[str | Path]

GRACE_S = 10


class BenchmarkError(Exception):
    """A measurement that could not be made, with the reason."""


@contextmanager
def running(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command`; on leaving, stop it and all its descendants."""
    # A session of its own keeps Ctrl-C from it, so that its tree is still whole when we list it.
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    try:
        yield process
    finally:
        # An impatient second Ctrl-C must not cut the clean-up short.
        previous = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            _stop(process)
        finally:
            signal.signal(signal.SIGINT, previous)


def output_of(name: str, command: Command, timeout_s: float | None = None, **options: Any) -> str:
    """Run `command` to its end and return its standard output."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        with running(command, stdout=out, stderr=err, **options) as process:
            try:
                failure = f"exited with status {process.returncode}" if process.wait(timeout_s) else None
            except subprocess.TimeoutExpired:
                failure = f"did not finish in {timeout_s} s"
        out.seek(0)
        err.seek(0)
        if failure:
            raise BenchmarkError(f"{name} {failure}:\n{tail(out.read() + err.read())}")
        return out.read()


def tail(log: str) -> str:
    return "\n".join(log.splitlines()[-20:])


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is not None:
        return
    # By descent and not by process group, because the SuperLink detaches its executor.
    tree = _with_descendants({psutil.Process(process.pid)})
    process.send_signal(signal.SIGINT)
    deadline = time.monotonic() + GRACE_S
    while process.poll() is None and time.monotonic() < deadline:
        tree = _with_descendants(tree)
        time.sleep(0.05)
    for member in _with_descendants(tree):
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


def _with_descendants(processes: set[psutil.Process]) -> set[psutil.Process]:
    tree = set(processes)
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            tree.update(process.children(recursive=True))
    return tree
