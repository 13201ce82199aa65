"""`InvertedFile`: the codes of the first rows of an append-only array, grouped by centroid, and their file."""

import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Self

import numpy as np

from hashlens.linalg import make_read_only
from hashlens.neighbors.calibration import calibrate_gap_rule
from hashlens.neighbors.encoding import append_records, create_empty_lists
from hashlens.neighbors.exact import Embeddings
from hashlens.neighbors.kernels.probing import Lists, Quantizer
from hashlens.neighbors.searcher import Calibration, Searcher
from hashlens.neighbors.training import encode_rows, train_quantizer
from hashlens.progress import Progress, ignore_progress

FORMAT_VERSION = 2
CHECKSUM_ROWS = 256


@dataclass(frozen=True)
class InvertedFile:
    quantizer: Quantizer
    lists: Lists
    calibration: Calibration
    trained_count: int  # the row count when the centroids were trained

    @classmethod
    def build(cls, embeddings: Embeddings, progress: Progress = ignore_progress) -> Self:
        quantizer = train_quantizer(embeddings, np.random.default_rng(0), progress)
        empty = cls(quantizer, create_empty_lists(len(quantizer.centroids)), Calibration(), len(embeddings))
        return empty.add_rows(embeddings, progress).calibrate_search(embeddings)

    @classmethod
    def load(cls, path: Path, embeddings: Embeddings) -> Self | None:
        """Return None if the file is missing, damaged, of another version, or was made from other rows.

        A file with more rows than `embeddings` cannot be checked against them, so it must not be searched with them.
        """
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:  # zipfile checks each array's CRC-32
                version, checksum, trained_count, calibrated_count = arrays["header"].tolist()
                if version != FORMAT_VERSION:
                    return None
                deviations, min_typical_cosine, *max_gap_ratios = arrays["calibration"].tolist()
                quantizer = Quantizer(*(make_read_only(arrays[name]) for name in Quantizer._fields))
                lists = Lists(*(make_read_only(arrays[name]) for name in Lists._fields))
        except Exception:  # a damaged archive raises many exception types, from zipfile and from NumPy's parser
            return None
        if len(lists.rows) <= len(embeddings) and checksum != _compute_checksum(embeddings[: len(lists.rows)]):
            return None
        calibration = Calibration(calibrated_count, tuple(max_gap_ratios), deviations, min_typical_cosine)
        return cls(quantizer, lists, calibration, trained_count)

    @property
    def row_count(self) -> int:
        return len(self.lists.rows)

    def add_rows(self, embeddings: Embeddings, progress: Progress = ignore_progress) -> Self:
        """Return an inverted file with the same centroids that also holds the rows past `row_count`."""
        assignments, records = encode_rows(self.quantizer, embeddings[self.row_count :], progress)
        return replace(self, lists=append_records(self.lists, assignments, records))

    def calibrate_search(self, embeddings: Embeddings) -> Self:
        calibration = calibrate_gap_rule(self.quantizer, self.lists, embeddings, np.random.default_rng(1))
        return replace(self, calibration=calibration)

    def create_searcher(self, embeddings: Embeddings) -> Searcher:
        if len(embeddings) < self.row_count or embeddings.shape[1] != self.quantizer.centroids.shape[1]:
            raise ValueError(f"The inverted file was not made from embeddings of shape {embeddings.shape}.")
        return Searcher(self.quantizer, self.lists, self.calibration, embeddings)

    def write_archive(self, file: BinaryIO, embeddings: Embeddings) -> None:
        """Write an uncompressed .npz archive."""
        calibrated_count, max_gap_ratios, deviations, min_typical_cosine = self.calibration
        header = FORMAT_VERSION, _compute_checksum(embeddings[: self.row_count]), self.trained_count, calibrated_count
        calibration = deviations, min_typical_cosine, *max_gap_ratios
        np.savez(file, header=header, calibration=calibration, **self.quantizer._asdict(), **self.lists._asdict())


def _compute_checksum(embeddings: Embeddings) -> int:
    """Return the CRC-32 of evenly spaced rows, the last one included."""
    return zlib.crc32(embeddings[np.linspace(0, len(embeddings) - 1, CHECKSUM_ROWS).astype(np.int64)].tobytes())


def precompile_kernels() -> None:
    """Run every kernel on a small array, which fills Numba's cache."""
    embeddings = np.random.default_rng(0).normal(size=(512, 8)).astype(np.float16)
    InvertedFile.build(embeddings).create_searcher(embeddings).search_range(np.eye(8, dtype=np.float32)[0], 0.5)
