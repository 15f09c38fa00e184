"""Turns a fleet's folder into the Secrets and the values that the Helm chart needs."""

import base64
import ipaddress
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.proto.v1.round_pb2 import Signed
from wayside.protocol.fleet import Fleet, Rsu
from wayside.protocol.identity import Role, Trust, dns_name
from wayside.protocol.members import REPUTATION
from wayside.protocol.wire import digest, parse
from wayside_services import credentials
from wayside_services.addresses import is_loopback, split_address
from wayside_services.credentials import set_redis_password
from wayside_services.folders import AUTHORITY, MemberFolder

SECRETS, VALUES = "secrets.json", "values.json"

_REDIS = "redis"
_LONGEST_NAME = 52
"""Kubernetes adds 11 characters to a StatefulSet's name for a label of at most 63."""
_LARGEST_SECRET = 2**20
_SERVICE_NAME = re.compile(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?")
_ADDRESS_HINT = (
    "found the fleet with --rsu-address 'rsu-{n}:7001', or with names such as 'rsu-{n}.example.net:7001' "
    "for vehicles outside the cluster"
)


def write_chart_inputs(folder: Path, out: Path, vehicles: Sequence[str] | None) -> list[str]:
    """Returns the vehicles that run in the cluster: unless they are named, all that can run nowhere else."""
    fleet = credentials.load_fleet(service := MemberFolder(folder / REPUTATION))
    rsus, enrolled = _rsu_values(fleet), _enrolled(folder, fleet)
    if vehicles is None:
        vehicles = [] if all(rsu["external"] for rsu in rsus) else enrolled
    vehicles = _checked(vehicles, enrolled)
    roles: dict[str, Role] = {REPUTATION: "reputation"}
    roles |= dict.fromkeys(fleet.points, "rsu")
    roles |= dict.fromkeys(vehicles, "vehicle")
    set_redis_password(service.store_settings, rule := service.path / "redis.conf")
    files = {name: _files(MemberFolder(folder / name), role) for name, role in roles.items()}
    files[_REDIS] = {rule: rule.read_bytes()}
    secrets = {"apiVersion": "v1", "kind": "List", "items": [_secret(*member) for member in files.items()]}
    values = {
        "quorum": fleet.policy.quorum,
        "modelBytes": fleet.largest_model_bytes,
        "rsus": rsus,
        "vehicles": vehicles,
    }
    # JSON is YAML in which no name can be taken for a number. The keys stay out of the values, which Helm
    # would keep together in one Secret.
    write_atomically(out / SECRETS, _json(secrets), private=True)
    write_atomically(out / VALUES, _json({"fleet": values}))
    return vehicles


def _rsu_values(fleet: Fleet) -> list[dict[str, Any]]:
    rsus, taken = [], {REPUTATION, _REDIS}
    for rsu in fleet.rsus:
        host, port = split_address(rsu.address)
        external = _is_external(rsu, host)
        if (service := rsu.name if external else host) in taken:
            raise InputError(f"{rsu.name} needs a host name of its own, not {service}: {_ADDRESS_HINT}")
        taken.add(service)
        names = {"name": rsu.name, "certifiedName": dns_name(rsu.name, "rsu"), "service": service}
        rsus.append(names | {"port": port, "external": external})
    return rsus


def _is_external(rsu: Rsu, host: str) -> bool:
    if not is_loopback(host):
        if _SERVICE_NAME.fullmatch(host):
            return False
        with suppress(ValueError):
            if ipaddress.ip_address(host).version == 4:
                return True
        if "." in host and "svc" not in host.split("."):
            return True
    raise InputError(f"the chart cannot give {rsu.name} the address {rsu.address}: {_ADDRESS_HINT}")


def _enrolled(folder: Path, fleet: Fleet) -> list[str]:
    """The vehicles that have a folder and are not revoked, with vehicle-9 before vehicle-10."""
    names = {path.name for path in folder.iterdir() if MemberFolder(path).certificate.is_file()}
    if (ca := MemberFolder(folder / AUTHORITY)).deny_list.exists():
        trust = Trust(credentials.read_certificate(ca.ca_certificate))
        names -= trust.read_deny_list(parse(Signed, ca.deny_list.read_bytes()))
    return sorted(names - {REPUTATION, *fleet.points}, key=lambda name: (len(name), name))


def _checked(vehicles: Sequence[str], enrolled: Sequence[str]) -> list[str]:
    if unknown := sorted(set(vehicles) - set(enrolled)):
        raise InputError(f"the fleet has no vehicle named {unknown[0]}, or it is revoked")
    for name in vehicles:
        if name == _REDIS or len(name) > _LONGEST_NAME:
            raise InputError(
                f"{name} cannot run in the cluster, where a vehicle's name has at most {_LONGEST_NAME} "
                f"characters and is not {_REDIS}; name the others with --vehicle"
            )
    return list(dict.fromkeys(vehicles))


def _files(folder: MemberFolder, role: Role) -> dict[Path, bytes]:
    """An RSU's first ledger stays behind: each new disk would restore it."""
    credentials.load_member(folder, role)
    paths = [folder.ca_certificate, folder.certificate, folder.key, folder.fleet_file]
    paths += {"rsu": [folder.sealing_key], "reputation": [folder.token, folder.store_settings]}.get(role, [])
    files = {path: path.read_bytes() for path in paths}
    if role == "reputation":
        files[folder.first_model_hash] = digest(folder.first_model.read_bytes()).hex().encode()
    return files


def _secret(name: str, files: Mapping[Path, bytes]) -> dict[str, Any]:
    if (size := sum(map(len, files.values()))) > _LARGEST_SECRET:
        raise InputError(f"the credentials of {name} take {size} bytes; a Secret holds {_LARGEST_SECRET}")
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": f"wayside-{name}", "labels": {"app.kubernetes.io/name": "wayside"}},
        "data": {path.name: base64.b64encode(content).decode() for path, content in files.items()},
    }


def _json(document: object) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"
