"""What containers need to run a user's task: its code, which they mount, and its requirements."""

import importlib
import importlib.metadata
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from wayside.errors import InputError
from wayside.task_faults import is_built_in, is_installed

TASK_FOLDER = PurePosixPath("/task")

_NAME = re.compile(r"[A-Za-z0-9._-]*")
_NEEDS_A_FILE = re.compile(r"-[rce]|--(requirement|constraint|editable)|[./~]|.*\bfile:")


@dataclass(frozen=True)
class OwnTask:
    source: Path
    target: PurePosixPath
    requirements: list[str]


def find_own_task(reference: str) -> OwnTask | None:
    """For a task that has been loaded. None if the images hold it already."""
    if is_built_in(name := reference.partition(":")[0]):
        return None
    file = Path(importlib.import_module(name).__file__ or "").absolute()
    depth = name.count(".") + (file.stem == "__init__")
    folder = file.parents[depth]
    if not is_installed(file):
        return OwnTask(folder, TASK_FOLDER, _requirements_beside(folder))
    # The host's other packages may not suit the image, so only this one is mounted.
    top = file.relative_to(folder).parts[0]
    distributions = importlib.metadata.packages_distributions().get(name.partition(".")[0], [])
    lines = [line for each in distributions for line in importlib.metadata.requires(each) or []]
    return OwnTask(folder / top, TASK_FOLDER / top, _installable(lines, folder / top))


def _requirements_beside(folder: Path) -> list[str]:
    for project in (folder, folder.parent) if folder.name == "src" else (folder,):
        try:
            if (path := project / "requirements.txt").is_file():
                return _installable(path.read_text("utf-8-sig").replace("\\\n", " ").splitlines(), path)
            if (path := project / "pyproject.toml").is_file():
                table = tomllib.loads(path.read_text("utf-8-sig")).get("project", {})
                return (
                    []
                    if table.get("name") == "wayside"
                    else _installable(table.get("dependencies", []), path)
                )
        except ValueError as error:
            raise InputError(f"cannot read the task's requirements in {path}: {error}") from error
    return []


def _installable(lines: list[str], origin: Path) -> list[str]:
    """Wayside itself is left out: the image has the checkout's."""
    requirements = []
    for line in (re.sub(r"(^|\s)#.*", "", line).strip() for line in lines):
        if not line or _NAME.findall(line)[0].lower() == "wayside":
            continue
        if _NEEDS_A_FILE.match(line):
            raise InputError(
                f"{origin} has {line!r}, but the image's build sees no file of yours; name packages"
            )
        requirements.append(line)
    return requirements
