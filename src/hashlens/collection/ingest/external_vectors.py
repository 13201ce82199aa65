"""Ingesting a user's own vectors, whose string ids take the place of paths. The caller holds the "index" lock."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hashlens.collection.ingest.linking import UpdateCounts
from hashlens.collection.ingest.row_shifts import check_row_order
from hashlens.collection.ingest.scan import make_stamp
from hashlens.collection.ingest.vector_files import VectorSource, is_vector_source, open_vector_source
from hashlens.collection.storage import external_items, items, tables
from hashlens.collection.storage.embeddings import STORED_DTYPE, EmbeddingTable, Rows, Vectors, read_active_table
from hashlens.collection.storage.permissions import list_path_access, restrict_store
from hashlens.collection.storage.store import Store
from hashlens.columns import convert_to_list, convert_to_matrix
from hashlens.progress import Progress

SIGNATURE = "own vectors"
MAX_ID_LENGTH = 4096
MAX_DIM = 65_536
CHUNK_ROWS = 16_384

type Attributes = Mapping[str, Sequence[Any]]


def validate_vectors(values: ArrayLike, dim: int | None, first_row: int = 0) -> Vectors:
    """Return `values` as float32 rows of width `dim`, or raise ValueError unless float16 can represent each."""
    vectors = np.asarray(convert_to_matrix(values), np.float32)
    if vectors.ndim != 2 or not 1 <= vectors.shape[1] <= MAX_DIM:
        raise ValueError(f"Vectors must be rows of 1 to {MAX_DIM} numbers, got shape {vectors.shape}.")
    if dim not in (None, vectors.shape[1]):
        raise ValueError(f"These vectors have {vectors.shape[1]} values, but the collection's have {dim}.")
    magnitudes, limits = np.abs(vectors).max(axis=1), np.finfo(STORED_DTYPE)
    is_invalid = ~(magnitudes <= limits.max) | ((magnitudes > 0) & (magnitudes < limits.smallest_normal))
    if is_invalid.any():
        row = int(is_invalid.argmax())
        if not np.isfinite(magnitudes[row]):
            raise ValueError(f"Row {first_row + row} holds NaN or infinity.")
        raise ValueError(
            f"The largest magnitude in row {first_row + row} is {magnitudes[row]:g}, outside float16's range."
            " Rescale the vectors."
        )
    return vectors


def add_vectors(
    store: Store, ids: Sequence[str], values: ArrayLike, replace: bool, attributes: Attributes | None
) -> None:
    """Add all vectors or none. An id that was removed or is replaced keeps its annotations."""
    encoded_ids, vectors = _encode_ids(ids), validate_vectors(values, _get_dim(store))
    columns = None if attributes is None else {str(name): convert_to_list(attributes[name]) for name in attributes}
    lengths = {"vectors": len(vectors)} | {
        f'values of "{name}"': len(column) for name, column in (columns or {}).items()
    }
    for description, length in lengths.items():
        if length != len(encoded_ids):
            raise ValueError(f"Got {len(encoded_ids)} ids for {length} {description}.")
    rows = _find_rows(store, encoded_ids)
    if not replace and (rows >= 0).any():
        existing_id = os.fsdecode(encoded_ids[(rows >= 0).argmax()])
        raise ValueError(f'The id "{existing_id}" is in the collection already. To replace it, pass replace=True.')
    _write_vectors(store, encoded_ids, vectors, rows, columns, stamp=None)


def remove_vectors(store: Store, ids: Sequence[str]) -> None:
    _get_dim(store)
    encoded_ids = _encode_ids(ids)
    if (is_unknown := _find_rows(store, encoded_ids) < 0).any():
        raise ValueError(f'No id "{os.fsdecode(encoded_ids[is_unknown.argmax()])}" in this collection.')
    external_items.remove_items(store.catalog, encoded_ids)


def has_mirrored_source(store: Store, table: EmbeddingTable | None) -> bool:
    """Return whether the store's source is a vector file or a directory of shards. `table` is the active table."""
    if table and not table.has_images:  # a file in the directory of a collection that `add` filled is no source
        return store.source.is_file() or external_items.read_source_stamp(store.catalog) is not None
    return not next(items.iterate_paths(store.catalog), None) and is_vector_source(store.source)


def mirror_source(store: Store, path: Path, progress: Progress) -> UpdateCounts:
    """Make the collection hold the vectors of the file or shards at `path`, besides those that `add` was given."""
    source, catalog, counts = open_vector_source(path), store.catalog, UpdateCounts()
    restrict_store(store.path, {access for file in source.files for access in list_path_access(file)})
    stamp = hashlib.sha256(b"".join(make_stamp(file.stat()) for file in source.files)).digest()[:8]
    if external_items.read_source_stamp(catalog) == stamp:
        return counts
    _check_source(store, source, progress)
    if path.is_dir() and (table := read_active_table(store)) and not table.has_images:
        check_row_order(catalog, table, source, CHUNK_ROWS)
    _correct_format_1_ids(store, source, progress)
    external_items.write_source_stamp(catalog, b"")
    completed_count = 0
    for chunk in source.iterate_chunks(CHUNK_ROWS):
        ids = _encode_ids(chunk.ids)
        rows = _find_rows(store, ids)
        written_count = _write_vectors(store, ids, np.asarray(chunk.vectors, np.float32), rows, chunk.attributes, stamp)
        counts.added += int((rows < 0).sum())
        counts.embedded += written_count
        completed_count += len(ids)
        progress("Importing", completed_count, source.row_count)
    for ids in external_items.iterate_outdated_ids(catalog, stamp):
        external_items.remove_items(catalog, ids)
        counts.removed += len(ids)
    external_items.write_source_stamp(catalog, stamp)
    counts.changed = counts.embedded - counts.added
    return counts


