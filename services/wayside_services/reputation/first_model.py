"""Where a new fleet's first model is. A Kubernetes Secret is too small for it, and holds only its hash."""

import functools
from pathlib import Path

from wayside.protocol.wire import digest
from wayside_services.folders import MemberFolder


def find_first_model(folder: MemberFolder) -> Path | None:
    """None while it has yet to be copied into the state folder, or is still arriving."""
    if not folder.first_model_hash.exists():
        return folder.first_model
    if not (path := folder.delivered_first_model).exists():
        return None
    status = path.stat()
    is_whole = _hash(path, status.st_size, status.st_mtime_ns) == folder.first_model_hash.read_text().strip()
    return path if is_whole else None


@functools.lru_cache(maxsize=1)
def _hash(path: Path, *version: int) -> str:
    return digest(path.read_bytes()).hex()
