"""The two measurements of Flower: its arithmetic alone, and a round in its deployment runtime."""

import json
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from .environment import APP, BIN, LOOPBACK, variables
from .processes import BenchmarkError, Command, output_of, running, tail

START_TIMEOUT_S = 120
RUN_TIMEOUT_S = 1800


def arithmetic(clients: int, params: int) -> dict[str, float]:
    """client_cpu_s, server_cpu_s, upload_bytes and max_error of one round after a warm-up."""
    command = [BIN / "python", "-m", "secagg.arithmetic", str(clients), str(params)]
    with tempfile.TemporaryDirectory(prefix="flower-") as home:
        output = output_of("Flower's arithmetic", command, RUN_TIMEOUT_S, cwd=APP, env=variables(Path(home)))
    return json.loads(output)


def runtime(clients: int, params: int) -> dict[str, float]:
    """wall_s and max_error of one round after a warm-up, with a SuperLink and a SuperNode per client."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flower-")))
        logs: dict[subprocess.Popen[bytes], Path] = {}

        def start(name: str, command: Command) -> subprocess.Popen[bytes]:
            # A home each, as on separate machines: in a shared one the nodes race to install the app.
            home = folder / name
            home.mkdir(exist_ok=True)
            path = folder / f"{name}.log"
            log = stack.enter_context(path.open("wb"))
            process = stack.enter_context(
                running(command, cwd=home, env=variables(home), stdout=log, stderr=log)
            )
            logs[process] = path
            return process

        def serve(name: str, program: str, port: int, *options: str) -> None:
            start(name, [BIN / program, "--insecure", "--host", LOOPBACK, "--port", str(port), *options])

        def check(deadline: float, waiting_for: subprocess.Popen[bytes] | None = None) -> None:
            for process, log in logs.items():
                if process is not waiting_for and process.poll() is not None:
                    raise BenchmarkError(f"Flower's {log.stem} stopped:\n{tail(log.read_text())}")
            if time.monotonic() > deadline:
                log = folder / "superlink.log"
                raise BenchmarkError(f"Flower's runtime took too long:\n{tail(log.read_text())}")

        link_port, *node_ports = _free_ports(1 + clients)
        link = f"{LOOPBACK}:{link_port}"
        serve("superlink", "flower-superlink", link_port)
        deadline = time.monotonic() + START_TIMEOUT_S
        while not _listening(link_port):
            check(deadline)
            time.sleep(0.2)
        for index, port in enumerate(node_ports):
            serve(f"supernode-{index}", "flower-supernode", port, "--superlink", link)

        (folder / "run").mkdir()
        (folder / "run" / "config.toml").write_text(
            f'[superlink]\ndefault = "bench"\n[superlink.bench]\naddress = "{link}"\ninsecure = true\n'
        )
        settings = folder / "settings.toml"
        settings.write_text(f"clients = {clients}\nparams = {params}\nfolder = {json.dumps(str(folder))}\n")
        run = start("run", [BIN / "flwr", "run", APP, "bench", "--stream", "--run-config", settings])
        deadline = time.monotonic() + RUN_TIMEOUT_S
        while run.poll() is None:
            check(deadline, waiting_for=run)
            time.sleep(0.5)

        # The exit status of `flwr run` does not say whether the app succeeded.
        result = folder / "result.json"
        if not result.exists():
            raise BenchmarkError(f"Flower's round failed:\n{tail(logs[run].read_text())}")
        return json.loads(result.read_text())


def _free_ports(count: int) -> list[int]:
    # Held together, so that no two are the same.
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [held.getsockname()[1] for held in sockets]


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
