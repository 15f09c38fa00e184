"""Open every file of a split, to count its labels and find its faults."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2

from wayside.perception.config import HEADS
from wayside.perception.data.dataset import Reading
from wayside.perception.data.frame import Frame, Progress, no_progress
from wayside.perception.data.images import size_of


def _inspect(frame: Frame) -> tuple[str, list[str]]:
    sample = frame.load()
    filled = {
        "boxes": sample.boxes is not None and sample.boxes.categories,
        "drivable": sample.drivable is not None and sample.drivable.any(),
        "lanes": sample.lanes is not None and sample.lanes.any(),
    }
    return str(size_of(sample.image)), [task for task in frame.tasks if not filled[task]]


def check_split(reading: Reading, progress: Progress = no_progress) -> dict[str, Any]:
    """The split's counts. Frames that do not load are added to the reading's faults, and taken out of it."""
    sizes: Counter[str] = Counter()
    empty: Counter[str] = Counter()
    sound = []
    pool = ThreadPoolExecutor(max(1, cv2.getNumThreads()))
    try:
        inspections = [pool.submit(_inspect, frame) for frame in reading.frames]
        for done, (frame, inspection) in enumerate(zip(reading.frames, inspections, strict=True), 1):
            with reading.noting_faults():
                size, empty_tasks = inspection.result()
                sizes[size] += 1
                empty.update(empty_tasks)
                sound.append(frame)
            progress(done, len(inspections))
    finally:
        pool.shutdown(cancel_futures=True)  # So that Ctrl-C does not wait for the whole queue.
    reading.frames = sound
    labelled = Counter(task for frame in sound for task in frame.tasks)
    return {
        "frames": len(sound),
        "sizes": dict(sizes.most_common()),
        "tasks": {
            task: {"format": reading.formats[task], "frames": labelled[task], "empty": empty[task]}
            for task in HEADS
            if labelled[task]
        },
        "categories": dict(reading.categories.most_common()),
        **{
            key: dict(
                Counter(frame.attributes[key] for frame in sound if key in frame.attributes).most_common()
            )
            for key in ("weather", "timeofday")
        },
        "notes": reading.notes,
        "faults": reading.faults,
    }
