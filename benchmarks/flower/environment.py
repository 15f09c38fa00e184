"""Flower's own virtual environment: its pins conflict with Wayside's."""

import os
import sys
from pathlib import Path

from .processes import output_of

HERE = Path(__file__).resolve().parent
APP = HERE / "app"
REQUIREMENTS = HERE / "requirements.txt"
VENV = HERE.parents[1] / "build" / "peers" / "flower"
BIN = VENV / "bin"
LOOPBACK = "127.0.0.1"


def install() -> None:
    """Create the environment, unless it already holds these requirements."""
    wanted = REQUIREMENTS.read_text()
    stamp = VENV / "installed"  # written last, so that an interrupted install is done again
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing Flower in {VENV}", file=sys.stderr)
    output_of("venv", [sys.executable, "-m", "venv", "--clear", VENV])
    output_of("pip", [BIN / "python", "-m", "pip", "install", "--quiet", "-r", REQUIREMENTS])
    stamp.write_text(wanted)


def variables(home: Path) -> dict[str, str]:
    """The environment of a Flower process that keeps to its defaults, to this machine and to `home`."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FLWR_") and k != "PYTHONPATH"}
    return inherited | {
        # Flower starts its executors and apps by name.
        "PATH": os.pathsep.join([str(BIN), *os.get_exec_path()]),
        "FLWR_HOME": str(home),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        # Its HTTP client would otherwise send loopback traffic to a configured proxy.
        "NO_PROXY": LOOPBACK,
        "no_proxy": LOOPBACK,
    }
