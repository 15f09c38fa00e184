"""Published models on the service's disk, named by their hashes."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from blake3 import blake3

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.files import atomic_file, write_atomically
from wayside.protocol.fleet import Fleet
from wayside.protocol.layout import difference
from wayside.protocol.momentum import next_model
from wayside.protocol.wire import digest
from wayside.sharing.fixed_point import Reals


class Checkpoints:
    def __init__(self, folder: Path, fleet: Fleet) -> None:
        self._folder, self._fleet = folder, fleet

    def path(self, model: bytes) -> Path:
        return self._folder / f"{model.hex()}.safetensors"

    def add(self, content: bytes) -> bytes:
        write_atomically(self.path(model := digest(content)), content)
        return model

    def add_copy(self, model: bytes, parts: Iterable[bytes]) -> None:
        hasher = blake3()
        with atomic_file(self.path(model)) as file:
            for part in parts:
                hasher.update(part)
                file.write(part)
            if hasher.digest() != model:
                raise InputError(f"the store's copy of the published model {model.hex()} is damaged")

    def load(self, model: bytes) -> Checkpoint:
        path = self.path(model)
        if not path.is_file() or digest(content := path.read_bytes()) != model:
            raise InputError(f"the published model {path} is missing or damaged; restore it from a backup")
        return Checkpoint.from_bytes(memoryview(content))

    def last_step(self, models: Sequence[bytes]) -> Reals | None:
        """`models` are the published ones, newest first."""
        if len(models) < 2:
            return None
        return difference(self._fleet.segments, self.load(models[0]).tensors, self.load(models[1]).tensors)

    def add_updated(self, models: Sequence[bytes], mean: Reals) -> bytes:
        base, step = self.load(models[0]), self.last_step(models) if self._fleet.policy.momentum else None
        return self.add(Checkpoint(next_model(self._fleet, base.tensors, mean, step), base.config).to_bytes())

    def others(self, models: Collection[bytes]) -> list[Path]:
        return list(set(self._folder.glob("*.safetensors")) - set(map(self.path, models)))

    async def prune(self, kept: Collection[bytes]) -> None:
        for path in self.others(kept):
            await asyncio.to_thread(path.unlink)
