"""Every option of every command can also come from a `WAYSIDE_*` variable or a TOML file.

A flag wins over a variable, and a variable over the file.
"""

import difflib
import os
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup, TyperOption

from wayside.errors import InputError

PREFIX = "WAYSIDE_"
_TEST_PREFIX = "WAYSIDE_TEST_"


def attach_settings(root: Any) -> None:
    """Give each command under `root` its variables and `--config`, and refuse unknown variables."""
    known: set[str] = set()
    config = _config_option()
    for command in _commands(root):
        command.params.append(config)
        for key, option in _options(command).items():
            option.envvar, option.show_envvar = PREFIX + key.upper(), False
            known.add(option.envvar)
    for name in os.environ:
        if name.startswith(PREFIX) and not name.startswith(_TEST_PREFIX) and name not in known:
            raise InputError(f"unknown variable {name}{_suggestion(name, known)}")


def _commands(command: Any) -> Iterator[Any]:
    if isinstance(command, TyperGroup):
        for child in command.commands.values():
            yield from _commands(child)
    else:
        yield command


def _options(command: Any) -> dict[str, TyperOption]:
    """Options by the key that users type: `--image-size` is `image_size`."""
    options = [option for option in command.params if isinstance(option, TyperOption)]
    return {_key(max(option.opts, key=len).lstrip("-")): option for option in options}


def _key(text: str) -> str:
    return text.lower().replace("-", "_")


def _suggestion(name: str, known: Collection[str]) -> str:
    return "".join(f"; did you mean {match}?" for match in difflib.get_close_matches(name, known, n=1))


def _read_file(context: typer.Context, path: Path | None) -> None:
    if path is None:
        return
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the settings in {path}: {error}") from error
    options = _options(context.command)
    for key in settings:
        if _key(key) not in options:
            raise InputError(f"unknown key {key!r} in {path}{_suggestion(_key(key), options)}")
    context.default_map = {str(options[_key(key)].name): value for key, value in settings.items()}


def _config_option() -> Any:
    """Typer builds options only from signatures, so this one is lifted from a throw-away command."""
    holder = typer.Typer(add_completion=False)
    option = typer.Option(
        help="TOML file of settings, keyed like the options.",
        callback=_read_file,
        is_eager=True,
        expose_value=False,
    )

    @holder.command()
    def _(config: Annotated[Path | None, option] = None) -> None: ...

    return typer.main.get_command(holder).params[0]
