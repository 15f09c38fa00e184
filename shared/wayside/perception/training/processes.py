"""Joining the other processes of a torchrun launch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed


@contextmanager
def process_group() -> Iterator[tuple[int, int]]:
    """Yield this process's rank and the number of processes: (0, 1) outside torchrun."""
    if not (distributed.is_available() and distributed.is_torchelastic_launched()):
        yield 0, 1
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield distributed.get_rank(), distributed.get_world_size()
    finally:
        distributed.destroy_process_group()
