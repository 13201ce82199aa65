"""The embedding table of one encoder: parallel row files of global embeddings, fingerprints and region records."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.copy_index import CopyIndex
from hashlens.collection.storage.row_file import RowFile
from hashlens.collection.storage.store import Store
from hashlens.encoders import Encoder, load_encoder
from hashlens.images import FINGERPRINT_BYTES
from hashlens.linalg import widen_float16

Vectors = NDArray[np.float32]
Rows = NDArray[np.int64]

STORED_DTYPE = np.dtype("<f2")
CHUNK_VALUES = 1 << 23
MAX_SHARED_MAP_ROWS = 2048


@dataclass(frozen=True)
class Embedding:
    """The stored representation of one image. An external vector has only `vector`."""

    vector: Vectors
    fingerprint: NDArray[np.uint8] | None = None
    row: int | None = None  # in the embedding table
    regions: NDArray[np.uint8] | None = None  # the region record, if the encoder has regions


@dataclass(frozen=True)
class EmbeddingTable:
    """The committed rows of one encoder. Rows are only appended: renumbering them creates a table with a new id."""

    id: int
    signature: str
    encoder_arguments: str | None  # JSON; None for external vectors
    vectors: RowFile
    fingerprints: RowFile
    regions: RowFile  # of width 0 if the encoder has no regions
    given_encoder: Encoder | None = None  # the object that the user passed to `Collection`

    @property
    def row_files(self) -> tuple[RowFile, RowFile, RowFile]:
        return self.vectors, self.fingerprints, self.regions

    @property
    def dim(self) -> int:
        return self.vectors.width

    @property
    def row_count(self) -> int:
        return self.vectors.row_count

    @property
    def has_images(self) -> bool:
        return self.encoder_arguments is not None

    @cached_property
    def encoder(self) -> Encoder:
        """The encoder of these embeddings, which queries must use too."""
        if self.encoder_arguments is None:
            raise ValueError("This collection holds your own vectors, not images: search it by id or by vector.")
        if self.given_encoder and self.given_encoder.signature == self.signature:
            return self.given_encoder
        encoder = load_encoder(self.encoder_arguments)
        if encoder.signature != self.signature:
            raise ValueError(f"The {encoder.name} model is not the one that made these vectors. Run `hashlens index`.")
        return encoder

    def get_derived_path(self, name: str) -> Path:
        """Return the path for a file that can be rebuilt from this table, and that is deleted with it."""
        return self.vectors.path.with_name(f"derived-{self.id}-{name}")

    def get_fingerprint(self, row: int) -> NDArray[np.uint8]:
        """Return the fingerprint at `row`. One of an earlier version is padded with zeros."""
        fingerprint = np.zeros(FINGERPRINT_BYTES, np.uint8)
        fingerprint[: self.fingerprints.width] = self.fingerprints.array[row]
        return fingerprint

    def get_embedding(self, row: int) -> Embedding:
        fingerprint = self.get_fingerprint(row) if self.has_images else None
        regions = self.regions.array[row] if self.regions.width else None
        return Embedding(self.vectors.array[row].astype(np.float32), fingerprint, row, regions)

    def find_copies(self, embedding: Embedding) -> Rows:
        """Return the ascending rows of the image's copies, including `embedding.row` if it is set."""
        fingerprint = embedding.fingerprint
        rows = np.empty(0, np.int64) if fingerprint is None else self._copy_index.find_copies(fingerprint)
        return rows if embedding.row is None or embedding.row in rows else np.sort(np.append(rows, embedding.row))

    @cached_property
    def _copy_index(self) -> CopyIndex:
        return CopyIndex(self.fingerprints.array)

    def take(self, rows: Rows) -> Vectors:
        """Return the global embeddings at `rows` as float32, not normalized."""
        if len(rows) <= MAX_SHARED_MAP_ROWS:
            return widen_float16(self.vectors.array.take(rows, axis=0))
        vectors = np.empty((len(rows), self.dim), np.float32)
        for start in range(0, len(rows), MAX_SHARED_MAP_ROWS):
            chunk = slice(start, start + MAX_SHARED_MAP_ROWS)
            vectors[chunk] = widen_float16(self.vectors.map_rows()[rows[chunk]])
        return vectors

    def iterate_chunks(self, first_row: int = 0) -> Iterator[tuple[Rows, Vectors]]:
        """Yield the rows from `first_row` with their global embeddings, in bounded memory."""
        chunk_size = min(65_536, max(1, CHUNK_VALUES // self.dim))
        for start in range(first_row, self.row_count, chunk_size):
            vectors = widen_float16(self.vectors.map_rows()[start : start + chunk_size])
            yield np.arange(start, start + len(vectors)), vectors

    def get_strided_rows(self, max_count: int) -> Rows:
        """Return at most `max_count` evenly spaced rows."""
        return np.arange(0, self.row_count, -(-self.row_count // max_count) or 1)


def read_tables(store: Store, condition: str = "1") -> dict[int, EmbeddingTable]:
    """Return the tables that satisfy the SQL `condition`, by id."""
    tables = {}
    for (
        table_id,
        signature,
        encoder,
        dim,
        *widths,
        fingerprints_file,
        row_count,
        crc0,
        crc1,
        crc2,
    ) in store.catalog.execute(f"SELECT * FROM embedding_tables WHERE {condition}"):
        row_files = (
            RowFile(store.path / f"vectors-{table_id}.f16", STORED_DTYPE, dim, row_count, crc0),
            RowFile(store.path / fingerprints_file, np.dtype(np.uint8), widths[0], row_count, crc1),
            RowFile(store.path / f"regions-{table_id}.bin", np.dtype(np.uint8), widths[1], row_count, crc2),
        )
        tables[table_id] = EmbeddingTable(table_id, signature, encoder, *row_files, given_encoder=store.given_encoder)
    return tables


def read_active_table(store: Store) -> EmbeddingTable | None:
    """Return the table that searches use, or None before the first ingest."""
    return next(iter(read_tables(store, "id = (SELECT active_table FROM state)").values()), None)


def find_content_row(catalog: Catalog, table: EmbeddingTable, content: bytes | None) -> int | None:
    """Return the row of `table` that holds the embedding of `content`, if there is one."""
    query = "SELECT row FROM embedded_contents WHERE table_id = ? AND content = ? AND row < ?"
    row: int | None = catalog.fetch_value(query, table.id, content, table.row_count)
    return row


def read_unused_rows(catalog: Catalog) -> Rows:
    """Return the ascending rows of the active table that no item uses."""
    return catalog.fetch_integers("SELECT group_concat(row ORDER BY row) FROM unused_rows")
