"""Detecting shards whose rows have shifted, which would move annotations to other vectors if ids are row numbers."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from hashlens.collection.ingest.vector_files import VectorSource, format_row_numbers
from hashlens.collection.storage import annotation_queries, external_items
from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.embeddings import STORED_DTYPE, EmbeddingTable


def check_row_order(catalog: Catalog, table: EmbeddingTable, source: VectorSource, chunk_rows: int) -> None:
    """Raise ValueError if an annotated row number's vector has moved, or another row's vector has taken its number."""
    old_vectors, new_vectors, offset = set[bytes](), set[bytes](), 0
    for chunk in source.iterate_chunks(chunk_rows):
        if chunk.ids != format_row_numbers(offset, len(chunk.ids)):
            return
        annotations = annotation_queries.read_annotations(catalog, map(str.encode, chunk.ids))
        for item_id, row in external_items.read_rows(catalog, {entry.content for entry in annotations}).items():
            if row >= 0:
                old, new = _encode_rows([table.take(np.array([row]))[0], chunk.vectors[int(item_id) - offset]])
                if old != new:
                    old_vectors.add(old)
                    new_vectors.add(new)
        offset += len(chunk.ids)
    if old_vectors and (
        _contains_any((chunk.vectors for chunk in source.iterate_chunks(chunk_rows)), old_vectors)
        or _contains_any((vectors for _, vectors in table.iterate_chunks()), new_vectors)
    ):
        raise ValueError(
            "The ids are row numbers, and a shard was inserted, removed or resized before annotated rows, whose"
            " annotations would pass to other vectors. Restore the shards, and name new ones so that they sort last."
        )


def _contains_any(chunks: Iterable[ArrayLike], encoded_rows: set[bytes]) -> bool:
    return any(not encoded_rows.isdisjoint(_encode_rows(chunk)) for chunk in chunks)


def _encode_rows(vectors: ArrayLike) -> list[bytes]:
    return [row.tobytes() for row in np.asarray(vectors, np.float32).astype(STORED_DTYPE)]
