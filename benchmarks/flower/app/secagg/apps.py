"""The ServerApp and the ClientApp for Flower's deployment runtime."""

import json
import time
from pathlib import Path

import numpy as np
from flwr.app import Context, Message
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from .workload import draw_updates, run_round, trained

server = ServerApp()
client = ClientApp()


def update_file(context: Context, node_id: int) -> Path:
    return Path(str(context.run_config["folder"]), f"update-{node_id}.npy")


@server.main()
def measure(grid: Grid, context: Context) -> None:
    clients = int(context.run_config["clients"])
    while len(nodes := list(grid.get_node_ids())) < clients:
        time.sleep(0.2)

    # Each message gets a new client process, so only a file keeps drawing the data out of the round.
    updates = draw_updates(clients, int(context.run_config["params"]))
    for node, update in zip(nodes, updates, strict=True):
        np.save(update_file(context, node), update)

    run_round(grid, context, updates)  # a warm-up, in which the nodes fetch and install this app
    result = run_round(grid, context, updates)
    figures = {"wall_s": result.wall_s, "max_error": result.max_error}
    Path(str(context.run_config["folder"]), "result.json").write_text(json.dumps(figures))


@client.train(mods=[secaggplus_mod])
def train(message: Message, context: Context) -> Message:
    return trained(message, np.load(update_file(context, context.node_id)))
