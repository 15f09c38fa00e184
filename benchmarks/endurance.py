"""Each service's memory and disk over a long `wayside run`. Other options are passed on to it."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from wayside_services.addresses import free_ports

QUARTERS = 4


def folder_bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # The service prunes while this counts.
            total += path.stat().st_size
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    options, others = parser.parse_known_args()
    samples: dict[str, list[tuple[int, int]]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as out:
        command = [
            sys.executable,
            "-m",
            "wayside_services",
            "run",
            "--out",
            out,
            "--port",
            str(*free_ports(1)),
        ]
        with subprocess.Popen(
            [*command, "--rounds", str(options.rounds), *others], stdout=subprocess.PIPE
        ) as run:
            assert run.stdout is not None
            for _ in filter(lambda line: line.startswith(b"round"), run.stdout):
                for pid_file in sorted(Path(out, "pids").glob("*.pid")):
                    with suppress(
                        FileNotFoundError, psutil.NoSuchProcess
                    ):  # The run ends after its last line.
                        memory = psutil.Process(int(pid_file.read_text())).memory_info().rss
                        samples[pid_file.stem].append(
                            (memory, folder_bytes(Path(out, "fleet", pid_file.stem)))
                        )
    if run.returncode:
        sys.exit(run.returncode)
    print("| Service | Median memory in each quarter, MB | Median disk in each quarter, MB |\n|---|---|---|")
    for name, readings in samples.items():
        size = len(readings) // QUARTERS
        quarters = [readings[number * size : (number + 1) * size] for number in range(QUARTERS)]
        cells = [
            ", ".join(
                f"{statistics.median(reading[column] for reading in part) / 1e6:.1f}" for part in quarters
            )
            for column in (0, 1)
        ]
        print(f"| {name} | {cells[0]} | {cells[1]} |")


if __name__ == "__main__":
    main()
