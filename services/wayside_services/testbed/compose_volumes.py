"""Fills the Compose testbed's volumes. It runs at each `up`, and founds the fleet only at the first."""

from collections.abc import Callable, Sequence
from pathlib import Path

from wayside.errors import InputError
from wayside.protocol.ledger import Ledger
from wayside.protocol.members import REPUTATION
from wayside.task import load_task
from wayside_services import provisioning
from wayside_services.credentials import set_redis_password
from wayside_services.folders import MemberFolder
from wayside_services.testbed.attack_kinds import DATA_KINDS, assign_attacks
from wayside_services.testbed.compose import RENEW_WITHIN_DAYS, RSU_PORT, FleetSettings, rsu_names

_START_AFRESH = (
    "`docker compose down --volumes` deletes that fleet, and `docker compose -p NAME` starts another"
)


def provision(
    folder: Path, redis: Path, settings: FleetSettings, data: Path | None, say: Callable[[str], None]
) -> None:
    provisioning.check_plan(settings.policy, settings.rsus, settings.vehicles)
    if not provisioning.is_founded(folder):
        _found(folder, settings, data)
        say(f"Founded a fleet of {settings.vehicles} vehicles and {settings.rsus} RSUs.")
    office = provisioning.FleetOffice(folder)
    _check_unchanged(office, settings)
    for name in provisioning.vehicle_names(settings.vehicles):
        if not MemberFolder(folder / name).certificate.exists():
            try:
                office.enrol(name)
                say(f"Enrolled {name}.")
            except InputError as revoked:  # The others must still start.
                say(str(revoked))
    for name in (REPUTATION, *provisioning.vehicle_names(settings.vehicles)):
        # Docker cannot make this mount point itself, as members get their credentials read-only.
        MemberFolder(folder / name).state.mkdir(parents=True, exist_ok=True)
    if renewed := office.renew(RENEW_WITHIN_DAYS):
        say(f"Renewed {', '.join(renewed)}.")
    set_redis_password(folder / REPUTATION / "store.toml", redis / "redis.conf")


def check_attacks(attacks: Sequence[str], settings: FleetSettings, data: Path | None) -> None:
    """Said once and before the start, rather than by every vehicle."""
    for kind in set(assign_attacks(attacks, settings.vehicles).values()).intersection(DATA_KINDS):
        from wayside_services.testbed.attacks import spoilt

        spoilt(load_task(settings.task, settings.setup(data)), kind)


def _found(folder: Path, settings: FleetSettings, data: Path | None) -> None:
    rsus = rsu_names(settings.rsus)
    for name in rsus:
        ledger = MemberFolder(folder / name).ledger
        if ledger.exists() and Ledger.model_validate_json(ledger.read_bytes()).number:
            raise InputError(f"the volumes of {name} are from a fleet whose CA is gone; {_START_AFRESH}")
    task = load_task(settings.task, settings.setup(data))
    task.check_data()
    addresses = [f"{name}:{RSU_PORT}" for name in rsus]
    provisioning.found_for_task(folder, settings.policy, addresses, settings.vehicles, settings.task, task)


def _check_unchanged(office: provisioning.FleetOffice, settings: FleetSettings) -> None:
    """The signed fleet file cannot change. A task option that is not given keeps its value."""
    fleet = office.fleet
    founded = {"rsus": len(fleet.rsus), "task": fleet.task, **dict(fleet.policy)}
    wanted = {"rsus": settings.rsus, "task": settings.task, **dict(settings.policy)}
    for before, now in ((founded, wanted), (fleet.task_options, settings.options)):
        for key, value in now.items():
            if before.get(key) != value:
                was = f"{key} {before[key]}" if key in before else f"the default {key}"
                raise InputError(f"the volumes hold a fleet founded with {was}, not {value}; {_START_AFRESH}")
