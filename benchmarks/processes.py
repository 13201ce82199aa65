"""Timing whole commands, with their peak memory."""

import subprocess
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mb: float


# A child's peak RSS starts at its parent's, so a small intermediate process launches it.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def measure_python(*arguments: object, repeats: int = 1) -> Usage:
    """Return the usage of the fastest of `repeats` runs of a new Python process."""
    runs = []
    for _ in range(repeats):
        command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            raise RuntimeError(result.stderr)
        runs.append(Usage(*map(float, result.stdout.split())))
    return min(runs, key=lambda usage: usage.seconds)


def measure_command(*arguments: object, repeats: int = 1) -> Usage:
    return measure_python("-m", "hashlens", *arguments, repeats=repeats)
