"""The members of a `wayside run`, as targets of `wayside chaos`."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from wayside.errors import InputError
from wayside_services.testbed.processes import pid_file, restore_request

_PATIENCE_S = 30


class ProcessTarget:
    def __init__(self, out: Path, name: str) -> None:
        self._out, self._name = out, name

    def is_down(self) -> bool:
        return self._process() is None

    def kill(self) -> None:
        if process := self._process():
            process.kill()
            # The run starts the reputation service again at once, under another id.
            self._wait_until(lambda: self._process() != process, "die")

    def pause(self) -> None:
        if process := self._process():
            process.suspend()

    def cut(self) -> None:
        raise InputError(
            "a local run's members share loopback, so none can be cut off. "
            "`pause` silences one to the others in the same way; the Compose testbed has real cuts"
        )

    def restore(self) -> None:
        if process := self._process():
            process.resume()
            return
        request = restore_request(self._out, self._name)
        request.touch()
        try:
            self._wait_until(lambda: not self.is_down(), "start")
        finally:
            request.unlink(missing_ok=True)

    def _process(self) -> psutil.Process | None:
        """A dead member's id may be another program's by now, so the command line must name its folder."""
        with suppress(FileNotFoundError, ValueError, psutil.Error):
            process = psutil.Process(int(pid_file(self._out, self._name).read_text()))
            if {"wayside_services", "serve", str(self._out / "fleet" / self._name)} <= set(process.cmdline()):
                return process
        return None

    def _wait_until(self, condition: Callable[[], bool], verb: str) -> None:
        give_up = time.monotonic() + _PATIENCE_S
        while not condition():
            if time.monotonic() > give_up:
                raise InputError(f"{self._name} did not {verb} within {_PATIENCE_S} s")
            time.sleep(0.02)


def run_members(out: Path) -> dict[str, ProcessTarget]:
    out = out.resolve()
    pattern = pid_file(out, "*")
    members = {path.stem: ProcessTarget(out, path.stem) for path in pattern.parent.glob(pattern.name)}
    if all(member.is_down() for member in members.values()):
        raise InputError(f"no `wayside run` is going on in {out}")
    return members
