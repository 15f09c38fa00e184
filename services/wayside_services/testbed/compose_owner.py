"""The only work that the Compose testbed does as root."""

import os
import pwd
from pathlib import Path

import psutil

from wayside.errors import InputError


def hand_over(folders: list[Path], owner: str) -> None:
    """Give `owner` the volumes mounted in `folders`, and become that user for good."""
    try:
        user = pwd.getpwnam(owner)
    except KeyError:
        raise InputError(f"there is no user named {owner}") from None
    for mount in psutil.disk_partitions(all=True):
        if any(Path(mount.mountpoint).is_relative_to(folder) for folder in folders):
            os.chown(mount.mountpoint, user.pw_uid, user.pw_gid)
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    os.environ["HOME"] = user.pw_dir
