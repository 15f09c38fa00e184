"""`wayside init`, `enrol`, `revoke` and `renew`: the work that takes the fleet CA's key."""

from pathlib import Path
from typing import Annotated

import typer

from wayside.errors import InputError
from wayside.task import DEFAULT_TASK, TaskSetup, load_task
from wayside_services.cli import options
from wayside_services.cli.output import say
from wayside_services.folders import AUTHORITY, MemberFolder

app = typer.Typer()

FleetFolder = Annotated[Path, typer.Argument(help="The fleet's folder.")]
_FIRST_RSU_PORT = 7001


@app.command(epilog="Example: wayside init fleet --vehicles 10 --rsus 7 --threshold 4")
def init(
    folder: FleetFolder,
    vehicles: options.Vehicles = 5,
    rsus: options.Rsus = 5,
    threshold: options.Threshold = 3,
    rsu_address: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Where each RSU is reached: once for each, or once with {n} for its number. "
            f"By default, 127.0.0.1 from port {_FIRST_RSU_PORT}.",
        ),
    ] = None,
    smallest_cohort: Annotated[int, typer.Option(help="The fewest vehicles whose updates are summed.")] = 3,
    publish_unverified: Annotated[
        bool, typer.Option(help="Whether exactly t answers, which nothing can check, may publish.")
    ] = True,
    model: options.Model = None,
    image_size: options.ImageSize = None,
    task: options.TaskName = DEFAULT_TASK,
    seed: options.Seed = 0,
) -> None:
    """Found a fleet: its CA, a credential folder for each member, and the signed fleet file."""
    from wayside.protocol.fleet import Policy
    from wayside_services import provisioning
    from wayside_services.testbed.plan import task_options

    policy = Policy(
        threshold=threshold, smallest_cohort=smallest_cohort, publish_unverified=publish_unverified
    )
    provisioning.check_plan(policy, rsus, vehicles)
    addresses = _addresses(rsu_address or [], rsus)
    setup = TaskSetup(task_options(model, image_size), seed=seed)
    provisioning.found_for_task(folder, policy, addresses, vehicles, task, load_task(task, setup))
    say(f"Give each member its own folder in {folder}, and keep {folder / AUTHORITY} offline.")


def _addresses(given: list[str], rsus: int) -> list[str]:
    if not given:
        return [f"127.0.0.1:{_FIRST_RSU_PORT + index}" for index in range(rsus)]
    if len(given) == 1 and "{n}" in given[0]:
        return [given[0].replace("{n}", str(number)) for number in range(1, rsus + 1)]
    if len(given) != rsus:
        raise InputError(
            f"there are {rsus} RSUs and {len(given)} addresses: give one for each, or one with {{n}}"
        )
    return given


@app.command(epilog="Example: wayside enrol fleet van-12")
def enrol(folder: FleetFolder, name: Annotated[str, typer.Argument(help="The new vehicle's name.")]) -> None:
    """Add a vehicle. Once it is started, a running fleet invites it to the next round."""
    from wayside_services.provisioning import FleetOffice

    say(f"Start it with: wayside serve vehicle {FleetOffice(folder).enrol(name)}")


@app.command(epilog="Example: wayside revoke fleet van-12")
def revoke(
    folder: FleetFolder,
    names: Annotated[list[str], typer.Argument(help="The vehicles to remove, for good.")],
    url: options.Url = options.DEFAULT_URL,
) -> None:
    """Remove vehicles: sign a new deny list, and hand it to the running fleet."""
    from wayside.protocol.members import REPUTATION
    from wayside_services.client import Client
    from wayside_services.provisioning import FleetOffice

    deny_list = FleetOffice(folder).revoke(names)
    client = Client(url, MemberFolder(folder / REPUTATION).token.read_text(encoding="utf-8-sig"))
    try:
        client.request("PUT", "/v1/deny-list", deny_list.SerializeToString())
    except InputError as error:
        raise InputError(
            f"{error}. The fleet has not been told; run this command again when it can be"
        ) from None
    say(f"Revoked {', '.join(names)}.")


@app.command(epilog="Example: wayside renew fleet --within-days 60")
def renew(
    folder: FleetFolder,
    within_days: Annotated[float, typer.Option(min=0, help="Renew those that expire this soon.")] = 90,
) -> None:
    """Renew certificates for a year. A running service takes up its new certificate.pem by itself."""
    from wayside_services.provisioning import FleetOffice

    renewed = FleetOffice(folder).renew(within_days)
    say(
        f"Renewed {', '.join(renewed)}."
        if renewed
        else f"No certificate expires within {within_days:g} days."
    )
