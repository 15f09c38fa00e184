"""The round that both measurements time: its data, its settings and its check."""

import time
from dataclasses import dataclass

import numpy as np
from flwr.app import Context, Message
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters
from flwr.compat.common.recorddict_compat import fitres_to_recorddict
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_PARAMS_RECORD
from flwr.serverapp import Grid
from numpy.typing import NDArray

Update = NDArray[np.float32]

# Flower scales an update by examples / max_weight (1000 by default) before it rounds, so claiming the
# maximum gives it its best precision.
EXAMPLES = 1000
# Far above rounding and far below the values: beyond it, a client was dropped or a mask was left on.
WRONG_MEAN = 1e-4


@dataclass(frozen=True)
class Round:
    wall_s: float
    cpu_s: float
    max_error: float


def draw_updates(clients: int, params: int) -> list[Update]:
    rng = np.random.default_rng(0)
    return [rng.normal(0, 0.01, params).astype(np.float32) for _ in range(clients)]


def trained(message: Message, update: Update) -> Message:
    """The reply that a client hands to `secaggplus_mod` after training."""
    result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters([update]), EXAMPLES, {})
    return Message(fitres_to_recorddict(result, keep_input=False), reply_to=message)


def run_round(grid: Grid, context: Context, updates: list[Update]) -> Round:
    """Time SecAgg+ from its first message to the mean, which is then compared with that of `updates`."""
    strategy = FedAvg(
        fraction_evaluate=0.0,
        min_fit_clients=len(updates),
        min_available_clients=len(updates),
        accept_failures=False,
        initial_parameters=ndarrays_to_parameters([np.zeros_like(updates[0])]),
    )
    secagg = SecAggPlusWorkflow(num_shares=1.0, reconstruction_threshold=0.6)
    wall_s = cpu_s = 0.0

    def timed(grid: Grid, context: Context) -> None:
        nonlocal wall_s, cpu_s
        wall, cpu = time.perf_counter(), time.process_time()
        secagg(grid, context)
        wall_s, cpu_s = time.perf_counter() - wall, time.process_time() - cpu

    legacy = LegacyContext(context, ServerConfig(num_rounds=1), strategy)
    DefaultWorkflow(fit_workflow=timed)(grid, legacy)

    (mean,) = legacy.state.array_records[MAIN_PARAMS_RECORD].to_numpy_ndarrays()
    exact = sum(update.astype(np.float64) for update in updates) / len(updates)
    error = float(np.abs(mean - exact).max())
    # A halted workflow only logs it, and the time of half a round must not pass for a result.
    if not error < WRONG_MEAN:
        raise RuntimeError(f"SecAgg+ did not return the mean: it is off by {error:.3g}")
    return Round(wall_s, cpu_s, error)
