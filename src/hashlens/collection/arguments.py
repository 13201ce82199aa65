"""Validation of the arguments that several methods of `Collection` take."""

import os
from typing import Any

import numpy as np
from PIL import Image

from hashlens import columns
from hashlens.collection.storage.embeddings import Embedding
from hashlens.collection.storage.records import Item, Region

MAX_RESULTS = 10_000_000


def check_result_count(count: int) -> int:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MAX_RESULTS:
        raise ValueError(f"The number of results must be from 1 to {MAX_RESULTS:,}, got {count!r}.")
    return int(count)


def convert_to_list(values: Any) -> list[Any]:
    """Return `values` as a list. A single path, image or vector becomes a list of one, and None an empty list."""
    is_vector = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "fiu"
    if is_vector or isinstance(values, str | bytes | os.PathLike | Item | Region | Embedding | Image.Image):
        return [values]
    return [] if values is None else columns.convert_to_list(values)
