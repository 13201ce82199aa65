"""A search for the copies of an image: a scan of the perceptual hashes that reads the first 64 bits of each."""

import numpy as np
from numpy.typing import NDArray

from hashlens.images import HASH_BYTES, MAX_COPY_DISTANCE

MAX_PREFIX_DISTANCE = 10  # over the first 64 bits, which differ least between copies


class CopyIndex:
    def __init__(self, fingerprints: NDArray[np.uint8]) -> None:
        self._hashes = np.array(fingerprints[:, :HASH_BYTES]).view(np.uint64)
        self._prefixes = self._hashes[:, 0].copy()

    def find_copies(self, fingerprint: NDArray[np.uint8]) -> NDArray[np.int64]:
        """Return the ascending rows of the copies. An all-zero hash, which a flat image has, matches nothing."""
        query = fingerprint[:HASH_BYTES].copy().view(np.uint64)
        rows = np.flatnonzero(np.bitwise_count(self._prefixes ^ query[0]) <= MAX_PREFIX_DISTANCE)
        hashes = self._hashes[rows]
        is_copy = (np.bitwise_count(hashes ^ query).sum(axis=1) <= MAX_COPY_DISTANCE) & hashes.any(axis=1) & query.any()
        return rows.compress(is_copy)
