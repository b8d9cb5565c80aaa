"""Time the search for near duplicates on made signatures. Run: python -m benchmarks.duplicates N"""

import json
import os
import sys
import time

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does

import numpy as np

from benchmarks.data.clouds import COPIED_ONE_IN, clouds
from shardsmith.images.search import near_pairs


def main() -> None:
    signatures = clouds(int(sys.argv[1]))
    start, cpu_start = time.perf_counter(), time.process_time()
    first, second, _ = near_pairs(signatures)
    times = {"seconds": time.perf_counter() - start, "cpu": time.process_time() - cpu_start}
    planted = (np.abs(first - second) == 1) & (np.minimum(first, second) % COPIED_ONE_IN == 0)
    print(json.dumps(times | {"recall": planted.sum() / (len(signatures) // COPIED_ONE_IN)}))


if __name__ == "__main__":
    main()
