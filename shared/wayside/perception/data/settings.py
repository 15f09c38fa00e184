"""What a data folder's files cannot say for themselves. It travels with the data, in `dataset.toml`."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from wayside.errors import InputError

SETTINGS_FILE = "dataset.toml"
DrivableCoding = Literal["bright", "background-0", "background-2"]


class DataSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    format: Literal[1] = 1
    drivable_coding: DrivableCoding | None = None
    yolo_names: list[str] | None = None
    partial_labels: bool = False
    """Take a few missing files as meant, not as lost."""
    ignore: list[str] = []
    """Files and folders to leave out, relative to the data folder."""


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as UTF-8 text: {error}") from error


def read_settings(folder: Path, **overrides: object) -> DataSettings:
    """An override of None leaves the file's value."""
    path = folder / SETTINGS_FILE
    try:
        stored = tomllib.loads(read_text(path)) if path.exists() else {}
        return DataSettings.model_validate(stored | {key: each for key, each in overrides.items() if each})
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: {first['loc'][0]}: {first['msg']}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
