"""An append-only file of fixed-width rows, whose row count and checksum are in the catalog."""

import os
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hashlens.collection.storage.catalog import StoreError
from hashlens.files import sync_directory


@dataclass(frozen=True)
class RowFile:
    """The committed rows of a file. Bytes past them are uncommitted, and the next append overwrites them."""

    path: Path
    dtype: np.dtype[Any]
    width: int
    row_count: int
    checksum: int

    def append_rows(self, rows: ArrayLike) -> Self:
        """Write and sync `rows`. The caller commits the row count and checksum of the result."""
        self.check_size()
        values = np.ascontiguousarray(rows, self.dtype)
        data = values.tobytes()
        if data:
            self.path.touch()
            # Uncommitted bytes are overwritten, since Windows cannot truncate a file that a reader has mapped.
            with self.path.open("r+b") as file:
                file.seek(self._byte_count)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if not self._byte_count:
                sync_directory(self.path.parent)
        return replace(self, row_count=self.row_count + len(values), checksum=zlib.crc32(data, self.checksum))

    def start_copy(self, name: str) -> Self:
        """Return an empty row file of the same layout, named `name`."""
        (path := self.path.with_name(name)).unlink(missing_ok=True)
        return replace(self, path=path, row_count=0, checksum=0)

    def map_rows(self) -> NDArray[Any]:
        """Return a new memory map. The pages that a map has touched stay resident until it is released."""
        self.check_size()
        if not self._byte_count:
            return np.empty((self.row_count, self.width), self.dtype)
        return np.asarray(np.memmap(self.path, self.dtype, "r", shape=(self.row_count, self.width)))

    @cached_property
    def array(self) -> NDArray[Any]:
        """A shared memory map of shape (row_count, width)."""
        return self.map_rows()

    def check_size(self) -> None:
        if (self.path.stat().st_size if self.path.exists() else 0) < self._byte_count:
            raise self._make_damage_error(f"it is too short for its {self.row_count} rows")

    def check_content(self) -> None:
        self.check_size()
        checksum = 0
        for start in range(0, self.row_count, 16_384):
            checksum = zlib.crc32(self.map_rows()[start : start + 16_384].tobytes(), checksum)
        if checksum != self.checksum:
            raise self._make_damage_error("its checksum differs from the catalog's")

    @property
    def _byte_count(self) -> int:
        return self.row_count * self.width * self.dtype.itemsize

    def _make_damage_error(self, reason: str) -> StoreError:
        return StoreError(
            f"{self.path} is damaged: {reason}. Restore it from a backup, or save the annotations with"
            " `hashlens label export`, delete the store and index again."
        )
