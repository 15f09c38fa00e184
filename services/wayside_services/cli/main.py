"""The entry point: gathers the commands, and turns a user's mistake into one message."""

import sys

import typer

from wayside.errors import InputError
from wayside_services.cli import (
    bench,
    chaos,
    experiment,
    fleet,
    kubernetes,
    lanes,
    perception,
    run,
    safety,
    serve,
    status,
)
from wayside_services.cli.output import say
from wayside_services.cli.settings import attach_settings

app = typer.Typer(
    help="Train one driving-perception model across a fleet while no image or update is given away.",
    epilog="Example: wayside run --out runs/first",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
)
app.add_typer(run.app)
app.add_typer(experiment.app)
app.add_typer(status.app)
app.add_typer(fleet.app)
app.add_typer(kubernetes.app)
app.add_typer(serve.app, name="serve")
app.add_typer(chaos.app, name="chaos")
app.add_typer(bench.app, name="bench")
app.add_typer(perception.app)
app.add_typer(lanes.app, name="lanes")
app.add_typer(safety.app, name="safety")


def main() -> None:
    try:
        command = typer.main.get_command(app)
        attach_settings(command)
        command(prog_name="wayside")
    except (InputError, OSError) as error:
        say(f"Error: {error}")
        sys.exit(2)
    except ModuleNotFoundError as error:
        say(f"Error: this command needs {error.name}; install Wayside with its `learn` extra")
        sys.exit(2)
