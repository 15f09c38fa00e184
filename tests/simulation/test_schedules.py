"""Random schedules. `World.run` checks every invariant; a failure names the seed to replay."""

import os
import subprocess
import sys
from pathlib import Path
from typing import get_args

from tests.simulation.__main__ import survey
from tests.simulation.dice import draw
from tests.simulation.schedule import Habit, Lie, Mishap
from tests.simulation.world import World

SEEDS = range(300)


def test_every_schedule_keeps_the_invariants_and_together_they_cover_every_fault():
    failed, counts = survey(SEEDS)
    assert failed == [], "replay one with `python -m tests.simulation --seed N`"
    faults = [f"fault {fault}" for kind in (Mishap, Lie, Habit) for fault in get_args(kind)]
    outcomes = ["rounds aborted", "rounds published unverified", "liars named", "stale updates summed"]
    assert [name for name in (*faults, *outcomes) if not counts[name]] == []


def test_a_seed_replays_alike_with_other_keys_and_another_hash_order():
    seed = max(SEEDS, key=lambda seed: len(draw(seed).faults))
    replay = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "--seed", str(seed)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert replay.stdout.splitlines()[1:] == World(draw(seed)).run().trace_lines()
