"""Run a command, and write what it cost to a file: launch.py REPORT COMMAND...

A child starts with its parent's peak memory as its own, so the parent must be a process as small
as this one, not the benchmark with its data.
"""

import json
import os
import sys
import time
from pathlib import Path


def bytes_read() -> int:
    """What this process, and those that it has waited for, got from read calls. Linux only."""
    return int(Path("/proc/self/io").read_text().split()[1])


def main() -> None:
    report, *command = sys.argv[1:]
    read_before, start = bytes_read(), time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    cost = {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_bytes": usage.ru_maxrss * 1024,
        "read_bytes": bytes_read() - read_before,
        "disk_bytes": usage.ru_inblock * 512,
    }
    Path(report).write_text(json.dumps(cost))
    sys.exit(os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    main()
