"""The schedule for a local GPU: a decoding process on each core, and one process that runs the model.

A GPU embeds thousands of images a second, so any Python code that shared its interpreter lock would slow it down.
Pixels pass from the decoders to the model through memory-mapped temporary files, not through the calling process.
"""

import gc
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import batched, count
from typing import Any

import numpy as np
from joblib.externals import loky
from PIL import Image

from hashlens.encoders import ModelInputs, TorchEncoder, get_torch_backend
from hashlens.pipeline.embedding import EmbeddingArrays, assign_embeddings, preprocess_image
from hashlens.pipeline.ordering import map_in_order
from hashlens.pipeline.reading import decode_file, get_min_side, identify_files
from hashlens.pipeline.tasks import FileTask

CHUNK_SIZE = 32
CHUNKS_PER_BATCH = 8
_PENDING_BATCHES = 4


@dataclass
class Chunk:
    tasks: list[FileTask]
    input_files: dict[str, list[int]] = field(default_factory=dict)  # for each row of a file, its index in `tasks`


def run_on_accelerator(
    tasks: Iterable[FileTask],
    encoder: TorchEncoder,
    mark_new: Callable[[FileTask], None],
    device: str,
    worker_count: int,
) -> Generator[FileTask]:
    """Yield the completed tasks in order.

    While most files are new, each is decoded in the read that hashes it. Otherwise, as when a directory was moved,
    files are only hashed, and the few new ones are read again.
    """
    expects_new_files, file_numbers = False, count()

    def submit_decoding(chunk: Chunk) -> Future[Any]:
        return decoders.submit(_decode_chunk, chunk, encoder, os.path.join(directory, str(next(file_numbers))))

    def submit_first_read(chunk: Chunk) -> Future[Any]:
        return submit_decoding(chunk) if expects_new_files else decoders.submit(_identify_chunk, chunk)

    def submit_second_read(chunk: Chunk) -> Future[Any] | None:
        nonlocal expects_new_files
        for task in chunk.tasks:
            mark_new(task)
        expects_new_files = 2 * sum(task.is_new for task in chunk.tasks) > len(chunk.tasks)
        return submit_decoding(chunk) if any(task.needs_decoding for task in chunk.tasks) else None

    def submit_batch(chunks: tuple[Chunk, ...]) -> Future[Any] | None:
        rows_by_file = _select_new_rows(chunks)[0]
        return model.submit(_embed_input_files, rows_by_file, encoder, device) if rows_by_file else None

    def add_stage[T](submit: Callable[[T], Any], values: Iterable[T], window: int) -> Iterator[tuple[T, Any]]:
        return stack.enter_context(closing(map_in_order(submit, values, window)))

    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="hashlens-", ignore_cleanup_errors=True))
        decoders = stack.enter_context(_open_process_pool(worker_count, niceness=5))
        model = stack.enter_context(_open_process_pool(1, niceness=0))
        chunks: Iterable[Chunk] = (Chunk(list(chunk)) for chunk in batched(tasks, CHUNK_SIZE))
        for submit in (submit_first_read, submit_second_read):
            chunks = (result or chunk for chunk, result in add_stage(submit, chunks, 3 * worker_count))
        for batch, arrays in add_stage(submit_batch, batched(chunks, CHUNKS_PER_BATCH), _PENDING_BATCHES):
            if arrays:
                assign_embeddings(_select_new_rows(batch)[1], arrays)
            for chunk in batch:
                for path in chunk.input_files:
                    os.remove(path)
                yield from chunk.tasks


def _select_new_rows(chunks: Iterable[Chunk]) -> tuple[dict[str, list[int]], list[FileTask]]:
    """Return the rows of each input file that need an embedding, and their tasks in the same order."""
    rows_by_file: dict[str, list[int]] = {}
    new_tasks = []
    for chunk in chunks:
        for path, indices in chunk.input_files.items():
            for row, index in enumerate(indices):
                if chunk.tasks[index].is_new:
                    rows_by_file.setdefault(path, []).append(row)
                    new_tasks.append(chunk.tasks[index])
    return rows_by_file, new_tasks


def _identify_chunk(chunk: Chunk) -> Chunk:
    return Chunk(identify_files(chunk.tasks))


def _decode_chunk(chunk: Chunk, encoder: TorchEncoder, path: str) -> Chunk:
    """Decode the files that need it or have not been read yet, and write the model's inputs to `path`."""
    indices = chunk.input_files.setdefault(path, [])
    with open(path, "wb") as file:
        for index, task in enumerate(chunk.tasks):
            if task.needs_decoding or (task.digest is None and task.error is None):
                image = decode_file(task, get_min_side(encoder))
                if image and (inputs := preprocess_image(task, image, encoder)):
                    # Writing each image at once keeps it in the CPU's cache, and allocates no large buffer.
                    file.write(np.array(tuple(inputs.values()), _get_record_dtype(inputs)).data)
                    indices.append(index)
    return chunk


def _get_record_dtype(inputs: ModelInputs) -> np.dtype[np.void]:
    return np.dtype([(name, values.dtype, values.shape) for name, values in inputs.items()], align=True)


def _embed_input_files(rows_by_file: dict[str, list[int]], encoder: TorchEncoder, device: str) -> EmbeddingArrays:
    sample_inputs, parts = encoder.preprocess_image(Image.new("RGB", (64, 64))), []
    for path, rows in rows_by_file.items():
        records = np.memmap(path, _get_record_dtype(sample_inputs), mode="c")
        selected_records = records if len(rows) == len(records) else records[rows]
        parts.append({name: selected_records[name] for name in sample_inputs})
    arrays = get_torch_backend(encoder, device).embed_inputs(parts)
    _freeze_heap()
    return arrays


@cache
def _freeze_heap() -> None:
    gc.freeze()  # loky may collect garbage every second, which would traverse all of PyTorch's objects


@contextmanager
def _open_process_pool(process_count: int, niceness: int) -> Iterator[Executor]:
    """Yield a loky pool. Unlike multiprocessing's, it does not rerun a script that has no `__main__` guard."""
    environment = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1")
    pool = loky.ProcessPoolExecutor(
        process_count, initializer=_initialize_process, initargs=(os.getpid(), niceness), env=environment
    )
    try:
        yield pool
    except BrokenExecutor as error:
        raise ValueError("A decoding or GPU process was terminated, possibly for lack of memory.") from error
    finally:
        pool.shutdown(kill_workers=True)


def _initialize_process(parent_id: int, niceness: int) -> None:
    def exit_with_parent() -> None:
        while os.getppid() == parent_id:
            time.sleep(1)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    if os.name == "posix":
        os.nice(niceness)  # the decoders occupy every core, and must not delay the model or the store
        threading.Thread(target=exit_with_parent, daemon=True).start()
