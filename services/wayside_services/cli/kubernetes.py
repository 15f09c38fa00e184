"""`wayside kubernetes`."""

from pathlib import Path
from typing import Annotated

import typer

from wayside_services.cli.fleet import FleetFolder
from wayside_services.cli.output import say

app = typer.Typer()


@app.command(epilog="Example: wayside kubernetes fleet --out cluster")
def kubernetes(
    folder: FleetFolder,
    out: Annotated[Path, typer.Option(help="The folder for secrets.json and values.json.")],
    vehicle: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Run this vehicle in the cluster; repeatable. By default all, or none if the RSUs have "
            "addresses outside the cluster.",
        ),
    ] = None,
) -> None:
    """Write a fleet's Secrets, one for each member, and its values for the Helm chart."""
    from wayside_services.kubernetes import SECRETS, VALUES, write_chart_inputs

    vehicles = write_chart_inputs(folder, out, vehicle or None)
    say(f"Wrote {out / VALUES} and {out / SECRETS}. Vehicles in the cluster: {len(vehicles)}.")
    say(f"Delete {SECRETS} once it is applied: it holds their keys and those of all the services.")
