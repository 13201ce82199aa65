"""An index of fingerprints that finds an image's mirrored, rotated and cropped copies in constant time per image.

Each image is indexed in its 8 orientations, and queries with a grid of its own crops: a cropped copy resembles one of
them. The signs of a coarse spectrum are nearly independent bits, with no clusters for an inverted file to exploit, so
this is locality-sensitive hashing. Each table's key is a sample of the lowest frequencies, which a crop disturbs least.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from hashlens.images.alignment import ORIENTATIONS
from hashlens.images.details import (
    COARSE_FREQUENCIES,
    compute_crop_spectra,
    compute_oriented_spectra,
    decode_details,
    list_intervals,
)
from hashlens.images.fingerprint import Fingerprints, Floats, decode_aspect_ratios
from hashlens.images.rotation import rotate_details
from hashlens.threads import get_default_thread_count, run_in_threads

Indices = NDArray[np.int64]

_CHUNK_SIZE = 32
_TABLE_COUNT = 16
_KEY_POOL_SIZE = 32  # the lowest frequencies, from which the keys are sampled
_MAX_BUCKET_READ = 16  # bounds the time on a collection of lookalikes
_MAX_CODE_DISTANCE = 16  # of 64 bits
_MIN_CORRELATION = 0.7

_INTERVALS = list_intervals(step=1 / 20, max_step_count=4)
_ANGLES = (-8.5, -5.5, -2.5, 2.5, 5.5, 8.5)
_CENTRED_INTERVALS = tuple((0.0, size) for size in (1, 0.93, 0.86, 0.79))  # straightening crops about the centre
_SQUARES = np.arange(COARSE_FREQUENCIES) ** 2
_CODE_FREQUENCIES = np.argsort(np.add.outer(_SQUARES, _SQUARES).ravel(), kind="stable")[1:65]


class CropIndex:
    """The index of the rows `rows` of `fingerprints`, which may be a mapped file."""

    def __init__(self, fingerprints: Fingerprints, rows: Indices) -> None:
        self._fingerprints, self._rows = fingerprints, rows
        self._codes = np.empty(len(rows) * len(ORIENTATIONS), np.uint64)
        for start in range(0, len(rows), _CHUNK_SIZE):
            spectra = _compute_indexed_spectra(fingerprints[rows[start : start + _CHUNK_SIZE]])
            codes = _encode_signs(spectra).ravel()
            self._codes[start * len(ORIENTATIONS) :][: len(codes)] = codes
        key_bits = min(max(14, len(self._codes).bit_length() - 1), 24)  # one or two entries per bucket
        rng = np.random.default_rng(0)
        code_bytes = _split_key_bytes(self._codes)
        self._tables = [_HashTable(code_bytes, rng.permutation(_KEY_POOL_SIZE)[:key_bits]) for _ in range(_TABLE_COUNT)]

    def find_candidates(self, rows: Indices, max_count: int) -> list[tuple[int, int]]:
        """Return (row, candidate row) for the `max_count` or fewer indexed rows that best resemble each of `rows`."""
        chunk_pairs: list[list[tuple[int, int]]] = [[] for _ in range(0, len(rows), _CHUNK_SIZE)]

        def search_chunk(index: int) -> None:
            chunk_pairs[index].extend(self._search_chunk(rows[index * _CHUNK_SIZE :][:_CHUNK_SIZE], max_count))

        run_in_threads(search_chunk, len(chunk_pairs), get_default_thread_count())
        return [pair for pairs in chunk_pairs for pair in pairs]

    def _search_chunk(self, rows: Indices, max_count: int) -> Iterator[tuple[int, int]]:
        spectra = _compute_query_spectra(self._fingerprints[rows])
        codes = _encode_signs(spectra).ravel()
        code_bytes = _split_key_bytes(codes)
        matches = [self._match_codes(codes, *table.look_up(code_bytes)) for table in self._tables]
        queries, entries, distances = map(np.concatenate, zip(*matches, strict=True))
        hits = np.argsort(distances, kind="stable")
        owners, crops = np.divmod(queries[hits], spectra.shape[1])
        positions, orientations = np.divmod(entries[hits], len(ORIENTATIONS))
        candidates = self._rows[positions]

        # Keep the nearest hit of each pair, and then the nearest pairs of each query image.
        kept = np.sort(np.unique(candidates * len(rows) + owners, return_index=True)[1])
        kept = kept[candidates[kept] != rows[owners[kept]]]
        kept = kept[np.argsort(owners[kept], kind="stable")]
        kept = kept[np.arange(len(kept)) - np.searchsorted(owners[kept], owners[kept]) < max_count]
        if len(kept):
            found = _compute_indexed_spectra(self._fingerprints[candidates[kept]])
            correlations = np.vecdot(
                found[np.arange(len(kept)), orientations[kept]], spectra[owners[kept], crops[kept]]
            )
            kept = kept[correlations >= _MIN_CORRELATION]
        return zip(rows[owners[kept]].tolist(), candidates[kept].tolist(), strict=True)

    def _match_codes(
        self, codes: NDArray[np.uint64], queries: Indices, entries: Indices
    ) -> tuple[Indices, Indices, NDArray[np.uint8]]:
        """Return the `queries` and `entries` whose codes are within `_MAX_CODE_DISTANCE`, and their distances."""
        distances = np.bitwise_count(codes.take(queries) ^ self._codes.take(entries))
        hits = np.flatnonzero(distances <= _MAX_CODE_DISTANCE)
        return queries[hits], entries[hits], distances[hits]


class _HashTable:
    """The indices of codes, bucketed by their bits at `positions`. `code_bytes` is from `_split_key_bytes`."""

    def __init__(self, code_bytes: NDArray[np.uint8], positions: Indices) -> None:
        bit_values = np.zeros(64, np.uint32)
        bit_values[positions] = 1 << np.arange(len(positions))
        byte_bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
        self._key_by_byte = (bit_values.reshape(8, 8) @ byte_bits.T)[: _KEY_POOL_SIZE // 8]
        keys = self._compute_keys(code_bytes)
        self._entries = np.argsort(keys).astype(np.int32)
        self._offsets = np.cumulative_sum(
            np.bincount(keys, minlength=1 << len(positions)), include_initial=True, dtype=np.int32
        )

    def look_up(self, code_bytes: NDArray[np.uint8]) -> tuple[Indices, Indices]:
        """Return the index of each code, repeated, and the entries in its bucket."""
        keys = self._compute_keys(code_bytes)
        starts = self._offsets.take(keys)
        counts = np.minimum(self._offsets[1:].take(keys) - starts, _MAX_BUCKET_READ)
        queries = np.repeat(np.arange(len(keys)), counts)
        offsets = np.arange(len(queries)) + (starts + counts - counts.cumsum()).take(queries)
        return queries, self._entries.take(offsets).astype(np.int64)

    def _compute_keys(self, code_bytes: NDArray[np.uint8]) -> Indices:
        parts = (keys.take(values) for keys, values in zip(self._key_by_byte, code_bytes, strict=True))
        return np.asarray(reduce(np.bitwise_or, parts), np.int64)


def _split_key_bytes(codes: NDArray[np.uint64]) -> NDArray[np.uint8]:
    """Return the (4, n) bytes of `codes` from which keys are sampled."""
    return codes.view(np.uint8).reshape(-1, 8).T[: _KEY_POOL_SIZE // 8].copy()


def _compute_indexed_spectra(fingerprints: Fingerprints) -> Floats:
    return compute_oriented_spectra(decode_details(fingerprints, coarse=True))


def _compute_query_spectra(fingerprints: Fingerprints) -> Floats:
    """Return the coarse spectra (n, crops, 100) of the crops of each image, upright and at each straightening angle."""
    details = decode_details(fingerprints, coarse=True)
    rotated = rotate_details(details, decode_aspect_ratios(fingerprints), _ANGLES).reshape(-1, *details.shape[1:])
    blocks = compute_crop_spectra(details, _INTERVALS), compute_crop_spectra(rotated, _CENTRED_INTERVALS)
    return np.concatenate([block.reshape(len(details), -1, COARSE_FREQUENCIES**2) for block in blocks], axis=1)


def _encode_signs(spectra: Floats) -> NDArray[np.uint64]:
    return np.packbits((spectra > 0).take(_CODE_FREQUENCIES, axis=-1), axis=-1, bitorder="little").view(np.uint64)[
        ..., 0
    ]
