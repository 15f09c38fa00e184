"""`wayside init`, `enrol`, `revoke` and `renew`: the work that takes the fleet CA's key."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wayside.errors import InputError
from wayside.task import DEFAULT_TASK, load_task
from wayside_services.cli import options
from wayside_services.cli.output import say
from wayside_services.folders import AUTHORITY, MemberFolder
from wayside_services.testbed.compose import RENEW_WITHIN_DAYS, RSU_PORT, FleetSettings, write_compose_files

app = typer.Typer()

FleetFolder = Annotated[Path, typer.Argument(help="The fleet's folder.")]
SmallestCohort = Annotated[int, typer.Option(help="The fewest vehicles whose updates are summed.")]
Judges = Annotated[int, typer.Option(help="The most vehicles that judge a round, K.")]
PublishUnverified = Annotated[
    bool, typer.Option(help="Whether exactly t answers, which nothing can check, may publish.")
]


@app.command(epilog="Example: wayside init fleet --vehicles 10 --rsus 7 --threshold 4")
def init(
    context: typer.Context,
    folder: FleetFolder,
    vehicles: options.Vehicles = 5,
    rsus: options.Rsus = 5,
    threshold: options.Threshold = 3,
    rsu_address: Annotated[
        list[str] | None,
        typer.Option(
            metavar="HOST:PORT",
            help="Where each RSU is reached: once for each, or once with {n} for its number. "
            f"By default, 127.0.0.1 from port {RSU_PORT}.",
        ),
    ] = None,
    smallest_cohort: SmallestCohort = 3,
    publish_unverified: PublishUnverified = True,
    scoring: options.Scoring = "private",
    judges: Judges = 3,
    momentum: options.Momentum = None,
    model: options.Model = None,
    image_size: options.ImageSize = None,
    task: options.TaskName = DEFAULT_TASK,
    task_option: options.TaskOptions = None,
    seed: options.Seed = 0,
    compose: Annotated[
        bool, typer.Option("--compose", help="Only write Compose files, whose first `up` founds the fleet.")
    ] = False,
) -> None:
    """Found a fleet: its CA, a credential folder for each member, and the signed fleet file."""
    from wayside_services import provisioning

    settings = _settings(context)
    provisioning.check_plan(settings.policy, rsus, vehicles)
    if compose and rsu_address:
        raise InputError("--compose reaches each RSU by its service's name, so it takes no --rsu-address")
    addresses = _addresses(rsu_address or [], rsus)
    loaded = load_task(task, settings.setup())
    if compose:
        files = write_compose_files(folder, settings)
        say(f"Wrote {' and '.join(map(str, files))}. Start the fleet there with `docker compose up`.")
    else:
        provisioning.found_for_task(folder, settings.policy, addresses, vehicles, task, loaded)
        say(f"Give each member its own folder in {folder}, and keep {folder / AUTHORITY} offline.")


@app.command(hidden=True, epilog="Example: wayside provision /fleet /redis --owner wayside")
def provision(
    context: typer.Context,
    folder: FleetFolder,
    redis: Annotated[Path, typer.Argument(help="The folder for Redis's access rule.")],
    owner: Annotated[
        str | None, typer.Option(help="As root: give this user the volumes, and become it.")
    ] = None,
    vehicles: options.Vehicles = 5,
    rsus: options.Rsus = 5,
    threshold: options.Threshold = 3,
    smallest_cohort: SmallestCohort = 3,
    publish_unverified: PublishUnverified = True,
    scoring: options.Scoring = "private",
    judges: Judges = 3,
    momentum: options.Momentum = None,
    model: options.Model = None,
    image_size: options.ImageSize = None,
    task: options.TaskName = DEFAULT_TASK,
    task_option: options.TaskOptions = None,
    default_option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="A task option, unless it is given again.")
    ] = None,
    seed: options.Seed = 0,
    data: options.Data = None,
    # The members' own settings. A wrong one stops the `up` here, with one message.
    split: options.SplitBy = "iid",
    selection: options.Selection = "hybrid",
    proximal: options.Proximal = 0.0,
    attack: options.Attacks = None,
) -> None:
    """What the Compose testbed runs at each `up`: found the fleet once, then only enrol and renew."""
    if owner is not None:
        from wayside_services.testbed.compose_owner import hand_over

        hand_over([folder, redis], owner)
    from wayside_services.testbed import compose_volumes

    settings = _settings(context)
    compose_volumes.check_attacks(attack or [], settings, data)
    compose_volumes.provision(folder, redis, settings, data, say)


def _settings(context: typer.Context) -> FleetSettings:
    from wayside.protocol.fleet import Policy
    from wayside_services.testbed.plan import task_options

    given: dict[str, Any] = context.params | {
        "momentum": options.momentum_for(context.params["task"], context.params["momentum"])
    }
    policy = Policy(**{key: value for key, value in given.items() if key in Policy.model_fields})
    defaults = task_options(None, None, given.get("default_option") or [])
    chosen = defaults | task_options(given["model"], given["image_size"], given["task_option"] or [])
    return FleetSettings(given["vehicles"], given["rsus"], policy, given["task"], chosen, given["seed"])


def _addresses(given: list[str], rsus: int) -> list[str]:
    if not given:
        return [f"127.0.0.1:{RSU_PORT + index}" for index in range(rsus)]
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
    within_days: Annotated[
        float, typer.Option(min=0, help="Renew those that expire this soon.")
    ] = RENEW_WITHIN_DAYS,
) -> None:
    """Renew certificates for a year. A running service takes up its new certificate.pem by itself."""
    from wayside_services.provisioning import FleetOffice

    renewed = FleetOffice(folder).renew(within_days)
    say(
        f"Renewed {', '.join(renewed)}."
        if renewed
        else f"No certificate expires within {within_days:g} days."
    )
