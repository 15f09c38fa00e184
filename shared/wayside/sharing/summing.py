"""An RSU's heavy work: one pass over the uploads gives its share of each sketch and of their sum."""

from collections.abc import Sequence

import numpy as np

from wayside.sharing.field import BLOCK, Elements, accumulate, blocks, drain
from wayside.sharing.shares import ShareReader, Workspace
from wayside.sharing.sketch import Sketcher, finish, scatter


def add_shares(
    total: Elements, readers: Sequence[ShareReader], factors: Sequence[int], sketcher: Sketcher | None = None
) -> list[Elements]:
    """total += each share times its factor, in place; returns each share's sketch if there is a sketcher.

    Blocks are the outer loop, so slots are drawn once for all uploads and no share is ever whole in memory.
    """
    workspace = Workspace(total.size)
    running = np.zeros(min(BLOCK, total.size), np.uint64)
    scratch = np.empty(running.size, np.uint32)
    tallies = [sketcher.new_tally() for _ in readers] if sketcher else []
    for block, slots in sketcher.slots() if sketcher else ((block, None) for block in blocks(0, total.size)):
        share = scratch[: block.stop - block.start]
        accumulate(running, total[block], 1)
        for index, (reader, factor) in enumerate(zip(readers, factors, strict=True)):
            reader.fill(share, workspace)
            accumulate(running, share, factor)
            if slots is not None:
                scatter(tallies[index], slots, share)
        drain(running, total[block])
    return [finish(tally) for tally in tallies]
