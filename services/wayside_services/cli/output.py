"""What every command shares: results on standard output, all else on standard error."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


def print_json(document: object) -> None:
    typer.echo(json.dumps(document, indent=2, allow_nan=False))


def say(text: str) -> None:
    """A line for the person at the terminal; never part of the result."""
    typer.echo(text, err=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total). The bar shows only on a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task(escape(description), total=None)
        yield lambda done, total: progress.update(bar, completed=done, total=total)
