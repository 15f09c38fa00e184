"""An envelope's file and manifest, as they are and as a bad vehicle would sign them."""

from contextlib import suppress
from io import BytesIO

from tests.protocol.table import Table
from wayside.protocol.envelope import open_bundle, read_manifest
from wayside.protocol.wire import Refused, sign
from wayside_services import envelope_file

_table = Table(vehicles=3, rsus=3, threshold=2)
_table.open()
_sound, _file = _table.seal("vehicle-1"), BytesIO()
envelope_file.write_manifest(_file, _sound.manifest)
SEEDS = [_file.getvalue()]


def check(content, folder):
    (path := folder / "envelope").write_bytes(content + _sound.body)
    if loaded := envelope_file.load_envelope(path):
        assert path.read_bytes().endswith(loaded.body)
    with suppress(Refused):
        manifest, rsu = envelope_file.read_manifest(BytesIO(content)), _table.members["rsu-1"]
        signed = manifest.label.header
        with suppress(Refused):
            read_manifest(rsu, _table.round, manifest, _table.now)
            assert signed.payload == _sound.manifest.label.header.payload, "a forged header passed"
        signed.signature = sign(_table.vehicles["vehicle-1"].key, "header", signed.payload)
        open_bundle(rsu, read_manifest(rsu, _table.round, manifest, _table.now), manifest.bundles)
