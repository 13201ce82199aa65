"""Vectors, ids and attributes in Parquet files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from hashlens.collection.ingest.vector_files import parquet_columns
from hashlens.collection.ingest.vector_files.parquet_columns import get_storage, is_list_type
from hashlens.collection.ingest.vector_files.source import VectorChunk, format_row_numbers

SAMPLE_ROWS = 256


class ParquetSource:
    def __init__(self, files: list[Path], root: Path) -> None:
        self.files, self._root, self._indexes = files, root, {}
        schemas, row_counts = {}, {}
        for file in files:
            with _open_parquet(file) as reader:
                schemas[file], row_counts[file] = reader.schema_arrow, reader.metadata.num_rows
            self._indexes[file] = parquet_columns.get_pandas_index(schemas[file], row_counts[file])
        self.row_count = sum(row_counts.values())
        first_file = next((file for file in files if row_counts[file]), files[0])
        empty_table = _flatten_structs(pa.Table.from_batches([], schemas[first_file]))
        # Binary columns may hold whole image files, so they are not sampled.
        sampled_names = [field.name for field in empty_table.schema if not parquet_columns.is_binary_type(field.type)]
        sample = next(_iterate_tables(first_file, sampled_names, SAMPLE_ROWS), empty_table)
        self._columns = parquet_columns.select_columns(
            empty_table.schema, sample, list(self._indexes.values()), first_file
        )
        self._format_1_ids = None
        if root.is_file():
            self._format_1_ids = parquet_columns.select_format_1_id_columns(schemas[root], self._get_id_levels(root))

    def iterate_chunks(self, chunk_rows: int) -> Iterator[VectorChunk]:
        offset, dim = 0, None
        for file in self.files:
            for chunk in self._iterate_file(file, chunk_rows, offset):
                if dim not in (None, chunk.vectors.shape[1]):
                    raise ValueError(f"{file}: id {chunk.ids[0]} has {chunk.vectors.shape[1]} values; expected {dim}.")
                offset, dim = offset + len(chunk.ids), chunk.vectors.shape[1]
                yield chunk

    def _get_id_levels(self, file: Path) -> Sequence[str | range]:
        return self._indexes[file].levels if self._columns.uses_index else self._columns.ids

    def _iterate_file(self, file: Path, chunk_rows: int, offset: int) -> Iterator[VectorChunk]:
        columns, start = self._columns, 0
        id_levels = self._get_id_levels(file)
        required = [level for level in id_levels if isinstance(level, str)] + columns.vectors
        partitions = [part.split("=", 1) for part in file.relative_to(self._root).parts[:-1] if "=" in part]  # Hive
        names = list(dict.fromkeys(chain(required, columns.attributes, self._format_1_ids or ())))
        for table in _iterate_tables(file, names, chunk_rows):
            for name in required:
                if name not in table.column_names:
                    raise ValueError(f"{file} has no column {name!r}, unlike the other shards.")
                if table[name].null_count:
                    row = start + table[name].to_pylist().index(None)
                    raise ValueError(f"{file}, row {row}: {name!r} is missing. Fill it in or drop the row.")
            attributes = {
                name: _convert_attribute(table[name]) for name in columns.attributes if name in table.schema.names
            }
            attributes |= {unquote(name): [unquote(value)] * len(table) for name, value in partitions}
            yield VectorChunk(
                _convert_ids(table, id_levels, start, offset),
                _convert_vectors(table, columns.vectors, start, file),
                attributes,
                None if self._format_1_ids is None else _convert_ids(table, self._format_1_ids, start, offset),
            )
            start += len(table)


@contextmanager
def _open_parquet(file: Path) -> Iterator[Any]:
    with file.open("rb") as stream:
        try:
            yield parquet.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)  # or it reads whole row groups
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{file} is corrupt or truncated ({error}). Write it again.") from None


def _iterate_tables(file: Path, column_names: list[str], chunk_rows: int) -> Iterator[Any]:
    with _open_parquet(file) as reader:
        for batch in reader.iter_batches(chunk_rows, columns=column_names, use_threads=False):
            yield _flatten_structs(pa.Table.from_batches([batch]))


def _flatten_structs(table: Any) -> Any:
    """Return `table` with each struct replaced by its fields, named `struct.field`."""
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _convert_ids(table: Any, levels: Sequence[str | range], start: int, offset: int) -> list[str]:
    """Return the ids of a file's rows from `start` on. The levels of a MultiIndex are joined by "/"."""
    if not levels:
        return format_row_numbers(offset + start, len(table))
    parts = []
    for level in levels:
        values = level[start : start + len(table)] if isinstance(level, range) else table[level].to_pylist()
        parts.append([os.fsdecode(value) if isinstance(value, bytes) else str(value) for value in values])
    return parts[0] if len(parts) == 1 else list(map("/".join, zip(*parts, strict=True)))


def _convert_attribute(column: Any) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # `datetime` has microseconds
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    elif pa.types.is_decimal(column.type):
        column = column.cast(pa.float64())
    return [None if value != value else value for value in column.to_pylist()]  # NaN is missing


def _convert_vectors(table: Any, names: list[str], start: int, file: Path) -> NDArray[Any]:
    values = get_storage(table[names[0]].combine_chunks())
    if not is_list_type(values.type):
        return np.column_stack([table[name].to_numpy() for name in names])
    while is_list_type(values.type):  # a tensor may be stored as nested lists
        lengths = values.value_lengths().to_numpy(zero_copy_only=False)
        if not lengths[0] or (lengths != lengths[0]).any():
            index = int(np.argmax(lengths != lengths[0]))
            row = start + index * len(table) // len(lengths)
            raise ValueError(
                f"{file}: row {row} has {lengths[index]} numbers in {names[0]!r}; "
                f"expected {lengths[0] or 'at least 1'} in every row."
            )
        values = get_storage(values.flatten())
    return np.array(values).reshape(len(table), -1)
