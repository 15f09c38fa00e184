"""How quickly `/v1/status` answers while the RSUs sum a large round on the same cores."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from wayside_services.testbed.bench import Workload, running_fleet

SUMMING = ("score", "seal", "recover")
BETWEEN_CALLS_S = 0.005


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicles", type=int, default=5)
    parser.add_argument("--params", type=int, default=3_450_000)
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    milliseconds = []
    with ThreadPoolExecutor(1) as pool, running_fleet(Workload(options.vehicles, options.params)) as fleet:
        for _ in range(options.rounds):
            playing = pool.submit(fleet.play_round)
            while not playing.done():
                start = time.perf_counter()
                if fleet.client.get("/v1/status")["phase"] in SUMMING:
                    milliseconds.append(1000 * (time.perf_counter() - start))
                time.sleep(BETWEEN_CALLS_S)
            playing.result()
    median, p99, longest = np.percentile(milliseconds, [50, 99, 100])
    print(f"{len(milliseconds)} calls: median {median:.1f} ms, p99 {p99:.1f} ms, longest {longest:.1f} ms")


if __name__ == "__main__":
    main()
