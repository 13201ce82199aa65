"""The interface of a vector file reader."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray


@dataclass(frozen=True)
class VectorChunk:
    ids: list[str]
    vectors: NDArray[Any]  # (len(ids), dim), in the file's dtype
    attributes: dict[str, list[str | int | float | date | None]] = field(default_factory=dict)
    format_1_ids: list[str] | None = None  # the ids of these rows in a format 1 store, if it took them from elsewhere


class VectorSource(Protocol):
    files: list[Path]
    row_count: int

    def iterate_chunks(self, chunk_rows: int) -> Iterator[VectorChunk]:
        """Yield all rows in order, at most `chunk_rows` at a time."""


def format_row_numbers(start: int, count: int) -> list[str]:
    """Return the ids of rows that have none: their positions, counted across shards."""
    return list(map(str, range(start, start + count)))
