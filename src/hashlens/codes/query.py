"""Packed codes, queries and search results."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Codes = NDArray[np.uint8]


def pack_bits(bits: NDArray[np.bool_]) -> Codes:
    """Return rows of bits as codes: bit j is bit j % 8 of byte j // 8, and padding bits are 0."""
    return np.packbits(bits, axis=1, bitorder="little")


def unpack_bits(codes: Codes, n_bits: int) -> NDArray[np.bool_]:
    """Return the first `n_bits` bits of each code: the inverse of `pack_bits`."""
    return np.unpackbits(codes, axis=1, count=n_bits, bitorder="little").view(np.bool_)


def view_as_words(codes: Codes, word_type: type[np.unsignedinteger[Any]] = np.uint64) -> NDArray[Any]:
    """Return codes as zero-padded machine words. The result may share memory with `codes`."""
    padding = -codes.shape[1] % np.dtype(word_type).itemsize
    return np.ascontiguousarray(np.pad(codes, ((0, 0), (0, padding))) if padding else codes).view(word_type)


@dataclass(frozen=True)
class Query:
    """A code for each query and, unless the distance is plain Hamming, a weight for each of its bits."""

    codes: Codes
    weights: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Query:
        """Return the queries selected by a slice, a mask or indices."""
        return Query(self.codes[rows], None if self.weights is None else self.weights[rows])


@dataclass(frozen=True)
class Matches:
    """Ids and their distances, nearest first."""

    ids: NDArray[np.int64]
    distances: NDArray[np.float64]
