"""The fleet CA's offline work: founding a fleet, enrolling, revoking and renewing."""

import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.learner import Learner
from wayside.proto.v1.round_pb2 import Signed
from wayside.protocol import identity
from wayside.protocol.fleet import MAX_COHORT, Policy
from wayside.protocol.ledger import Ledger
from wayside.protocol.members import REPUTATION, Member, enrol_vehicle, found_fleet
from wayside.protocol.wire import Refused, SigningKey, parse
from wayside.task import Task
from wayside_services import credentials
from wayside_services.addresses import split_address
from wayside_services.folders import AUTHORITY, MemberFolder


def vehicle_names(count: int) -> list[str]:
    return [f"vehicle-{number}" for number in range(1, count + 1)]


def is_founded(folder: Path) -> bool:
    return MemberFolder(folder / AUTHORITY).fleet_file.exists()


def check_plan(policy: Policy, rsus: int, vehicles: int) -> None:
    policy.check(rsus)
    if not policy.smallest_cohort <= vehicles <= MAX_COHORT:
        raise InputError(
            f"a fleet has from {policy.smallest_cohort} vehicles (its smallest cohort) to {MAX_COHORT}, "
            f"not {vehicles}"
        )


def found(
    folder: Path,
    policy: Policy,
    addresses: Sequence[str],
    vehicles: int,
    model: Checkpoint,
    *,
    heads: Mapping[str, Sequence[str]],
    task: str,
    task_options: Mapping[str, str],
    frozen: Collection[str] = (),
    tied: Mapping[str, str] | None = None,
) -> None:
    if is_founded(folder):
        raise InputError(f"{folder} already holds a fleet, whose keys would be lost; choose another folder")
    check_plan(policy, len(addresses), vehicles)
    if len(set(map(split_address, addresses))) != len(addresses):
        raise InputError("two RSUs have the same address")
    now = time.time()
    founding = found_fleet(policy, addresses, model, heads, task, task_options, now, frozen=frozen, tied=tied)
    authority, fleet_file = founding.authority, founding.fleet.to_signed_json(founding.authority.key)
    members = [enrol_vehicle(authority, founding.fleet, name, now) for name in vehicle_names(vehicles)]
    for member in (founding.reputation, *founding.rsus, *members):
        credentials.save_member(MemberFolder(folder / member.name), member, authority.certificate, fleet_file)
    for rsu in founding.rsus:
        # No envelope is older than the fleet, so a first ledger needs no margin.
        write_atomically(
            MemberFolder(folder / rsu.name).ledger, Ledger(trusts_from=0).model_dump_json().encode()
        )
    service = MemberFolder(folder / REPUTATION)
    model.save(service.first_model)
    write_atomically(service.token, secrets.token_urlsafe(32).encode() + b"\n", private=True)
    ca = MemberFolder(folder / AUTHORITY)
    credentials.write_key(ca.key, authority.key)
    credentials.write_certificate(ca.ca_certificate, authority.certificate)
    write_atomically(ca.fleet_file, fleet_file)  # Last, so that an interrupted `init` can be run again.


def found_for_task(
    folder: Path, policy: Policy, addresses: Sequence[str], vehicles: int, reference: str, task: Task
) -> None:
    learner = Learner(task)
    found(
        folder,
        policy,
        addresses,
        vehicles,
        learner.checkpoint(),
        heads=learner.segments(),
        task=reference,
        task_options=task.setup.options,
        frozen=learner.frozen,
        tied=learner.tied,
    )


class FleetOffice:
    """A founded fleet's folder, with the CA's key."""

    def __init__(self, folder: Path) -> None:
        if not is_founded(folder):
            raise InputError(f"{folder} is not a fleet's folder: it has no {AUTHORITY}/fleet.json")
        self._folder, self._ca = folder, MemberFolder(folder / AUTHORITY)
        self.fleet = credentials.load_fleet(self._ca)
        self._authority = identity.Authority(
            credentials.read_key(self._ca.key, SigningKey),  # type: ignore[type-abstract]
            credentials.read_certificate(self._ca.ca_certificate),
        )
        self._trust = identity.Trust(self._authority.certificate)
        if self._ca.deny_list.exists():
            self._trust.adopt(parse(Signed, self._ca.deny_list.read_bytes()))

    def enrol(self, name: str) -> Path:
        member: Member = enrol_vehicle(self._authority, self.fleet, name, time.time())
        folder = MemberFolder(self._folder / name)
        if name in self._trust.revoked:
            raise InputError(f"{name} was revoked, and its name with it; choose another")
        if name == AUTHORITY or folder.certificate.exists():
            raise InputError(f"{folder.path} already exists; choose another name")
        credentials.save_member(folder, member, self._authority.certificate, self._ca.fleet_file.read_bytes())
        return folder.path

    def revoke(self, names: Sequence[str]) -> Signed:
        """The new deny list, which holds every earlier name too."""
        vehicles = {member.name for member in self._members().values() if member.role == "vehicle"}
        if unknown := sorted(set(names) - vehicles - self._trust.revoked):
            raise InputError(f"{self._folder} has no vehicle named {', '.join(unknown)}")
        deny_list = self._authority.deny(self._trust.revoked | set(names))
        write_atomically(self._ca.deny_list, deny_list.SerializeToString())
        self._trust.adopt(deny_list)
        return deny_list

    def renew(self, within_days: float, days: float = identity.CERTIFICATE_DAYS) -> list[str]:
        """Certify the same keys again. Running services notice the new file."""
        now, renewed = time.time(), []
        for folder, member in self._members().items():
            if (
                member.valid_until - now < within_days * identity.DAY
                and member.name not in self._trust.revoked
            ):
                certificate = self._authority.issue(member.name, member.role, member.key, now, days)
                credentials.write_certificate(folder.certificate, certificate)
                renewed.append(member.name)
        return renewed

    def _members(self) -> dict[MemberFolder, identity.Identity]:
        members = {}
        for folder in map(MemberFolder, sorted(self._folder.iterdir())):
            if folder.certificate.is_file():
                try:
                    der = credentials.certificate_der(folder)
                    members[folder] = identity.read_certificate(self._authority.certificate, der)
                except Refused as refusal:
                    raise InputError(f"{folder.certificate}: {refusal}") from None
        return members
