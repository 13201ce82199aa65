"""Dask as the pipeline's executor. Each worker needs hashlens, and the image directory at the same path."""

import logging
import os
import socket
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager
from typing import Any

from hashlens.encoders import set_gpu_index
from hashlens.threads import get_default_thread_count

WORKER_TIMEOUT_SECONDS = 60


@contextmanager
def open_dask_executor(address: str) -> Iterator[tuple[Executor, int]]:
    """Yield an executor on the scheduler at `address`, and its thread count. "local" starts a cluster on loopback."""
    try:
        from distributed import Client, LocalCluster
    except ImportError as error:
        raise ValueError('--cluster needs Dask: install the "dask" extra of hashlens.') from error
    with ExitStack() as stack:
        cluster = address
        if address == "local":
            loopback_address = "127.0.0.1:0"
            cluster = stack.enter_context(
                LocalCluster(
                    n_workers=get_default_thread_count(),
                    threads_per_worker=1,
                    host="127.0.0.1",
                    dashboard_address=None,
                    worker_dashboard_address=loopback_address,
                    scheduler_kwargs={"dashboard_address": loopback_address, "dashboard": False},
                    silence_logs=logging.ERROR,
                )
            )
        client = stack.enter_context(Client(cluster, set_as_default=False))
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        _assign_gpus(client)
        # Tasks are not pure: the file that one reads may have changed.
        yield client.get_executor(pure=False), sum(client.nthreads().values())


def _assign_gpus(client: Any) -> None:
    """Spread the workers that see the same GPUs over them. One with its own CUDA_VISIBLE_DEVICES takes the first."""
    worker_counts: Counter[tuple[str, str | None]] = Counter()
    for address, gpu_set in sorted(client.run(_identify_gpu_set).items()):
        client.run(set_gpu_index, worker_counts[gpu_set], workers=[address])
        worker_counts[gpu_set] += 1


def _identify_gpu_set() -> tuple[str, str | None]:
    return socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")
