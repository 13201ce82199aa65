"""A segment: codes in the layout that the kernels read. It is immutable, so searches need no lock."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.clustering import cluster_codes, group_in_order
from hashlens.codes.kernels.bit_sliced_scan import SLICE_LEAVES
from hashlens.codes.kernels.id_map import IdMap, build_id_map, find_positions
from hashlens.codes.kernels.lower_bounds import Leaves, allocate_aligned
from hashlens.codes.kernels.top_k import EMPTY_ID, Ids, Masks
from hashlens.codes.kernels.vector_operations import LEAF_SIZE
from hashlens.codes.query import Codes
from hashlens.linalg import make_read_only

_COPY_LEAVES = 4096  # leaves per copy; bounds temporary memory


class SegmentArrays(NamedTuple):
    """The arrays of a segment, in file order; described in the kernels' files. A position is 64 * leaf + lane."""

    leaves: Leaves
    ids: Ids
    centroids: Leaves
    constant_bits: Leaves
    cell_centroids: Leaves
    cell_starts: Ids


@dataclass(frozen=True, eq=False)
class Segment:
    """The arrays of some codes, and the mask of the rows in use. Copies with other masks share the arrays."""

    arrays: SegmentArrays
    rows: Masks
    is_clustered: bool
    derived: dict[Any, Any] = field(default_factory=dict)  # structures built from `arrays` on first use

    @classmethod
    def build(cls, codes: Codes, ids: Ids, cluster: bool) -> Segment:
        order, centroids, cell_centroids, cell_starts = (cluster_codes if cluster else group_in_order)(codes)
        n_leaves, n_bytes = -(-len(order) // SLICE_LEAVES) * SLICE_LEAVES, codes.shape[1]
        leaves = allocate_aligned(n_leaves * n_bytes * LEAF_SIZE).reshape(n_leaves, n_bytes, LEAF_SIZE)
        leaf_ids, constant_bits = (
            np.full((n_leaves, LEAF_SIZE), EMPTY_ID),
            np.empty((len(order), 2 * n_bytes), np.uint8),
        )
        for start in range(0, len(order), _COPY_LEAVES):
            rows = order[start : start + _COPY_LEAVES]
            run, is_padding = slice(start, start + len(rows)), rows < 0
            leaf_codes = codes.take(np.where(is_padding, rows[:, :1], rows).T, axis=0)  # padding repeats row 0
            leaves[run], leaf_ids[run] = leaf_codes.transpose(1, 2, 0), np.where(is_padding, EMPTY_ID, ids.take(rows))
            constant_bits[run] = np.hstack([np.bitwise_and.reduce(leaf_codes), ~np.bitwise_or.reduce(leaf_codes)])
        arrays = (
            leaves,
            leaf_ids.ravel(),
            _transpose_to_leaves(centroids),
            _transpose_to_leaves(constant_bits),
            _transpose_to_leaves(cell_centroids),
            cell_starts,
        )
        return cls(SegmentArrays(*map(make_read_only, arrays)), _pack_masks(leaf_ids.ravel() != EMPTY_ID), cluster)

    def __len__(self) -> int:
        return self.row_count

    @cached_property
    def row_count(self) -> int:
        return int(np.bitwise_count(self.rows.view(np.uint64)).sum())

    @cached_property
    def leaf_count(self) -> int:
        """The number of leaves with a row in use."""
        return int(np.count_nonzero(self.rows))

    @cached_property
    def needs_compaction(self) -> bool:
        return 3 * len(self) < 2 * (len(self.arrays.ids) - SLICE_LEAVES * LEAF_SIZE)

    @cached_property
    def descriptor(self) -> Ids:
        """The first argument of `search_segment`. It holds addresses, so it is valid only while this segment lives."""
        n_leaves, n_bytes, _ = self.arrays.leaves.shape
        addresses = [array.ctypes.data for array in (*self.arrays, self.rows)]
        is_empty = np.ones(-(-n_leaves // LEAF_SIZE) * LEAF_SIZE, bool)
        is_empty[:n_leaves] = self.rows == 0
        return np.concatenate([[n_leaves, n_bytes, len(self.arrays.cell_starts) - 1], addresses, _pack_masks(is_empty)])

    def locate_ids(self, ids: Ids) -> Ids:
        """Return each id's position, or -1 if it is absent or not in use."""
        positions = np.empty(len(ids), np.int64)
        self._mask_ids(ids, positions)
        return np.where(self.rows[positions >> 6] >> (positions & 63) & 1, positions, -1)

    def filter_rows(self, allowed: Ids | None, excluded: Ids | None) -> Segment:
        """Return the segment with only the rows in use whose ids are `allowed` and not `excluded`."""
        rows, no_positions = self.rows, np.empty(0, np.int64)
        if allowed is not None:
            rows = rows & self._mask_ids(allowed, no_positions)
        if excluded is not None and len(excluded):
            rows = rows & ~self._mask_ids(excluded, no_positions)
        return self if rows is self.rows else replace(self, rows=rows)

    def get_codes(self, positions: Ids) -> Codes:
        return self.arrays.leaves[positions // LEAF_SIZE, :, positions % LEAF_SIZE]

    def get_live_mask(self) -> NDArray[np.bool_]:
        return np.unpackbits(self.rows.view(np.uint8), bitorder="little").view(np.bool_)

    def _mask_ids(self, ids: Ids, positions: Ids) -> Masks:
        if "id_map" not in self.derived:
            self.derived["id_map"] = build_id_map(self.arrays.ids)
        row_mask = np.zeros(len(self.rows), np.int64)
        id_map: IdMap = self.derived["id_map"]
        find_positions(*id_map, self.arrays.ids, ids, positions, row_mask)
        return row_mask


def gather_live_rows(segments: Sequence[Segment]) -> tuple[Codes, Ids]:
    """Return the codes and ids that have not been removed."""
    n_rows, n_bytes, n_copied = sum(map(len, segments)), segments[0].arrays.leaves.shape[1], 0
    codes, ids = np.empty((n_rows, n_bytes), np.uint8), np.empty(n_rows, np.int64)
    for segment in segments:
        is_live, leaves = segment.get_live_mask(), segment.arrays.leaves
        for start in range(0, len(leaves), _COPY_LEAVES):
            rows = np.flatnonzero(is_live[LEAF_SIZE * start : LEAF_SIZE * (start + _COPY_LEAVES)])
            run = slice(n_copied, n_copied := n_copied + len(rows))
            codes[run] = leaves[start : start + _COPY_LEAVES].transpose(0, 2, 1).reshape(-1, n_bytes).take(rows, axis=0)
            ids[run] = segment.arrays.ids[LEAF_SIZE * start + rows]
    return codes, ids


def _transpose_to_leaves(codes: Codes) -> Leaves:
    """Return one code per leaf or cell, in the layout of rows."""
    rows = np.zeros((-(-len(codes) // LEAF_SIZE), LEAF_SIZE, codes.shape[1]), np.uint8)
    rows.reshape(-1, codes.shape[1])[: len(codes)] = codes
    leaf_groups = allocate_aligned(rows.size).reshape(len(rows), -1, LEAF_SIZE)
    leaf_groups[:] = rows.transpose(0, 2, 1)
    return leaf_groups


def _pack_masks(bits: NDArray[np.bool_]) -> Masks:
    return np.packbits(bits, bitorder="little").view(np.int64)
