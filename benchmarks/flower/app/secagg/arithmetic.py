"""SecAgg+ with no transport, in one process: `python -m secagg.arithmetic CLIENTS PARAMS` prints JSON."""

import copy
import json
import sys
import time
from collections.abc import Iterable
from types import SimpleNamespace

from flwr.app import Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common.serde import recorddict_to_proto
from flwr.supercore.task_identity import TaskIdentity

from .workload import Update, draw_updates, run_round, trained

RUN_ID = 1
SERVER_ID = 1


def new_context(node_id: int) -> Context:
    return Context(run_id=RUN_ID, node_id=node_id, node_config={}, state=RecordDict(), run_config={})


class DirectGrid:
    """The part of Flower's `Grid` that the workflow uses, with each client a function call away."""

    run = SimpleNamespace(run_id=RUN_ID)

    def __init__(self, updates: list[Update]) -> None:
        self.updates = dict(enumerate(updates, start=SERVER_ID + 1))
        self.contexts = {node: new_context(node) for node in self.updates}
        self.grid_cpu_s = 0.0  # the clients and this harness: all of the round that is not the server's
        self.clients_cpu_s = 0.0
        self.uploaded_bytes = 0

    def get_node_ids(self) -> list[int]:
        return list(self.updates)

    def send_and_receive(self, messages: Iterable[Message], *, timeout: float | None = None) -> list[Message]:
        start = time.process_time()
        replies = [self._deliver(message) for message in messages]
        self.grid_cpu_s += time.process_time() - start
        return replies

    def _deliver(self, message: Message) -> Message:
        # The workflow gives several messages one record, and the mod pops keys from it.
        message = copy.deepcopy(message)
        start = time.process_time()
        reply = secaggplus_mod(message, self.contexts[message.metadata.dst_node_id], self._train)
        self.clients_cpu_s += time.process_time() - start
        self.uploaded_bytes += recorddict_to_proto(reply.content).ByteSize()
        return reply

    def _train(self, message: Message, context: Context) -> Message:
        start = time.process_time()
        reply = trained(message, self.updates[context.node_id])
        # The mod calls this from inside its own timing, but it stands for training.
        self.clients_cpu_s -= time.process_time() - start
        return reply


def measure(clients: int, params: int) -> dict[str, float]:
    updates = draw_updates(clients, params)
    grid = DirectGrid(updates)
    result = run_round(grid, new_context(SERVER_ID), updates)
    return {
        "client_cpu_s": grid.clients_cpu_s / clients,
        "server_cpu_s": result.cpu_s - grid.grid_cpu_s,
        "upload_bytes": grid.uploaded_bytes // clients,
        "max_error": result.max_error,
    }


def main() -> None:
    clients, params = map(int, sys.argv[1:])
    # The runtime would set these, and no message can be made without them.
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = RUN_ID, SERVER_ID, 1
    measure(clients, params)  # a warm-up, as Wayside has: lazy imports and the first touch of memory
    print(json.dumps(measure(clients, params)))


if __name__ == "__main__":
    main()
