"""Codes and embeddings as .npy files, a Parquet table or a FAISS index, all in the same row order."""

from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from hashlens.collection.annotations.backup import write_backup
from hashlens.collection.export.content import ExportContent, encode_as_utf8
from hashlens.collection.storage import items
from hashlens.collection.storage.embeddings import STORED_DTYPE, EmbeddingTable
from hashlens.collection.storage.records import Item
from hashlens.files import write_atomically

if TYPE_CHECKING:
    from hashlens.codes import CodeIndex

NPY_FILE_NAMES = ("codes.npy", "vectors.npy", "paths.npy", "labels.csv")


def write_npy(content: ExportContent, directory: Path) -> None:
    catalog, table, (index, code_bytes) = content.snapshot.catalog, _require_table(content), require_codes(content)
    item_count, path_dtype = items.count_items(catalog), np.dtype(f"<U{items.get_max_path_length(catalog) or 1}")
    directory.mkdir(exist_ok=True)
    with ExitStack() as stack:
        codes, vectors, paths = (stack.enter_context(write_atomically(directory / name)) for name in NPY_FILE_NAMES[:3])
        _write_npy_header(codes, np.uint8, (item_count, code_bytes))
        _write_npy_header(vectors, STORED_DTYPE, (item_count, table.dim))
        _write_npy_header(paths, path_dtype, (item_count,))
        for page in content.iterate_pages():
            codes.write(index.codes(_get_rows(page)).tobytes())
            vectors.write(table.take(_get_rows(page)).astype(STORED_DTYPE).tobytes())
            paths.write(np.array([item.path for item in page], path_dtype).tobytes())
    with (directory / NPY_FILE_NAMES[3]).open("x", encoding="utf-8", errors="surrogateescape", newline="") as file:
        write_backup(catalog, file, content.snapshot.store.source if table.has_images else None)


def write_parquet(content: ExportContent, path: Path) -> None:
    """Write a row per item. The `code` column needs a fitted hasher, and is omitted without one."""
    import pyarrow as pa
    from pyarrow import parquet

    table, labels_type = _require_table(content), pa.list_(pa.string())
    index, code_bytes = require_codes(content) if content.snapshot.hasher_record else (None, 0)

    def convert_page(page: list[Item]) -> Any:
        rows, predictions = _get_rows(page), list(map(content.get_predictions, page))
        columns = {
            "path": pa.array([encode_as_utf8(item.path) for item in page], pa.string()),
            "labels": pa.array([item.labels for item in page], labels_type),
            "without": pa.array([item.without for item in page], labels_type),
        }
        if content.predictions is not None:
            columns["predicted_labels"] = pa.array([list(p) for p in predictions], labels_type)
            probabilities = [list(p.values()) for p in predictions]
            columns["predicted_probabilities"] = pa.array(probabilities, pa.list_(pa.float64()))
        if index is not None:
            columns["code"] = pa.array([code.tobytes() for code in index.codes(rows)], pa.binary(code_bytes))
        return pa.table(columns | {"vector": pa.FixedSizeListArray.from_arrays(table.take(rows).ravel(), table.dim)})

    with write_atomically(path) as file, parquet.ParquetWriter(file, convert_page([]).schema) as writer:
        for page in content.iterate_pages():
            writer.write_table(convert_page(page))


def write_faiss(content: ExportContent, path: Path) -> None:
    """Write an IndexBinaryFlat whose id i is row i of the other exports."""
    try:
        import faiss
    except ImportError as error:
        raise ValueError('Writing a FAISS index needs FAISS: install the "faiss" extra of hashlens.') from error
    index, code_bytes = require_codes(content)
    faiss_index = faiss.IndexBinaryFlat(8 * code_bytes)
    for page in content.iterate_pages():
        faiss_index.add(index.codes(_get_rows(page)))
    with write_atomically(path) as file:
        file.write(faiss.serialize_index_binary(faiss_index).data)


def require_codes(content: ExportContent) -> tuple[CodeIndex, int]:
    """Return the hasher's codes and their length in bytes."""
    if (generation := content.snapshot.load_generation()) is None:
        raise ValueError("There are no codes to export yet. Run `hashlens train`.")
    return generation.index, -(-generation.hasher.code_bits_ // 8)


def _require_table(content: ExportContent) -> EmbeddingTable:
    if content.snapshot.table is None:
        raise ValueError("The collection is empty. Index it first.")
    return content.snapshot.table


def _get_rows(page: list[Item]) -> np.ndarray:
    return np.array([item.row for item in page], np.int64)


def _write_npy_header(file: IO[bytes], dtype: DTypeLike, shape: tuple[int, ...]) -> None:
    header: dict[str, Any] = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
