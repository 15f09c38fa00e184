"""Fuzz each parser in turn with atheris. Exits 1 if an input does more than get itself refused."""

import argparse
import importlib
import os
import pkgutil
import shutil
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import atheris

from tests.fuzz.mutation import swap_a_value
from tests.fuzz.targets import NAMES
from wayside import sharing

OUT = Path("build", "fuzz")
MEMORY = Path("/dev/shm")
"""Each input is written to a file, which on a disk takes longer than parsing it."""
LONGEST = 16_384
# Numba cannot compile instrumented code, and atheris excludes only whole modules by name.
KERNELS = [module.name for module in pkgutil.iter_modules(sharing.__path__, "wayside.sharing.")]


def fuzz(name, seconds, scratch):
    """libFuzzer ends the process, so each parser has its own. A finding is saved, and the search goes on."""
    with atheris.instrument_imports(include=["wayside", "wayside_services"], exclude=KERNELS):
        target = importlib.import_module(f"tests.fuzz.targets.{name}")
    (corpus := scratch / "corpus").mkdir()
    (folder := scratch / "files").mkdir()
    for number, seed in enumerate([*target.SEEDS, *real_seeds(target)]):
        (corpus / str(number)).write_bytes(seed)
    warnings.simplefilter("error", RuntimeWarning)  # NumPy's overflows would give wrong results in silence.

    def check(content):
        try:
            target.check(content, folder)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            place = [
                frame for frame in frames if not frame.filename.startswith((sys.base_prefix, sys.prefix))
            ][-1]
            path = OUT / name / f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
            if not path.exists() or len(content) < path.stat().st_size:
                path.write_bytes(content)
                path.with_suffix(".txt").write_text(
                    "".join(traceback.format_exception(error)), errors="replace"
                )

    def mutate(content, longest, seed):
        return (swap_a_value(content, seed) or atheris.Mutate(content, longest))[:longest]

    limits = [
        f"-max_total_time={seconds}",
        f"-max_len={LONGEST}",
        "-mutate_depth=2",
        "-timeout=20",
        "-rss_limit_mb=3000",
    ]
    atheris.Setup(
        [name, str(corpus), f"-artifact_prefix={OUT / name}/", *limits], check, custom_mutator=mutate
    )
    atheris.Fuzz()


def real_seeds(target):
    if not (data := os.environ.get("WAYSIDE_TEST_DATA")):
        return []
    paths = [
        path for pattern in getattr(target, "REAL_SEEDS", ()) for path in sorted(Path(data).glob(pattern))
    ]
    return [path.read_bytes() for path in paths if path.stat().st_size <= LONGEST][:30]


def is_sound(name, seconds):
    shutil.rmtree(OUT / name, ignore_errors=True)
    (OUT / name).mkdir(parents=True)
    with tempfile.TemporaryDirectory(dir=MEMORY if MEMORY.is_dir() else None) as scratch:
        command = [sys.executable, "-m", "tests.fuzz", name, f"--seconds={seconds}", f"--scratch={scratch}"]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    findings = sorted(str(path) for path in (OUT / name).iterdir() if path.suffix != ".txt")
    summary = result.stderr[-2000:] if result.returncode else result.stderr.splitlines()[-1]
    print(f"{name}: {summary}", *findings, sep="\n    ", flush=True)
    return not (findings or result.returncode)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"by default all: {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=int, default=45, help="for each parser")
    parser.add_argument("--scratch", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if unknown := set(given.names) - set(NAMES):
        parser.error(f"there is no target {unknown.pop()}")
    if given.scratch:
        fuzz(given.names[0], given.seconds, given.scratch)
    sys.exit([is_sound(name, given.seconds) for name in given.names or NAMES].count(False) > 0)
