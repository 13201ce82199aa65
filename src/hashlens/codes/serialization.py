"""The index file, which is memory-mapped and never read whole.

    "HLCODES\\n" | header length and CRC-32, as uint32 | JSON header | arrays, each aligned to 64 bytes

Numbers are little-endian. The header has each segment's leaf and cell counts, from which the shapes follow.
"""

import json
import math
import struct
import zlib
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.vector_operations import LEAF_SIZE
from hashlens.codes.segment import Segment, SegmentArrays
from hashlens.linalg import make_read_only

FORMAT_VERSION = 1
_MAGIC = b"HLCODES\n"
_PREFIX = struct.Struct("<8sII")


class IndexState(NamedTuple):
    n_bits: int
    next_id: int
    segments: Sequence[Segment]


def write_index(file: BinaryIO, state: IndexState) -> None:
    segments = [
        {
            "leaves": len(segment.arrays.leaves),
            "cells": len(segment.arrays.cell_starts) - 1,
            "clustered": segment.is_clustered,
        }
        for segment in state.segments
    ]
    header = json.dumps(
        {"version": FORMAT_VERSION, "n_bits": state.n_bits, "next_id": state.next_id, "segments": segments}
    ).encode()
    start = memoryview(_PREFIX.pack(_MAGIC, len(header), zlib.crc32(header)) + header)
    for part in [start, *(array.data for segment in state.segments for array in (*segment.arrays, segment.rows))]:
        written = file.write(part)
        file.write(bytes(-written % 64))


def read_index(data: NDArray[np.uint8], name: str) -> IndexState:
    """Return the index in `data`, as views of it. `name` is for error messages."""
    magic, length, checksum = _PREFIX.unpack(data[: _PREFIX.size].tobytes().ljust(_PREFIX.size))
    if magic != _MAGIC:
        raise ValueError(f"{name} is not a file that CodeIndex.save wrote.")
    damage_error = ValueError(f"{name} is damaged or truncated. Add the codes to a new index.")
    text = data[_PREFIX.size : (end := _PREFIX.size + length)].tobytes()
    if zlib.crc32(text) != checksum:
        raise damage_error
    header = json.loads(text)
    if header["version"] > FORMAT_VERSION:
        raise ValueError(
            f"{name} has format {header['version']}, and this hashlens reads {FORMAT_VERSION}. Upgrade it."
        )
    segments = []
    for sizes in header["segments"]:
        arrays = []
        for shape, dtype in _list_array_shapes(-(-header["n_bits"] // 8), sizes["leaves"], sizes["cells"]):
            start = end + -end % 64
            end = start + math.prod(shape) * np.dtype(dtype).itemsize
            if end > len(data):
                raise damage_error
            arrays.append(make_read_only(data[start:end].view(dtype).reshape(shape)))
        segment_arrays = SegmentArrays(*arrays[:-1])
        cell_sizes = np.diff(segment_arrays.cell_starts, prepend=0, append=sizes["leaves"])
        if (cell_sizes < 0).any():  # the kernels index with cell_starts, unchecked
            raise damage_error
        segments.append(Segment(segment_arrays, arrays[-1], sizes["clustered"]))
    return IndexState(header["n_bits"], header["next_id"], segments)


def _list_array_shapes(n_bytes: int, n_leaves: int, n_cells: int) -> list[tuple[tuple[int, ...], Any]]:
    """Return the shapes and dtypes of `SegmentArrays`, then of the mask of live rows."""
    leaf_groups = -(-n_leaves // LEAF_SIZE)
    return [
        ((n_leaves, n_bytes, LEAF_SIZE), np.uint8),
        ((n_leaves * LEAF_SIZE,), np.int64),
        ((leaf_groups, n_bytes, LEAF_SIZE), np.uint8),
        ((leaf_groups, 2 * n_bytes, LEAF_SIZE), np.uint8),
        ((-(-n_cells // LEAF_SIZE), n_bytes, LEAF_SIZE), np.uint8),
        ((n_cells + 1,), np.int64),
        ((n_leaves,), np.int64),
    ]
