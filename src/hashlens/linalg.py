"""Array operations that several packages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def normalize_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return `vectors` scaled to length 1 along the last axis. A zero vector stays zero."""
    norms = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    normalized: NDArray[np.float32] = vectors / np.maximum(norms, np.float32(1e-20))
    return normalized


def widen_float16(halves: NDArray[np.float16]) -> NDArray[np.float32]:
    """Return `halves.astype(np.float32)` for finite values, several times faster.

    >>> all_values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    >>> finite = all_values[np.isfinite(all_values)]
    >>> widen_float16(finite).tobytes() == finite.astype(np.float32).tobytes()
    True
    """
    bits = halves.view("<i2").astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # the sign extension
    floats = bits.view(np.float32)
    floats *= 2.0**112  # the difference between the exponent biases
    return floats


def make_read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view. Numba would compile a kernel again for each mix of writable and read-only arrays."""
    view = array.view()
    view.flags.writeable = False
    return view
