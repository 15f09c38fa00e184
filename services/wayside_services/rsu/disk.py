"""An RSU's files: its ledger, the open round's envelopes, and the newest model."""

import asyncio
import shutil
from collections.abc import AsyncIterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from blake3 import blake3
from pydantic import ValidationError

from wayside.errors import InputError
from wayside.files import atomic_file, write_atomically
from wayside.proto.v1.round_pb2 import Manifest
from wayside.protocol.ledger import Ledger
from wayside.protocol.roadside import Held
from wayside.protocol.wire import Refused
from wayside_services import envelope_file, uncached
from wayside_services.chunks import contents
from wayside_services.folders import MemberFolder


class Disk:
    def __init__(self, folder: MemberFolder) -> None:
        self._ledger = folder.ledger
        self._envelopes, self._models = folder.state / "envelopes", folder.state / "models"

    def read_ledger(self) -> Ledger | None:
        try:
            return Ledger.model_validate_json(self._ledger.read_bytes())
        except FileNotFoundError:
            return None
        except ValidationError:
            raise InputError(
                f"{self._ledger} is damaged, or from a newer release. Delete it and this RSU rejoins at the "
                "next round; never restore it from a backup"
            ) from None

    def keep_ledger(self, ledger: Ledger) -> None:
        write_atomically(self._ledger, ledger.model_dump_json().encode())

    def manifests(self, round_hash: bytes) -> Iterator[Manifest]:
        for path in sorted((self._envelopes / round_hash.hex()).glob("[!.]*")):
            with path.open("rb", buffering=0) as file, suppress(Refused):
                yield envelope_file.read_manifest(file)

    @contextmanager
    def body(self, round_hash: bytes, name: bytes) -> Iterator[uncached.Reader]:
        with uncached.reader(self._envelope(round_hash, name)) as file:
            envelope_file.read_manifest(file)
            yield file

    async def receive_body(self, held: Held, chunks: AsyncIterable[Any], size: int) -> None:
        with ExitStack() as stack:
            file = stack.enter_context(uncached.atomic_writer(self._envelope(held.header.round, held.name)))
            envelope_file.write_manifest(file, held.manifest)
            if await _copy(chunks, file, size, held.header.body_hash) != size:
                raise Refused(f"the envelope's body is shorter than the model's {size} bytes")
            await asyncio.to_thread(stack.pop_all().close)

    def model(self, model: bytes) -> Path:
        return self._models / model.hex()

    async def receive_model(self, model: bytes, chunks: AsyncIterable[Any], limit: int) -> None:
        with ExitStack() as stack:
            await _copy(chunks, stack.enter_context(atomic_file(self.model(model))), limit, model)
            await asyncio.to_thread(stack.pop_all().close)

    def outdated(self, round_hash: bytes | None, model: bytes) -> list[Path]:
        rounds = [path for path in self._envelopes.glob("*") if path.name != (round_hash or b"").hex()]
        return rounds + [path for path in self._models.glob("[!.]*") if path != self.model(model)]

    def _envelope(self, round_hash: bytes, name: bytes) -> Path:
        return self._envelopes / round_hash.hex() / name.hex()


def delete(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(
                path, ignore_errors=True
            )  # An upload may be ending in it; the next sweep gets that.
        else:
            path.unlink(missing_ok=True)


async def _copy(
    chunks: AsyncIterable[Any], file: BinaryIO | uncached.Writer, limit: int, expected: bytes
) -> int:
    hasher, size = blake3(), 0
    async for content in contents(chunks, limit):
        hasher.update(content)
        size += file.write(content)
    if hasher.digest() != expected:
        raise Refused("the bytes sent do not match their signed hash")
    return size
