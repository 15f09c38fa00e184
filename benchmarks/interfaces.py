"""Every command, REST path and Python entry point, on a small input and on ten times the usual one.

python -m benchmarks.interfaces [WORD ...]    only the cases whose names hold one of the words
"""

import gzip
import json
import shlex
import shutil
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.rest.calls import caller, operations
from tests.rest.long_run import ROUNDS, lone_service, write_long_run
from tests.support.fleet import ProcessFleet, eventually
from wayside_services.addresses import free_ports

SHIPPED = Path(__file__).parents[1] / "models" / "base.safetensors"


@dataclass(frozen=True)
class Sizes:
    frames: int
    vehicles: int
    gates: int
    examples: int


SMALL, LARGE = Sizes(20, 5, 100, 500), Sizes(1_000, 1_000, 10_000, 50_000)
"""The usual is a vehicle's 100 frames, a cohort of 100, 1,000 gates and 5,000 examples."""

TINY = "--image-size 160x96"
FLEET = f"{TINY} --data scenes --vehicles 3 --rounds 1"
# Each case may use what those before it wrote.
COMMANDS = {
    "--help": "",
    "data generate": "--out scenes --train-frames {frames} --val-frames {val}",
    "data check": "scenes",
    "data convert": "scenes --out converted",
    "data split": "scenes --out shares --vehicles 5",
    "train": f"--data scenes --out trained --model nano --epochs 1 {TINY}",
    "eval": "{model} --data scenes",
    "predict": "{model} scenes/images/val --out predicted",
    "export": "{model} --out model.onnx --int8 --data scenes",
    "run": f"--out run --port {{port}} {FLEET}",
    "experiment": f"table1 --out tables {FLEET}",
    "lanes train": f"--data tusimple --out dsnet --epochs 1 {TINY}",
    "lanes predict": "dsnet/model.safetensors scenes/images/val --out curves",
    "lanes score": "lanes.json lanes.json",
    "safety tree": "tree.toml",
    "safety certify": "digits --out certified --prior data-free --steps 20 --draws {examples}",
    "safety gnss": "--out gnss --signals {signals} --steps 20 --draws {signals}",
    "safety fuse": "--bound 1e-4 --confidence 0.965 --hardware-rate 1e-6 --hours 2 --demands {examples}",
    "safety assess": "{model} --out assessed --scenes {scenes}",
    "init": "fleet --vehicles {vehicles} --rsu-address rsu-{{n}}:7001",
    "enrol": "fleet van",
    "renew": "fleet --within-days 999",
    "kubernetes": "fleet --out cluster",
    "bench round": "--vehicles 3 --params {params}",
}


def command(folder: Path, line: str) -> str:
    began, arguments = time.perf_counter(), [sys.executable, "-m", "wayside_services", *shlex.split(line)]
    if (done := subprocess.run(arguments, cwd=folder, capture_output=True, text=True)).returncode:
        sys.exit(f"wayside {line} failed:\n{done.stderr[-2000:]}")
    return f"{time.perf_counter() - began:.2f} s"


