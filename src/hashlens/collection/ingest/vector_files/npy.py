"""Vectors in .npy files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.ingest.vector_files.source import VectorChunk, format_row_numbers


class NpySource:
    def __init__(self, files: list[Path]) -> None:
        shapes = {file: _map_matrix(file).shape for file in files}
        for file, (_, dim) in shapes.items():
            if dim != shapes[files[0]][1]:
                raise ValueError(f"{file} has {dim} columns, but {files[0].name} has {shapes[files[0]][1]}.")
        self.files, self._row_counts = files, [row_count for row_count, _ in shapes.values()]
        self.row_count = sum(self._row_counts)

    def iterate_chunks(self, chunk_rows: int) -> Iterator[VectorChunk]:
        offset = 0
        for file, row_count in zip(self.files, self._row_counts, strict=True):
            for start in range(0, row_count, chunk_rows):
                # Mapped per chunk: the pages of one long-lived map would accumulate as resident memory.
                vectors = np.array(_map_matrix(file)[start : start + chunk_rows], order="C")
                yield VectorChunk(format_row_numbers(offset + start, len(vectors)), vectors)
            offset += row_count


def _map_matrix(file: Path) -> NDArray[Any]:
    try:
        array: NDArray[Any] = np.load(file, mmap_mode="r")
    except (EOFError, ValueError) as error:
        raise ValueError(f"{file} is truncated or holds objects ({error}). Save a numeric array.") from None
    # Models output (n, 1, dim) and (n, dim, 1, 1) too.
    long_axes = [length for length in array.shape[1:] if length != 1]
    if array.ndim < 2 or len(long_axes) > 1 or 0 in long_axes or array.dtype.kind not in "biuf":
        content = "image pixels" if array.ndim > 2 and array.dtype == np.uint8 else "an array"
        raise ValueError(
            f"{file} holds {content} of dtype {array.dtype} and shape {array.shape}; "
            "expected numbers of shape (rows, dimensions)."
        )
    return array.reshape(len(array), max(array.shape[1:]))
