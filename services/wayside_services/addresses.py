"""HOST:PORT addresses, and listening on them."""

import ipaddress
import os
import random
import socket

from wayside.errors import InputError

# Below the ports that the system hands to outgoing connections, so a restarted service finds its own free.
_LOCAL_PORTS = range(20_000, 32_000)


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65_536):
        raise InputError(f"{address!r} is not an address of the form HOST:PORT")
    return host.strip("[]"), int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise InputError(f"cannot listen on port {port} of {host}: {str(cause).lower()}") from None


def free_ports(count: int) -> list[int]:
    ports = []
    for port in random.SystemRandom().sample(_LOCAL_PORTS, len(_LOCAL_PORTS)):
        try:
            listen("127.0.0.1", port).close()
        except InputError:
            continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise InputError(f"there are not {count} free ports on this machine")
