"""Scores each published model on the service's held-out data, beside the rounds and never in their way."""

import asyncio
import math
from contextlib import suppress

from wayside.learner import Learner
from wayside.protocol.journal import RoundRecord
from wayside_services.reputation.leader import Leader
from wayside_services.reputation.store import StoreDown
from wayside_services.runtime import log

_BACKLOG = 16
"""When rounds outpace evaluation, the oldest unscored models are dropped, so the disk does not fill."""


class Evaluator:
    def __init__(self, leader: Leader, learner: Learner) -> None:
        self._leader, self._learner = leader, learner
        self._queue = leader.unevaluated
        leader.on_record.append(self._enqueue)

    async def catch_up(self) -> None:
        """Queue what a killed service left unscored. Call it before the leader can prune."""
        last = self._leader.coordinator.journal.last_number
        with suppress(StoreDown):
            for record in await self._leader.archive.rounds(range(max(1, last - _BACKLOG), last + 1)):
                self._enqueue(record)

    async def run(self) -> None:
        while True:
            if not self._queue:
                await self._leader.commits.next().wait()
                continue
            number, model = next(iter(self._queue.items()))
            tensors = self._leader.checkpoints.load(model).tensors
            scores = await asyncio.to_thread(self._learner.evaluate, tensors)
            metrics = {
                name: score for name, score in scores.items() if math.isfinite(score)
            }  # JSON has no NaN.
            await self._leader.archive.save_metrics(number, metrics)
            self._queue.pop(number, None)
            log("evaluated", round=number, metrics=metrics)

    def _enqueue(self, record: RoundRecord) -> None:
        if record.model and record.metrics is None and self._leader.checkpoints.path(record.model).exists():
            self._queue[record.number] = record.model
            if len(self._queue) > _BACKLOG:
                del self._queue[min(self._queue)]
