"""Run once what the services run, so that an image holds its bytecode and Numba's compiled kernels.

Compiling all that pip installs would take longer than the rest of the build, and little of it is used.
"""

import sys
from importlib import import_module

for module in ("cli.main", "rsu.service", "testbed.health"):
    import_module(f"wayside_services.{module}")
for module in ("summing", "recovery", "fixed_point"):
    import_module(f"wayside.sharing.{module}")

if sys.argv[1:] == ["learn"]:
    from wayside.learner import Learner
    from wayside.task import DEFAULT_TASK, TaskSetup, Turn, load_task

    for module in ("reputation.service", "reputation.redis_store", "vehicle.service"):
        import_module(f"wayside_services.{module}")
    import_module("wayside.lanes.task")
    # PyTorch imports much of itself only when it first trains.
    learner = Learner(load_task(DEFAULT_TASK, TaskSetup({"image_size": "64x64"})))
    learner.train(learner.checkpoint().tensors, Turn(0, None))
