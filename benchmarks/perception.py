"""The perception model's speed and its reader's memory.

python -m benchmarks.perception latency [MODEL]    ONNX Runtime, one thread, in turns with the yardstick
python -m benchmarks.perception throughput         training pictures a second and time a frame, in torch
python -m benchmarks.perception labels             peak memory for a list JSON of BDD100K's size
"""

import argparse
import json
import resource
import tempfile
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

SHIPPED = Path(__file__).parents[1] / "models" / "base.safetensors"


def _typical_ms(jobs: dict[str, Callable[[], object]], turns: int) -> dict[str, float]:
    """The lower quartile of each job's times. They take turns, so that a busy neighbour slows all alike."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(turns):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - started)
    return {name: 1000 * float(np.quantile(each, 0.25)) for name, each in times.items()}


def _yardstick() -> bytes:
    """Eight 3x3 convolutions of 64 channels with ReLU, on 96x160: the unit of the peers' times."""
    from onnx import TensorProto, helper, numpy_helper

    random, nodes, weights = np.random.default_rng(0), [], []
    for layer in range(8):
        filters = random.normal(0, 0.05, (64, 64, 3, 3)).astype(np.float32)
        weights.append(numpy_helper.from_array(filters, f"w{layer}"))
        nodes.append(helper.make_node("Conv", [f"x{layer}", f"w{layer}"], [f"y{layer}"], pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"y{layer}"], [f"x{layer + 1}"]))
    first, last = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 64, 96, 160])] for name in ("x0", "x8")
    )
    graph = helper.make_graph(nodes, "yardstick", first, last, weights)
    return bytes(
        helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8
        ).SerializeToString()
    )


def latency(model_file: Path) -> dict[str, Any]:
    from wayside.perception.export import export_onnx
    from wayside.perception.model.store import load_model
    from wayside.perception.onnx_network import open_session
    from wayside.perception.scenes import generated_frames

    model, sessions = load_model(model_file), {"yardstick": open_session(_yardstick(), threads=1)}
    with tempfile.TemporaryDirectory() as folder:
        for name, calibration in (("fp32", []), ("int8", generated_frames("train", 6))):
            export_onnx(model, Path(folder, name), calibration)
            sessions[name] = open_session(Path(folder, name), threads=1)
    jobs: dict[str, Callable[[], object]] = {}
    for name, session in sessions.items():
        (slot,) = session.get_inputs()
        jobs[name] = partial(
            session.run, None, {slot.name: np.random.default_rng(0).random(slot.shape, np.float32)}
        )
    times = _typical_ms(jobs, turns=40)
    return {
        "ms": times,
        "over_yardstick": {name: times[name] / times["yardstick"] for name in ("fp32", "int8")},
    }


def throughput(model_file: Path) -> dict[str, Any]:
    """Whole frames, augmentation included. On a GPU: batches of 64, and inference in float16."""
    import torch

    from wayside.perception.model.network import DeployedModel
    from wayside.perception.model.store import load_model
    from wayside.perception.scenes import generated_frames
    from wayside.perception.training.augment import View
    from wayside.perception.training.cache import FrameCache
    from wayside.perception.training.trainer import Rates, Step, Trainer

    model, on_gpu = load_model(model_file), torch.cuda.is_available()
    config, size = model.config, model.config.image_size
    batch, steps = (64, 60) if on_gpu else (8, 3)
    trainer = Trainer(model, FrameCache(generated_frames("train", batch), config), Rates(0.01, 0.004, True))
    wait: Callable[[], None] = torch.cuda.synchronize if on_gpu else lambda: None

    def train() -> None:
        deque(
            trainer.run(
                Step(range(batch), View(config.working_size, config.magnification, mosaic=0.5), 0.1, [seed])
                for seed in range(steps)
            ),
            0,
        )
        wait()

    dtype = torch.float16 if on_gpu else torch.float32
    deployed = DeployedModel(model)
    deployed.model.to(dtype)
    frame = torch.rand(1, 3, size.height, size.width).to(
        trainer.device, dtype, memory_format=torch.channels_last
    )

    @torch.inference_mode()
    def infer() -> None:
        deployed(frame)
        wait()

    train()
    return {
        "device": torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads",
        "training_pictures_per_s": 1000 * batch * steps / _typical_ms({"train": train}, turns=2)["train"],
        "inference_ms": _typical_ms({"infer": infer}, turns=40)["infer"],
    }


def labels(frames: int = 70_000) -> dict[str, Any]:
    """BDD100K's 2018 train list has 18 boxes, 2 areas and 8 lanes a frame on average, and is indented."""
    from wayside.perception.data.dataset import read_split

    random = np.random.default_rng(0)

    def outline(category: str, corners: int) -> dict[str, Any]:
        polygon = {"vertices": random.uniform(0, 700, (corners, 2)).tolist(), "types": "L" * corners}
        return {"category": category, "attributes": {"laneType": "single white"}, "poly2d": [polygon]}

    box = {"x1": 45.240919, "y1": 254.530367, "x2": 357.805838, "y2": 487.906215}
    car = {"category": "car", "attributes": {"occluded": False, "truncated": False}, "box2d": box, "id": 1}
    objects = [car] * 18 + [outline("drivable area", 12)] * 2 + [outline("lane", 3)] * 8
    entry = json.dumps({"name": "NAME", "attributes": {"weather": "clear"}, "labels": objects}, indent=4)
    with tempfile.TemporaryDirectory() as folder:
        images, listing = Path(folder, "images/100k/train"), Path(folder, "bdd100k_labels_images_train.json")
        images.mkdir(parents=True)
        with listing.open("w") as file:
            for number in range(frames):
                (images / f"{number:08x}.jpg").touch()
                file.write(("," if number else "[") + entry.replace("NAME", f"{number:08x}.jpg"))
            file.write("]")
        started = time.process_time()
        count = len(read_split(folder, "train"))
        return {
            "frames": count,
            "file_mb": listing.stat().st_size / 1e6,
            "cpu_s": time.process_time() - started,
            "peak_rss_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6,
        }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("what", choices=["latency", "throughput", "labels"])
    parser.add_argument("model", nargs="?", type=Path, default=SHIPPED)
    arguments = parser.parse_args()
    timed = {"latency": latency, "throughput": throughput}.get(arguments.what)
    print(json.dumps(timed(arguments.model) if timed else labels(), indent=2))


if __name__ == "__main__":
    main()
