"""Video files in and out."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from wayside.errors import InputError
from wayside.perception.config import Size
from wayside.perception.data.images import Pixels, size_of

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".avi", ".mkv", ".m4v", ".webm", ".mpg", ".mpeg", ".ts"})
_USUAL_RATE = 30.0


class Video:
    """RGB frames, upright as a player shows them. Iterate once."""

    def __init__(self, path: Path) -> None:
        self._capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        readable, self._first = self._capture.read()
        if not readable:
            raise InputError(f"{path} is not a readable video")
        self.size = size_of(self._first)
        rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate < 1000 else _USUAL_RATE
        self.stated_length = max(0, int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)))

    def __iter__(self) -> Iterator[Pixels]:
        readable, frame = True, self._first
        try:
            while readable:
                yield np.asarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB, frame))
                readable, frame = self._capture.read()
        finally:
            self._capture.release()


@contextmanager
def video_writer(path: Path, size: Size, rate: float) -> Iterator[Callable[[Pixels], None]]:
    """Yield a function that takes each RGB frame. MPEG-4 is the one MP4 codec in OpenCV's wheels."""
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path.resolve()), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
    if not writer.isOpened():
        raise InputError(f"cannot write a {size} video to {path}")

    # One frame is encoded while the next goes through the network.
    encoder = ThreadPoolExecutor(1)
    pending: list[Future[Any]] = []

    def finish() -> None:
        while pending:
            pending.pop().result()

    def write(frame: Pixels) -> None:
        finish()
        pending.append(encoder.submit(writer.write, cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)))

    try:
        yield write
        finish()
    finally:
        encoder.shutdown()
        writer.release()
