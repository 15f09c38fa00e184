"""Overlays and JSON for an image, a folder of images, a video or generated scenes."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wayside.errors import InputError
from wayside.files import atomic_file
from wayside.perception.data.frame import Progress, no_progress
from wayside.perception.data.images import IMAGE_SUFFIXES, Pixels, read_image, write_image
from wayside.perception.draw import contact_sheet
from wayside.perception.scenes import generated_frames
from wayside.perception.video import VIDEO_SUFFIXES, Video, video_writer

PREDICTIONS_FILE, SCENES_FILE = "predictions.json", "predictions.png"
_FORMAT = 1
_SCENES_SHOWN = 6
_MARK = ".overlay"
"""In the name of every overlay, so that one never replaces an input or is taken for one."""


@dataclass(frozen=True)
class Finding:
    record: dict[str, Any]
    overlay: Pixels
    totals: dict[str, float]
    """Added up over the frames, for the summary."""


Analyse = Callable[[Pixels, float | None], Finding]
"""Takes a picture, and its video's frame rate if it has one."""
Annotate = Callable[[str | int, Pixels, float | None], Pixels]
"""Records the finding for a named picture, and returns its overlay."""


def predict_to_folder(
    analyse: Analyse, source: Path | None, out: Path, progress: Progress = no_progress
) -> dict[str, Any]:
    """Returns a summary. An unreadable image in a folder is listed there under `faults`; the rest go on."""
    if source is not None and not source.exists():
        raise InputError(f"there is no image, folder or video at {source}")
    summary: dict[str, Any] = {"frames": 0, "faults": []}
    started = time.perf_counter()
    with _recording(analyse, out / PREDICTIONS_FILE, summary) as annotate:
        if source is None:
            overlays = _scenes(annotate, out)
        elif source.is_file() and source.suffix.lower() in VIDEO_SUFFIXES:
            overlays = _video(annotate, source, out, progress, summary["faults"])
        else:
            overlays = _images(annotate, source, out, progress, summary["faults"])
    files = {"overlays": str(overlays), "predictions": str(out / PREDICTIONS_FILE)}
    return summary | files | {"seconds": time.perf_counter() - started}


@contextmanager
def _recording(analyse: Analyse, path: Path, summary: dict[str, Any]) -> Iterator[Annotate]:
    """Each frame is written as it comes, so a long video takes no more memory than a short one."""

    def annotate(name: str | int, image: Pixels, rate: float | None) -> Pixels:
        finding = analyse(image, rate)
        record = json.dumps({"frame": name} | finding.record, separators=(",", ":"))
        file.write(f"{',' if summary['frames'] else ''}\n{record}".encode())
        for key, amount in ({"frames": 1} | finding.totals).items():
            summary[key] = summary.get(key, 0) + amount
        return finding.overlay

    with atomic_file(path) as file:
        file.write(b'{"format":%d,"frames":[' % _FORMAT)
        yield annotate
        file.write(b"\n]}\n")


def _scenes(annotate: Annotate, out: Path) -> Path:
    frames = generated_frames("val", _SCENES_SHOWN)
    pictures = [(frame.condition, annotate(frame.name, frame.load().image, None)) for frame in frames]
    write_image(out / SCENES_FILE, contact_sheet(pictures))
    return out / SCENES_FILE


def _video(annotate: Annotate, source: Path, out: Path, progress: Progress, faults: list[str]) -> Path:
    video, target, done = Video(source), out / f"{source.stem}{_MARK}.mp4", 0
    with video_writer(target, video.size, video.rate) as write:
        for done, image in enumerate(video, 1):
            write(annotate(done - 1, image, video.rate))
            progress(done, max(done, video.stated_length))
    # Some containers only estimate their length, hence the leeway.
    if done < 0.9 * video.stated_length - 2:
        faults.append(f"{source} breaks off after {done} of its {video.stated_length} frames")
    return target


def _images(annotate: Annotate, source: Path, out: Path, progress: Progress, faults: list[str]) -> Path:
    root, paths = (source, _images_under(source)) if source.is_dir() else (source.parent, [source])
    stems = Counter(path.with_suffix("") for path in paths)
    for done, path in enumerate(paths, 1):
        name = path.relative_to(root)
        target = out / f"{name if stems[path.with_suffix('')] > 1 else name.with_suffix('')}{_MARK}.jpg"
        try:
            image = read_image(path)
        except InputError as error:
            if len(paths) == 1:
                raise
            faults.append(str(error))
        else:
            write_image(target, annotate(name.as_posix(), image, None))
        progress(done, len(paths))
    return out if source.is_dir() else target


def _images_under(folder: Path) -> list[Path]:
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.stem.endswith(_MARK)
    ]
    if not paths:
        raise InputError(f"{folder} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    return paths
