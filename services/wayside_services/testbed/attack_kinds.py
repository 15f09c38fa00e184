"""Which vehicles of a testbed attack, and how. It imports little, so the command line can list the kinds."""

import re
from collections.abc import Sequence

from wayside.errors import InputError

DATA_KINDS = ("wrong-labels", "erase-lanes", "invert-drivable", "noisy-camera")
KINDS = (
    "sign-flip",
    "scale",
    "noise",
    *DATA_KINDS,
    "free-rider",
    "on-off",
    "lying-scorer",
    "field-garbage",
    "little-is-enough",
)


def assign_attacks(attacks: Sequence[str], vehicles: int) -> dict[int, str]:
    """From `KIND:COUNT` texts to each attacker's place, from 0. The last vehicles attack."""
    kinds: list[str] = []
    for attack in attacks:
        if not (match := re.fullmatch(r"([^:]+?)\s*(?::\s*([0-9]{1,4}))?", attack.strip().lower())):
            raise InputError(f"an attack is KIND:COUNT, such as sign-flip:2, not {attack!r}")
        if (kind := match[1].replace("_", "-")) not in KINDS:
            raise InputError(f"there is no attack {kind!r}; the kinds are {', '.join(KINDS)}")
        kinds += [kind] * int(match[2] or 1)
    if len(kinds) > vehicles:
        raise InputError(f"{len(kinds)} attackers are more than the {vehicles} vehicles")
    return dict(enumerate(kinds, start=vehicles - len(kinds)))
