"""The fleet file, as it is and with the CA's signature on whatever it says."""

import json
from contextlib import suppress

from tests.protocol.table import Table
from wayside.errors import InputError
from wayside.protocol.fleet import Fleet, _canonical
from wayside.protocol.wire import sign

_table = Table(vehicles=3, rsus=2, threshold=2)
_key = _table.authority.key
SEEDS = [_table.fleet.to_signed_json(_key)]


def check(content, folder):
    with suppress(InputError):
        fleet = Fleet.from_signed_json(content, _key.public_key())
        assert fleet.model_dump() == _table.fleet.model_dump(), "an edited file passed"
    try:
        values = {key: value for key, value in json.loads(content).items() if key != "signature"}
        signed = json.dumps(values | {"signature": sign(_key, "fleet file", _canonical(values)).hex()})
    except (ValueError, AttributeError, RecursionError):
        return
    with suppress(InputError):
        Fleet.from_signed_json(signed.encode(), _key.public_key())
