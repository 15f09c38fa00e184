import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of unpacked public data sets: bdd100k-360p, mnist, fault-trees and so on."""
    folder = os.environ.get("WAYSIDE_TEST_DATA")
    if not folder:
        pytest.skip("WAYSIDE_TEST_DATA does not name a folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def wayside():
    """Run the command as a user does, and return the finished process."""

    def run(*arguments, env=None, timeout=500):
        return subprocess.run(
            [sys.executable, "-m", "wayside_services", *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=timeout,
            env=os.environ | (env or {}),
        )

    return run