def _check_source(store: Store, source: VectorSource, progress: Progress) -> None:
    """Read the source once before writing, so that an invalid row or a duplicate id changes nothing."""
    hashes, dim, count = np.empty(source.row_count, np.int64), _get_dim(store), 0
    for chunk in source.iterate_chunks(CHUNK_ROWS):
        dim = validate_vectors(chunk.vectors, dim, first_row=count).shape[1]
        hashes[count : count + len(chunk.ids)] = list(map(hash, _encode_ids(chunk.ids)))
        count += len(chunk.ids)
        progress("Checking", count, source.row_count)
    hashes.sort()
    if repeated := set(hashes[1:][hashes[1:] == hashes[:-1]].tolist()):
        chunks = source.iterate_chunks(CHUNK_ROWS)
        _encode_ids([name for chunk in chunks for name in chunk.ids if hash(os.fsencode(name)) in repeated])


def _correct_format_1_ids(store: Store, source: VectorSource, progress: Progress) -> None:
    """Format 1 ignored a pandas index. Give its items their real ids, so that annotations stay on their vectors."""

    def iterate_id_pairs() -> Iterator[tuple[str, str]]:
        for chunk in source.iterate_chunks(CHUNK_ROWS):
            old_ids = chunk.format_1_ids or chunk.ids
            rows = _find_rows(store, _encode_ids(old_ids))
            is_same = _compare_vectors(table, rows, np.asarray(chunk.vectors, np.float32))
            yield from ((old_ids[index], chunk.ids[index]) for index in np.flatnonzero(is_same))

    table = read_active_table(store)
    with tables.modify_items(store.catalog):
        chunks = source.iterate_chunks(CHUNK_ROWS) if store.complete_task("correct ids") and table else ()
        if needs_correction := any(chunk.format_1_ids for chunk in chunks):
            external_items.correct_ids(store.catalog, iterate_id_pairs())
    if needs_correction:
        tables.compact_tables(store, progress)  # readers cache the id of each row by table


def _get_dim(store: Store) -> int | None:
    """Return the width of the collection's vectors, if it has any. A collection of images is a ValueError."""
    table = read_active_table(store)
    if table and table.has_images and next(items.iterate_paths(store.catalog), None):
        raise ValueError("This collection holds images: change the files in its directory, then run `update`.")
    return table.dim if table and not table.has_images else None


def _encode_ids(ids: Sequence[str]) -> list[bytes]:
    if isinstance(ids, str):
        raise ValueError(f"ids must be a list of strings: write [{ids!r}].")
    names = convert_to_list(ids)
    for index, name in enumerate(names):
        if isinstance(name, str) and 1 <= len(name) <= MAX_ID_LENGTH:
            continue
        if not isinstance(name, int | np.integer) or isinstance(name, bool):
            raise ValueError(
                f"An id must be an integer or a string of 1 to {MAX_ID_LENGTH} characters, got {name!r:.60}."
            )
        names[index] = str(name)
    if len(set(names)) < len(names):
        raise ValueError(f'The id "{Counter(names).most_common(1)[0][0]}" is given twice.')
    return [name.encode(errors="surrogateescape") for name in names]


def _find_rows(store: Store, ids: list[bytes]) -> Rows:
    """Return the row of each id, or a negative number: REMOVED or UNKNOWN."""
    rows = external_items.read_rows(store.catalog, ids)
    return np.array([rows.get(item_id, external_items.UNKNOWN) for item_id in ids], np.int64)


def _compare_vectors(table: EmbeddingTable | None, rows: Rows, vectors: Vectors) -> NDArray[np.bool_]:
    """Return whether each of `vectors` is stored at its element of `rows`."""
    is_stored = rows >= 0
    if table:
        is_stored[is_stored] = (table.take(rows[is_stored]) == vectors[is_stored].astype(STORED_DTYPE)).all(axis=1)
    return is_stored


def _write_vectors(
    store: Store, ids: list[bytes], vectors: Vectors, rows: Rows, attributes: Attributes | None, stamp: bytes | None
) -> int:
    """Write the items in one transaction, and return the number of vectors that were new or different."""
    if not ids:
        return 0
    if (table := read_active_table(store)) is None or table.has_images:
        table = tables.open_table(store, SIGNATURE, None, vectors.shape[1])
        tables.activate_table(store.catalog, table)
    is_new = ~_compare_vectors(table, rows, vectors)
    new_vectors, empty_rows = vectors[is_new], np.empty((is_new.sum(), 0))
    pairs = list(zip(ids, np.where(is_new, table.row_count + is_new.cumsum() - 1, rows).tolist(), strict=True))
    is_unknown = rows == external_items.UNKNOWN
    with tables.append_rows(store.catalog, table, new_vectors, empty_rows, empty_rows):
        external_items.insert_items(store.catalog, compress(pairs, is_unknown.tolist()), stamp)
        external_items.update_items(store.catalog, compress(pairs, (~is_unknown).tolist()), stamp)
        if attributes is not None:
            external_items.write_attributes(store.catalog, ids, attributes)
    return len(new_vectors)
