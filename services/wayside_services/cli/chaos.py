"""`wayside chaos`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from wayside.errors import InputError
from wayside_services.cli.output import say
from wayside_services.testbed.chaos import Action, act
from wayside_services.testbed.compose import PROJECT

app = typer.Typer(
    help="Break members of a running testbed on purpose, and mend them.",
    epilog="Example: wayside chaos kill rsu-1 rsu-2",
    no_args_is_help=True,
)

Names = Annotated[list[str], typer.Argument(help="Members, such as rsu-1, vehicle-2, reputation or redis.")]
Out = Annotated[Path | None, typer.Option(help="The --out of a `wayside run`, to act on its processes.")]
Project = Annotated[
    str | None, typer.Option(help=f"The Compose project; by default, COMPOSE_PROJECT_NAME or {PROJECT}.")
]


def _add(action: Action, done: str, description: str) -> None:
    @app.command(action, help=description, epilog=f"Example: wayside chaos {action} rsu-1 rsu-2")
    def command(names: Names, out: Out = None, project: Project = None) -> None:
        if out is not None and project is not None:
            raise InputError("--out names a local run and --project a Compose project; give only one")
        if out is not None:
            from wayside_services.testbed.chaos_processes import run_members

            act(action, names, run_members(out))
        else:
            from wayside_services.testbed.chaos_containers import project_members

            with project_members(project or os.environ.get("COMPOSE_PROJECT_NAME") or PROJECT) as members:
                act(action, names, members)
        say(f"{done} {', '.join(names)}.")


_add("kill", "Killed", "Kill members with SIGKILL. They stay down until they are restored.")
_add("pause", "Paused", "Freeze members. Their connections stay open, and fall silent.")
_add("cut", "Cut off", "Take containers off the fleet's networks, while they keep running.")
_add("restore", "Restored", "Start, thaw and reconnect members, whichever they need.")
