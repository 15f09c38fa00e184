"""Writes the Compose files for a fleet of any size."""

import hashlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.task import TaskSetup

if TYPE_CHECKING:
    from wayside.protocol.fleet import Policy
    from wayside_services.testbed.compose_task import OwnTask

PROJECT = "wayside"
LINKS_LABEL = "wayside.links"
"""Marks a member's container, and names the networks that `wayside chaos cut` takes from it."""
RSU_PORT = 7001
RENEW_WITHIN_DAYS = 90

_FILES = {"docker-compose.yml": "compose.yml.j2", "docker-compose.gpu.yml": "compose.gpu.yml.j2"}
_MARK = "# Written by `wayside init DIR --compose`, which overwrites it. Keep changes in an override file."
_DOCKERFILE = Path("deploy", "Dockerfile")


@dataclass(frozen=True)
class FleetSettings:
    """What founding a fleet takes, addresses apart."""

    vehicles: int
    rsus: int
    policy: "Policy"
    task: str
    options: Mapping[str, str]
    seed: int

    def setup(self, data: Path | None = None) -> TaskSetup:
        return TaskSetup(self.options, data, self.seed, parts=self.vehicles)


def write_compose_files(folder: Path, settings: FleetSettings) -> list[Path]:
    files = {folder / name: text for name, text in render(folder, settings).items()}
    for path in files:
        if path.exists() and not path.read_bytes().startswith(_MARK.encode()):
            raise InputError(f"{path} is not from this command and would be lost; choose another folder")
    for path, text in files.items():
        write_atomically(path, text.encode())
    return list(files)


def render(folder: Path, settings: FleetSettings) -> dict[str, str]:
    """Each file's text by its name, as it should be in `folder`."""
    import jinja2

    from wayside.protocol.identity import dns_name
    from wayside_services.provisioning import vehicle_names
    from wayside_services.testbed.compose_task import TASK_FOLDER, find_own_task

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["text"] = _as_text
    templates.filters["path"] = lambda path: _as_text(_relative(path, folder))
    own = find_own_task(settings.task)
    values = {
        "mark": _MARK,
        "project": PROJECT,
        "links_label": LINKS_LABEL,
        "rsu_port": RSU_PORT,
        "check": "CMD, python, -m, wayside_services.testbed.health",
        "checkout": _checkout(),
        "own": own,
        "task_folder": TASK_FOLDER,
        "image": _image_name(own),
        "settings": settings,
        "founding": _founding_flags(settings),
        "rsus": {name: dns_name(name, "rsu") for name in rsu_names(settings.rsus)},
        "vehicles": vehicle_names(settings.vehicles),
    }
    return {name: templates.get_template(template).render(values) for name, template in _FILES.items()}


def rsu_names(count: int) -> list[str]:
    return [f"rsu-{number}" for number in range(1, count + 1)]


def _founding_flags(settings: FleetSettings) -> list[str]:
    policy = settings.policy
    return [
        f"--vehicles={settings.vehicles}",
        f"--rsus={settings.rsus}",
        f"--threshold={policy.threshold}",
        f"--smallest-cohort={policy.smallest_cohort}",
        *([] if policy.publish_unverified else ["--no-publish-unverified"]),
        f"--scoring={policy.scoring}",
        f"--judges={policy.judges}",
        f"--momentum={policy.momentum}",
        f"--task={settings.task}",
        *(f"--default-option={key}={value}" for key, value in settings.options.items()),
    ]


def _image_name(own: "OwnTask | None") -> str:
    """`up` builds only an image that it lacks, so other requirements need another name."""
    if own is None or not own.requirements:
        return "wayside-learn"
    return "wayside-learn-" + hashlib.sha256("\n".join(own.requirements).encode()).hexdigest()[:8]


def _as_text(value: object) -> str:
    """A quoted YAML string, in which Compose reads "$$" as a dollar sign."""
    import yaml

    return yaml.safe_dump(str(value).replace("$", "$$"), default_style='"', width=math.inf).strip()


def _relative(path: Path, folder: Path) -> str:
    return os.path.relpath(path.resolve(), folder.resolve())


def _checkout() -> Path:
    for folder in (Path.cwd(), *Path.cwd().parents, *Path(__file__).resolve().parents):
        if (folder / _DOCKERFILE).is_file() and (folder / "services" / "wayside_services").is_dir():
            return folder
    raise InputError("the images are built from Wayside's source: run this command inside a checkout of it")
