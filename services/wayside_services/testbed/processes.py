"""A fleet's services as child processes that never outlive their parent."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from wayside.errors import InputError
from wayside.files import write_atomically
from wayside_services.cli.settings import PREFIX

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_MISTAKE = "Error: "


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pid_file(out: Path, name: str) -> Path:
    return out / "pids" / f"{name}.pid"


def restore_request(out: Path, name: str) -> Path:
    """While this file exists, the run starts the member again if it is down."""
    return out / "pids" / f"{name}.restore"


@dataclass(frozen=True)
class Launch:
    """How to start one member: the arguments of `python`."""

    arguments: Sequence[str]
    threads: int = 1
    niceness: int = 0
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For secrets, which a command line would show to every user of the machine."""
    talks: bool = False
    """Whether its standard output is a pipe to the parent."""


def serve(role: str, folder: Path, *options: object) -> list[str]:
    return ["-m", "wayside_services", "serve", role, str(folder), "--exit-with-parent", *map(str, options)]


class Processes:
    def __init__(self, out: Path, launches: Mapping[str, Launch]) -> None:
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self._out, self._launches = out, launches

    def __enter__(self) -> Self:
        (self._out / "logs").mkdir(parents=True, exist_ok=True)
        for name in self._launches:
            self.start(name)
        return self

    def __exit__(self, *error: object) -> None:
        for process in self.running.values():
            process.kill()
        for name in list(self.running):
            self._reap(name)
        for name in self._launches:
            pid_file(self._out, name).unlink(missing_ok=True)

    def log(self, name: str) -> Path:
        return self._out / "logs" / f"{name}.log"

    def start(self, name: str) -> None:
        launch = self._launches[name]
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(PREFIX)}
        with self.log(name).open("ab") as log:
            process = self.running[name] = subprocess.Popen(
                [sys.executable, "-P", *launch.arguments],  # -P: files in the working folder shadow nothing.
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE if launch.talks else log,
                stderr=log,
                env={
                    **inherited,
                    **dict.fromkeys(_THREAD_VARIABLES, str(launch.threads)),
                    **launch.environment,
                },
                process_group=0,  # Ctrl-C goes to the parent alone, which then ends them all.
            )
        if launch.niceness:
            os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + launch.niceness)
        write_atomically(pid_file(self._out, name), f"{process.pid}\n".encode())

    def killed(self) -> list[str]:
        """Those that a signal has ended since the last call. One that gave up by itself is an error."""
        ended = {
            name: process.returncode for name, process in self.running.items() if process.poll() is not None
        }
        for name, code in ended.items():
            self._reap(name)
            if code >= 0:
                raise InputError(f"{name} stopped: {self._last_words(name)}")
        return list(ended)

    def _reap(self, name: str) -> None:
        with self.running.pop(name):
            pass  # Leaving the block closes the pipes and waits.

    def _last_words(self, name: str) -> str:
        text = "\n" + self.log(name).read_text(errors="replace").strip()
        if (start := text.rfind("\n" + _MISTAKE)) >= 0 and "\n{" not in text[start:]:
            return text[start + 1 + len(_MISTAKE) :]
        return f"{text.splitlines()[-1] if text.strip() else 'no message'} (see {self.log(name)})"
