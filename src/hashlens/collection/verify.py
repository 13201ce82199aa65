"""Read-only verification of a store."""

import numpy as np

from hashlens.collection.storage.catalog import StoreError
from hashlens.collection.storage.embeddings import EmbeddingTable, read_active_table
from hashlens.collection.storage.hasher_records import HasherRecord, read_serialized_hasher
from hashlens.collection.storage.integrity import find_catalog_problems
from hashlens.collection.storage.store import Store


def find_problems(store: Store) -> list[str]:
    """Return a message for each problem. A missing derived file is no problem, since it is rebuilt."""
    try:
        if (problems := find_catalog_problems(store.catalog)) or not (table := read_active_table(store)):
            return problems
        for row_file in table.row_files:
            row_file.check_content()
        stored = read_serialized_hasher(store.catalog, table.id)
        return _find_code_problems(store, table, *stored) if stored else []
    except StoreError as error:
        return [str(error)]


def _find_code_problems(store: Store, table: EmbeddingTable, record: HasherRecord, serialized: bytes) -> list[str]:
    from hashlens.codes import CodeIndex
    from hashlens.collection.learning.generation import Generation

    generation = Generation.load(store, record, serialized)
    problems = [f"{generation.path} does not hold the current hasher's codes. Delete it, and it is rebuilt."]
    try:
        index = CodeIndex.load(generation.path)
    except FileNotFoundError:
        return []
    except ValueError:
        return problems
    if not np.array_equal(index.ids, np.arange(len(index))):
        return problems
    for rows, vectors in table.iterate_chunks():
        rows = rows[rows < len(index)]
        distances = np.bitwise_count(index.codes(rows) ^ generation.hasher.transform(vectors[: len(rows)])).sum(axis=1)
        # A projection on its threshold may round either way on another CPU or in another batch.
        if (distances > generation.hasher.code_bits_ // 8).sum() > 1 + len(rows) // 1000:
            return problems
    return []
