"""The default thread count, and a shared thread pool."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache


def get_default_thread_count() -> int:
    """Return `OMP_NUM_THREADS` if it is set, else the number of cores that this process may use."""
    configured = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if configured.isdecimal() and int(configured) > 0:
        return int(configured)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_in_threads(run_job: Callable[[int], None], n_jobs: int, n_threads: int) -> None:
    """Call `run_job` with each job index. The calling thread takes part, so a busy pool cannot block it."""
    jobs = iter(range(n_jobs))

    def run_pending_jobs() -> None:
        for job in jobs:
            run_job(job)

    futures = [_get_pool(os.getpid()).submit(run_pending_jobs) for _ in range(min(n_jobs, n_threads) - 1)]
    try:
        run_pending_jobs()
    finally:
        deque(jobs, maxlen=0)  # after KeyboardInterrupt, no new job starts
        for future in futures:
            if not future.cancel():
                future.result()


@cache
def _get_pool(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of this process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(max(32, os.cpu_count() or 1), "hashlens")
