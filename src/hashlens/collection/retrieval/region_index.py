"""A `CodeIndex` with a short code for each region, for collections too large to score exhaustively.

A linear decoder maps the bits back to the region, so a linear model over regions is a query with a weight for each bit.
The index is derived from the stored region records, which then give the exact scores.
"""

import io
import threading
import zipfile
from contextlib import suppress

import numpy as np

from hashlens import hashers
from hashlens.codes import CodeIndex, Query, pack_bits, unpack_bits
from hashlens.collection.learning.features import Floats, get_quantizer
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows, Vectors
from hashlens.files import write_atomically
from hashlens.progress import Progress, ignore_progress

BIT_COUNT = 224  # with it, an image stays within 10 KB
TRAINING_IMAGE_COUNT = 400
CHUNK_IMAGE_COUNT = 256
RETRAINING_GROWTH = 8  # the quantizer is fitted again when the table has grown by this factor
MAX_UNSAVED_IMAGES = 256


class RegionIndex:
    """The id of a code is `row * region_count + region`."""

    def __init__(self, table: EmbeddingTable) -> None:
        self._quantizer = get_quantizer(table)
        self._quantizer_path = table.get_derived_path("region-quantizer.npz")
        self._index = CodeIndex(BIT_COUNT)
        self._fitted_row_count = self._saved_row_count = 0
        self._lock = threading.Lock()
        with suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):  # then it is built again
            arrays = np.load(io.BytesIO(self._quantizer_path.read_bytes()))
            self._decoder, self._serialized_hasher = arrays["decoder"], arrays["hasher"].tobytes()
            fitted_row_count = int(arrays["fitted_row_count"])
            self._index = CodeIndex.load(table.get_derived_path(f"regions-{fitted_row_count}.index"))
            self._fitted_row_count, self._saved_row_count = fitted_row_count, self._row_count

    def update(self, table: EmbeddingTable, progress: Progress = ignore_progress) -> None:
        """Encode the regions of new rows, and save the index if they are many."""
        with self._lock:
            if table.row_count <= self._row_count:
                return
            if table.row_count > RETRAINING_GROWTH * self._fitted_row_count:
                self._fit_quantizer(table)
            hasher = hashers.load(io.BytesIO(self._serialized_hasher))
            for start in range(self._row_count, table.row_count, CHUNK_IMAGE_COUNT):
                rows = np.arange(start, min(start + CHUNK_IMAGE_COUNT, table.row_count))
                self._index.add(hasher.transform(self._decode_regions(table, rows)))
                progress("Indexing regions", self._row_count, table.row_count)
            if not self._saved_row_count or self._row_count - self._saved_row_count > MAX_UNSAVED_IMAGES:
                with suppress(OSError):  # a read-only store is still searchable
                    self._save(table)

    def search(self, weights: Floats, region_count: int, allowed_rows: Rows | None, excluded_rows: Rows) -> Rows:
        """Return the rows of the `region_count` regions with the highest `weights . region`, best first."""
        with self._lock:
            index, decoder = self._index, self._decoder
        gains = (self._quantizer.rotate(weights) @ decoder)[None]  # what a set bit adds to the score
        query = Query(pack_bits(gains > 0), np.abs(gains))
        allowed = None if allowed_rows is None else self._list_ids(allowed_rows)
        ids = index.search(query, region_count, allowed, excluded=self._list_ids(excluded_rows)).ids[0]
        return np.asarray(ids // self._quantizer.region_count)

    @property
    def _row_count(self) -> int:
        return len(self._index) // self._quantizer.region_count

    def _list_ids(self, rows: Rows) -> Rows:
        return np.ravel(rows[:, None] * self._quantizer.region_count + np.arange(self._quantizer.region_count))

    def _decode_regions(self, table: EmbeddingTable, rows: Rows) -> Vectors:
        """Return the regions in the basis of their sign codes, which saves rotating each of them."""
        means, scales, codes = self._quantizer.split(table.regions.map_rows()[rows])
        regions = unpack_bits(codes.reshape(scales.size, -1), table.dim).reshape(*scales.shape, -1) - np.float32(0.5)
        regions *= 2 * scales[..., None]
        regions += self._quantizer.rotate(means)[:, None]
        return regions.reshape(-1, table.dim)

    def _fit_quantizer(self, table: EmbeddingTable) -> None:
        regions = self._decode_regions(table, table.get_strided_rows(TRAINING_IMAGE_COUNT))
        hasher = hashers.ITQ(BIT_COUNT, n_iterations=5, random_state=0).fit(regions)
        hasher.save(file := io.BytesIO())
        self._serialized_hasher = file.getvalue()
        self._decoder = hashers.fit_linear_decoder(unpack_bits(hasher.transform(regions), BIT_COUNT), regions)
        self._index, self._fitted_row_count, self._saved_row_count = CodeIndex(BIT_COUNT), table.row_count, 0

    def _save(self, table: EmbeddingTable) -> None:
        """The quantizer's file names the index file, so that codes are never read with another quantizer."""
        self._index.save(index_path := table.get_derived_path(f"regions-{self._fitted_row_count}.index"))
        with write_atomically(self._quantizer_path) as file:
            hasher = np.frombuffer(self._serialized_hasher, np.uint8)
            np.savez(file, decoder=self._decoder, hasher=hasher, fitted_row_count=self._fitted_row_count)
        self._saved_row_count = self._row_count
        for path in set(index_path.parent.glob(table.get_derived_path("regions-*.index").name)) - {index_path}:
            path.unlink(missing_ok=True)
