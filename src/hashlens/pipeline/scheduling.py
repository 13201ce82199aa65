"""The entry point of the pipeline, and its schedule for threads and for a caller's executor."""

import errno
import logging
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache
from itertools import batched, chain, islice
from typing import Any

from hashlens.encoders import Encoder, TorchEncoder, check_device, select_device
from hashlens.pipeline.embedding import embed_files
from hashlens.pipeline.ordering import map_in_order
from hashlens.pipeline.reading import identify_files
from hashlens.pipeline.tasks import FileTask
from hashlens.threads import get_default_thread_count

MIN_CHUNK_SIZE, MAX_CHUNK_SIZE = 8, 64
_ACCESS_ERRORS = {os.strerror(number) for number in (errno.ENOENT, errno.ENOTDIR, errno.EACCES)}

logger = logging.getLogger("hashlens")


def process_files(
    tasks: Iterable[FileTask],
    encoder: Encoder,
    needs_embedding: Callable[[bytes], bool],
    *,
    device: str = "auto",
    executor: Executor | None = None,
    worker_count: int | None = None,
) -> Generator[FileTask]:
    """Yield the completed tasks in order. Close the generator to cancel the rest.

    `needs_embedding` is called once for the digest of each readable file. It and `tasks` are used only on the calling
    thread. With an `executor`, each of its workers resolves `device` on its own machine.
    """
    check_device(device, encoder)
    worker_count = worker_count or get_default_thread_count()
    prepare_encoder = cache(encoder.prepare)

    def mark_new(task: FileTask) -> None:
        task.is_new = task.digest is not None and needs_embedding(task.digest)
        if task.is_new:
            prepare_encoder()

    @cache
    def report_device(name: str) -> None:
        if isinstance(encoder, TorchEncoder):
            logger.info("Embedding on %s.", "the CPU" if name == "cpu" else f"the GPU ({name})")

    first_tasks = list(islice(remaining_tasks := iter(tasks), 1))
    if not first_tasks and device == "auto":
        return
    tasks = chain(first_tasks, remaining_tasks)
    with ExitStack() as stack:
        if executor is not None:
            results = _run_on_executor(tasks, encoder, mark_new, report_device, device, executor, worker_count, True)
        elif (selected_device := select_device(device, encoder)) != "cpu" and isinstance(encoder, TorchEncoder):
            from hashlens.pipeline.accelerator import run_on_accelerator

            report_device(selected_device)
            results = run_on_accelerator(tasks, encoder, mark_new, selected_device, worker_count)
        else:
            threads = stack.enter_context(ThreadPoolExecutor(worker_count, "hashlens-embed"))
            results = _run_on_executor(tasks, encoder, mark_new, report_device, "cpu", threads, worker_count, False)
        for task in stack.enter_context(closing(results)):
            if task.digest is not None and not task.is_new:
                # The content has its embedding, so a failure to decode it again is no reason to skip the file.
                task.error, task.is_transient = None, False
                task.record = task.record if task.needs_fingerprint else None
            yield task


def _run_on_executor(
    tasks: Iterator[FileTask],
    encoder: Encoder,
    mark_new: Callable[[FileTask], None],
    report_device: Callable[[str], None],
    device: str,
    executor: Executor,
    worker_count: int,
    is_remote: bool,
) -> Generator[FileTask]:
    """Hash each file, and then decode and embed those with new content, so that moves and copies cost only a hash."""

    def submit_identification(chunk: list[FileTask]) -> Future[Any] | None:
        return executor.submit(identify_files, chunk) if any(task.digest is None for task in chunk) else None

    def submit_embedding(chunk: list[FileTask]) -> Future[Any] | None:
        for task in chunk:
            check_access(task)
            mark_new(task)
        return executor.submit(embed_files, chunk, encoder, device) if any(t.needs_decoding for t in chunk) else None

    def check_access(task: FileTask) -> None:
        if is_remote and task.error in _ACCESS_ERRORS and os.access(task.path, os.R_OK):
            raise ValueError(
                f"A worker cannot read {os.fsdecode(task.path)} ({task.error}). "
                "Every worker must see the image directory at the same path as this machine."
            )

    chunks = _make_growing_chunks(tasks, worker_count) if is_remote else map(list, batched(tasks, MIN_CHUNK_SIZE))
    with closing(map_in_order(submit_identification, chunks, 2 * worker_count)) as identified:
        identified_chunks = (result or chunk for chunk, result in identified)
        with closing(map_in_order(submit_embedding, identified_chunks, 2 * worker_count)) as embedded:
            for chunk, result in embedded:
                for task in result[0] if result else chunk:
                    check_access(task)
                    if task.is_new:
                        report_device(result[1])
                    yield task


def _make_growing_chunks(tasks: Iterator[FileTask], worker_count: int) -> Iterator[list[FileTask]]:
    """Yield small chunks first, to spread a small job over the workers, and then large ones, which GPUs need."""
    task_count = 0
    while chunk := list(islice(tasks, min(MIN_CHUNK_SIZE + task_count // (16 * worker_count), MAX_CHUNK_SIZE))):
        task_count += len(chunk)
        yield chunk
