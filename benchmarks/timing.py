"""Timing and Markdown tables, for every benchmark."""

import time
from collections.abc import Callable, Iterable, Sequence


def measure_seconds(function: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    """Return the duration of one call. `clock=time.process_time` gives CPU seconds."""
    start = clock()
    function()
    return clock() - start


def measure_best_seconds(
    function: Callable[[], object], repeats: int = 5, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Return the minimum duration of `repeats` calls, after one warm-up call."""
    return measure_interleaved([function], repeats, clock)[0]


def measure_interleaved(
    functions: Sequence[Callable[[], object]], repeats: int = 5, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Return `measure_best_seconds` of each function. Calls alternate, so that machine load affects all equally."""
    rounds = [[measure_seconds(function, clock) for function in functions] for _ in range(repeats + 1)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def format_duration(value: float) -> str:
    """Return seconds with three significant digits, in s, ms or µs."""
    unit, size = ("s", 1.0) if value >= 0.9995 else ("ms", 1e-3) if value >= 0.9995e-3 else ("µs", 1e-6)
    return f"{value:,.0f} s" if value >= 100 else f"{value / size:.3g} {unit}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is made."""
    print("| " + " | ".join(header) + " |")
    print("|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