def write_inputs(folder: Path, sizes: Sizes) -> None:
    random, count = np.random.default_rng(sizes.frames), sizes.gates // 2
    lines = ["[gates]", f"top = {{ or = {[f'g{n}' for n in range(count)]} }}"]
    for n in range(count):
        lines += [f"g{n} = {{ and = ['h{n}', 'e{n}'] }}", f"h{n} = {{ or = ['f{n}', 'e{n + 1}'] }}"]
    lines += ["[events]", *(f"{kind}{n} = 1e-3" for kind in "ef" for n in range(count + (kind == "e")))]
    (folder / "tree.toml").write_text("\n".join(lines))

    (folder / "digits").mkdir()
    labels = random.integers(10, size=sizes.examples, dtype=np.uint8)
    images = random.integers(128, size=(sizes.examples, 28, 28), dtype=np.uint8) + 12 * labels[:, None, None]
    for name, values in (("images-idx3", images), ("labels-idx1", labels)):
        header = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape)
        (folder / "digits" / f"train-{name}-ubyte.gz").write_bytes(
            gzip.compress(header + values.tobytes(), 1)
        )

    (folder / "lanes.json").write_text(tusimple_lines(f"{n}.jpg" for n in range(sizes.examples // 2)))


def tusimple_lines(pictures: Iterable[str]) -> str:
    rows = list(range(160, 360, 4))
    lanes = [[320 + int(slope * (y - 150)) for y in rows] for slope in (-1.4, -0.5, 0.5, 1.4)]
    return "\n".join(json.dumps({"raw_file": name, "h_samples": rows, "lanes": lanes}) for name in pictures)


def write_tusimple(folder: Path) -> None:
    for split, labels in (("train", "label_data.json"), ("val", "test_label.json")):
        pictures = shutil.copytree(folder / "scenes" / "images" / split, folder / "tusimple" / split)
        names = (f"{split}/{path.name}" for path in pictures.iterdir())
        (folder / "tusimple" / labels).write_text(tusimple_lines(names))


def python_calls(folder: Path, sizes: Sizes) -> Iterator[tuple[str, Callable[[], object]]]:
    from wayside.learner import Learner
    from wayside.perception.predictor import Predictor
    from wayside.perception.scenes import render_scene
    from wayside.safety.trees.analysis import analyse
    from wayside.safety.trees.files import read_tree
    from wayside.task import DEFAULT_TASK, TaskSetup, Turn, load_task

    side = 1 if sizes is SMALL else 6  # 640x360, and ten times the pixels of 1280x720.
    picture, predictor = (
        render_scene([1], "day").image.repeat(side, 0).repeat(side, 1),
        Predictor.load(SHIPPED),
    )
    yield "Predictor(picture)", lambda: predictor(picture)
    yield "render_scene", lambda: render_scene([sizes.frames], "rain")
    yield "analyse(read_tree)", lambda: analyse(read_tree([folder / "tree.toml"]), "top")
    learner = Learner(load_task(DEFAULT_TASK, TaskSetup({"steps": str(sizes.frames // 10)})))
    model = learner.checkpoint().tensors
    yield "Learner.train", lambda: learner.train(model, Turn(0, 1))


def median_s(call: Callable[[], object], times: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(times))


def rest(fleet: ProcessFleet, number: int) -> Iterator[tuple[str, str]]:
    eventually(fleet.status)
    yield "wayside status", command(fleet.out, f"status --url {fleet.client.url}")
    with caller(fleet, Authorization=f"Bearer {fleet.token}") as client:
        for method, url in [("GET", "/"), *operations(fleet, number)]:
            seconds = median_s(lambda: client.request(method, url), 5)  # noqa: B023
            path = url.partition("?")[0].replace(f"/{number}", "/N")
            yield f"{method} {path}", f"{1000 * seconds:.1f} ms"


def measure(sizes: Sizes, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), sizes)
        values = vars(sizes) | {
            "model": shlex.quote(str(SHIPPED)),
            "val": sizes.frames // 5,
            "scenes": max(40, sizes.frames // 5),
            "signals": max(200, sizes.examples // 10),
            "params": 35 * sizes.frames**2,
            "port": free_ports(1)[0],
        }
        for case, arguments in COMMANDS.items():
            if is_wanted(case) or case in ("data generate", "init"):
                yield f"wayside {case}", command(folder, f"{case} {arguments.format(**values)}")
            if case == "data generate":
                write_tusimple(folder)
        for case, call in python_calls(folder, sizes) if is_wanted("python") else ():
            yield case, f"{1000 * median_s(call, 3):.0f} ms"
        if is_wanted("rest"):
            yield from _served(folder / "served", sizes)


def _served(out: Path, sizes: Sizes) -> Iterator[tuple[str, str]]:
    """Three vehicles after three rounds, or 1,000 after 10,000."""
    fleet = ProcessFleet(out, options=["--rounds", 3]) if sizes is SMALL else lone_service(out)
    if sizes is LARGE:
        write_long_run(fleet)
    began = time.perf_counter()
    with fleet:
        eventually(fleet.status)
        yield "wayside serve, until REST answers", f"{time.perf_counter() - began:.2f} s"
        if sizes is SMALL:
            fleet.until(lambda status: status["state"] == "finished")
        yield from rest(fleet, 3 if sizes is SMALL else ROUNDS)
        for case, arguments in (
            ("revoke", f"fleet vehicle-3 --url {fleet.client.url}"),
            ("chaos kill", "reputation --out ."),
        ):
            yield f"wayside {case}", command(out, f"{case} {arguments}")


def main() -> None:
    def is_wanted(case: str) -> bool:
        return not sys.argv[1:] or any(word in case for word in sys.argv[1:])

    small = dict(measure(SMALL, is_wanted))
    print("| Interface | Small | Ten times the usual |\n|---|---:|---:|")
    for case, large in measure(LARGE, is_wanted):
        print(f"| `{case}` | {small[case]} | {large} |", flush=True)


if __name__ == "__main__":
    main()
