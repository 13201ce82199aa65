"""Multi-index hashing for radius search: probe every bucket near the query's, and verify the candidates.

Bit j belongs to table j % n_tables. A code within radius r differs from the query by at most r // n_tables bits in
one of the tables, so none is missed (Norouzi, Punjani and Fleet, "Fast search in Hamming space with multi-index
hashing", 2012). A table takes 5 to 6 bytes per row.
"""

import math
from functools import reduce
from itertools import combinations
from operator import xor

import numpy as np

from hashlens.codes.kernels.lower_bounds import Leaves
from hashlens.codes.kernels.top_k import Ids
from hashlens.codes.kernels.vector_operations import LEAF_SIZE
from hashlens.codes.query import Codes, Matches, unpack_bits
from hashlens.codes.segment import Segment

CANDIDATE_COST_ROWS = 1000  # rows that a scan covers in the time that verifying one candidate takes


class HashTables:
    """A key is the XOR of the random hashes of a table's set bits, so flipping a bit costs one XOR."""

    def __init__(self, leaves: Leaves, n_bits: int, n_tables: int) -> None:
        n_rows, n_bytes = len(leaves) * LEAF_SIZE, leaves.shape[1]
        self.n_keys = 1 << (n_rows.bit_length() - 2)
        self.bit_hashes = np.random.default_rng(0).integers(self.n_keys, size=n_bits, dtype=np.uint32)
        bit_hashes = np.zeros((n_tables, 8 * n_bytes), np.uint32)
        bit_hashes[np.arange(n_bits) % n_tables, np.arange(n_bits)] = self.bit_hashes
        byte_bits = unpack_bits(np.arange(256, dtype=np.uint8)[:, None], 8)
        self.byte_hashes = np.bitwise_xor.reduce(bit_hashes.reshape(n_tables, n_bytes, 1, 8) * byte_bits, axis=3)
        self.positions = np.empty((n_tables, n_rows), np.uint32)  # sorted by table and key
        self.starts = np.zeros(n_tables * self.n_keys + 1, np.uint32)
        for table, columns in enumerate(self.byte_hashes):
            keys = reduce(np.bitwise_xor, (columns[n].take(leaves[:, n]) for n in range(n_bytes))).ravel()
            self.positions[table] = np.sort(keys.astype(np.int64) << 32 | np.arange(n_rows)) & 0xFFFF_FFFF
            self.starts[1:].reshape(n_tables, -1)[table] = np.bincount(keys, minlength=self.n_keys)
        self.starts.cumsum(out=self.starts)
        self._flips: dict[int, tuple[Ids, Ids]] = {}

    def find_candidates(self, code: Codes, radius: int) -> Ids | None:
        """Return the positions that may be within `radius`, or None if a scan would be faster."""
        n_tables, max_candidates = len(self.positions), self.positions.shape[1] // CANDIDATE_COST_ROWS
        bits_per_table, table_radius = math.ceil(len(self.bit_hashes) / n_tables), radius // n_tables
        if (
            n_tables * sum(math.comb(bits_per_table, count) for count in range(min(table_radius, bits_per_table) + 1))
            > max_candidates
        ):
            return None
        if table_radius not in self._flips:
            self._flips[table_radius] = self._enumerate_flips(table_radius)
        tables, flips = self._flips[table_radius]
        keys = np.bitwise_xor.reduce(self.byte_hashes[:, np.arange(len(code)), code], axis=1)
        buckets = tables * self.n_keys + (keys[tables] ^ flips)
        starts = self.starts[buckets].astype(np.int64)
        sizes = self.starts[buckets + 1] - starts
        ends = sizes.cumsum()
        if ends[-1] > max_candidates:
            return None
        entries = np.arange(ends[-1]) + np.repeat(starts + sizes - ends, sizes)
        return np.unique(self.positions.take(entries)).astype(np.int64)

    def _enumerate_flips(self, table_radius: int) -> tuple[Ids, Ids]:
        """Return the table and the key's XOR mask for each way to flip up to `table_radius` of a table's bits."""
        table_flips = [
            (table, reduce(xor, selected, 0))
            for table in range(len(self.positions))
            for count in range(table_radius + 1)
            for selected in combinations(self.bit_hashes[table :: len(self.positions)].tolist(), count)
        ]
        tables, flips = np.array(table_flips).T
        return tables, flips


def search_hash_tables(segment: Segment, n_bits: int, n_tables: int, codes: Codes, radius: int) -> list[Matches | None]:
    """Return each query's unsorted matches within `radius`, or None where a scan would be faster."""
    if n_tables not in segment.derived:
        segment.derived[n_tables] = HashTables(segment.arrays.leaves, n_bits, n_tables)

    def verify_candidates(code: Codes, positions: Ids) -> Matches:
        distances = np.bitwise_count(segment.get_codes(positions) ^ code).sum(axis=1, dtype=np.float64)
        is_match = (distances <= radius) & (segment.rows[positions // LEAF_SIZE] >> positions % LEAF_SIZE & 1 == 1)
        return Matches(segment.arrays.ids[positions[is_match]], distances[is_match])

    candidates = ((code, segment.derived[n_tables].find_candidates(code, radius)) for code in codes)
    return [None if positions is None else verify_candidates(code, positions) for code, positions in candidates]
