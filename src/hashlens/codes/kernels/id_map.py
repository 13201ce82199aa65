"""A map from id to position, which stores only positions: the key is read from the segment's `ids`.

    slots    int32[size]    a position, or -1 for an empty slot

Ids that fill at least half of their range are addressed directly, as slot `id - first_id`. Others use open addressing
with double hashing, in a prime number of slots. Either takes 4 to 8 bytes per row.
"""

import math
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hashlens.codes.kernels.jit import compile_inline, compile_kernel
from hashlens.codes.kernels.top_k import EMPTY_ID, Ids, Masks

type Slots = NDArray[np.int32]


class IdMap(NamedTuple):
    slots: Slots
    first_id: int
    is_direct: bool


def build_id_map(ids: Ids) -> IdMap:
    """Return the map for `ids`, which holds the id at each position, or EMPTY_ID."""
    first_id = int(ids.min())
    size = int(ids.max(where=ids != EMPTY_ID, initial=first_id)) - first_id + 1
    if not (is_direct := size <= 2 * len(ids)):
        size = next(n for n in count(len(ids) * 5 // 4 + 3) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    id_map = IdMap(np.full(size, -1, np.int32), first_id, is_direct)
    _insert_ids(*id_map, ids)
    return id_map


@compile_kernel
def _insert_ids(slots: Slots, first_id: int, is_direct: bool, ids: Ids) -> None:
    for position, id_ in enumerate(ids):
        if id_ != EMPTY_ID:
            slots[id_ - first_id if is_direct else _find_hashed_slot(slots, ids, id_)] = position


@compile_kernel
def find_positions(
    slots: Slots, first_id: int, is_direct: bool, ids: Ids, query_ids: Ids, positions: Ids, row_mask: Masks
) -> None:
    """Set the bit of each present id in `row_mask`. Unless `positions` is empty, write each id's position, or -1."""
    for index, id_ in enumerate(query_ids):
        if is_direct:
            offset = np.uint64(id_) - np.uint64(first_id)  # wraps for a lower id
            position = slots[offset] if offset < np.uint64(len(slots)) else -1
        else:
            position = slots[_find_hashed_slot(slots, ids, id_)]
        if position >= 0:
            row_mask[position >> 6] |= 1 << (position & 63)
        if len(positions):
            positions[index] = position


@compile_inline
def _find_hashed_slot(slots: Slots, ids: Ids, id_: int) -> int:
    """Return the slot of `id_`. The size is prime, so consecutive ids never collide and any stride cycles fully."""
    size = np.uint64(len(slots))
    slot = np.uint64(id_) % size
    while slots[slot] >= 0 and ids[slots[slot]] != id_:
        stride = (np.uint64(id_) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) % (size - np.uint64(1))
        slot = (slot + stride + np.uint64(1)) % size
    return int(np.int64(slot))
