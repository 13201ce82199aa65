"""Selecting the Parquet columns that hold the vectors, the ids and the attributes."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import types

# Column names, in order of preference. A named pandas index ranks between the first two groups.
ID_NAMES = ("id", "ids", "key")
PATH_NAMES = ("path", "file", "filename", "image", "name")
VECTOR_NAMES = ("vector", "vectors", "embedding", "embeddings", "features")

MAX_ATTRIBUTES = 64
MIN_DIM_BESIDE_IMAGES = 16  # in an image data set, a shorter list is a box or a size

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class Columns(NamedTuple):
    vectors: list[str]  # one list column, or a numeric column per dimension
    ids: list[str]  # one column, or none if the ids are the pandas index or the row numbers
    uses_index: bool
    attributes: list[str]


class PandasIndex(NamedTuple):
    levels: list[str | range]  # a column's name, or a RangeIndex, which is stored only in the metadata
    is_named: bool
    is_default: bool  # 0, 1, 2, ...


def get_pandas_index(schema: Any, row_count: int) -> PandasIndex:
    levels: list[str | range] = []
    is_named = False
    for level in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(level, dict):
            values = range(level["start"], level["stop"], level["step"])
            if len(values) == row_count:  # else Arrow has sliced or concatenated the table, and pandas ignores it too
                levels.append(values)
                is_named |= level["name"] is not None
        elif level in schema.names:
            levels.append(level)
            is_named |= not _UNNAMED_INDEX.fullmatch(level)
    levels = levels or [name for name in schema.names if _UNNAMED_INDEX.fullmatch(name)]  # the metadata was dropped
    is_default = all(isinstance(level, range) and level == range(len(level)) for level in levels)
    return PandasIndex(levels, is_named, is_default)


def select_columns(schema: Any, sample: Any, indexes: list[PandasIndex], file: Path) -> Columns:
    """Assign roles to the columns of a flattened `schema`, given a `sample` of rows and each shard's index."""
    index_names = {level for index in indexes for level in index.levels}
    fields = {field.name: _get_value_type(field.type) for field in schema if field.name not in index_names}
    scalars = [name for name, data_type in fields.items() if not types.is_nested(data_type)]
    keys = [name for name in scalars if name in sample.column_names or name.lower() != "image"]  # not image bytes

    def find_key_columns(names: list[str]) -> list[str]:
        """Return those with mostly distinct values: the others are categories."""
        columns = ((name, sample[name]) for name in names if name in sample.column_names)
        return [name for name, values in columns if not values.null_count and len(values.unique()) > 0.9 * len(values)]

    ids = _find_by_name(ID_NAMES, keys)
    uses_index = not ids and any(index.is_named for index in indexes)
    if not (ids or uses_index):
        ids = _find_by_name(PATH_NAMES, keys) or find_key_columns([n for n in keys if n.lower().endswith("_id")])
        uses_index = not ids and not all(index.is_default for index in indexes)
    if not (ids or uses_index):
        ids = find_key_columns([name for name in keys if _is_string_type(fields[name])])
    if len(ids) > 1:
        raise ValueError(f'{file}: which of the columns {_join_names(ids)} holds the ids? Call it "id".')

    vectors = _select_vector_columns({name: t for name, t in fields.items() if name not in ids}, sample, file)
    excluded = {*ids, *vectors}
    attributes = [
        field.name
        for field in schema
        if field.name not in excluded and _is_attribute_type(field.type) and not _UNNAMED_INDEX.fullmatch(field.name)
    ]
    if len(attributes) > MAX_ATTRIBUTES:
        logging.getLogger("hashlens").warning(
            f"{file}: only the first {MAX_ATTRIBUTES} other columns become attributes."
        )
    return Columns(vectors, ids, uses_index, attributes[:MAX_ATTRIBUTES])


def select_format_1_id_columns(schema: Any, id_levels: Sequence[str | range]) -> list[str] | None:
    """Return the id column of a format 1 store ([] for row numbers), or None if it equals today's or was rejected."""
    names = (
        _find_by_name((*ID_NAMES, *PATH_NAMES, "__index_level_0__"), schema.names)
        or [name for name in schema.names if name.lower().endswith("_id")]
        or [field.name for field in schema if types.is_string(field.type) or types.is_large_string(field.type)]
    )
    was_rejected = len(names) > 1 or any(types.is_nested(schema.field(name).type) for name in names)
    return None if was_rejected or names == id_levels else names


def _select_vector_columns(fields: dict[str, Any], sample: Any, file: Path) -> list[str]:
    element_types = {
        name: _get_element_type(data_type) for name, data_type in fields.items() if is_list_type(data_type)
    }
    lists = [name for name, data_type in element_types.items() if _is_numeric_type(data_type)]
    for name in lists:  # Spark's VectorUDT
        if name.endswith(".indices") and sample[name].null_count < len(sample):
            raise ValueError(f"{file} holds sparse vectors in {name.removesuffix('.indices')!r}; expected dense ones.")
    named_lists = _find_by_name(VECTOR_NAMES, lists) or [
        name for name in lists if re.search("emb|vec|feat", name, re.I)
    ]
    lists = named_lists or lists
    lists = [name for name in lists if types.is_floating(element_types[name])] or lists
    binary = [name for name, data_type in fields.items() if is_binary_type(data_type)]
    images = [name for name in binary if re.search(r"\.bytes$|image|img|jpe?g|png|webp", name, re.I)]
    if images and not named_lists:
        lists = [
            name for name in lists if not len(sample) or len(sample[name][0].as_py() or ()) >= MIN_DIM_BESIDE_IMAGES
        ]
    if len(lists) > 1:
        raise ValueError(f'{file}: which of the columns {_join_names(lists)} holds the vectors? Call it "vector".')
    if vectors := lists or _select_dimension_columns(fields, allow_unnumbered=not images):
        return vectors
    if images:
        raise ValueError(
            f"{file} is an image data set, with encoded image files in the column {images[0]!r} and no vectors. "
            "Write the images to a directory, and index that."
        )
    if binary:
        raise ValueError(f"{file} holds raw bytes or binary codes in {binary[0]!r}; expected lists of numbers.")
    raise ValueError(
        f"{file} holds no vectors in its columns {_join_names(list(fields)) or 'besides the ids'}. "
        'Add a column of lists of numbers. Call it "vector".'
    )


def _select_dimension_columns(fields: dict[str, Any], allow_unnumbered: bool) -> list[str]:
    """Return the columns of a table with one column per dimension: those numbered like x0, x1, or else the floats."""
    names = [name for name in fields if name.lower() not in ID_NAMES + PATH_NAMES]
    floats = [name for name in names if types.is_floating(fields[name])]
    families = defaultdict(list)
    for name in names:
        if _is_numeric_type(fields[name]) and re.search(r"\d", name):
            families[re.sub(r"\d+", "", name)].append(name)
    numbered = max(families.values(), key=len, default=[])
    if len(numbered) > max(1, len(floats) / 2):
        return numbered
    return floats if allow_unnumbered and len(floats) > 1 else []


def get_storage(array: Any) -> Any:
    """Return the plain array behind an extension array, such as a tensor column."""
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def is_list_type(data_type: Any) -> bool:
    return bool(types.is_list(data_type) or types.is_large_list(data_type) or types.is_fixed_size_list(data_type))


def is_binary_type(data_type: Any) -> bool:
    return bool(types.is_binary(data_type) or types.is_large_binary(data_type) or types.is_fixed_size_binary(data_type))


def _get_value_type(data_type: Any) -> Any:
    return data_type.value_type if types.is_dictionary(data_type) else getattr(data_type, "storage_type", data_type)


def _get_element_type(data_type: Any) -> Any:
    return _get_element_type(_get_value_type(data_type.value_type)) if is_list_type(data_type) else data_type


def _is_numeric_type(data_type: Any) -> bool:
    return bool(types.is_floating(data_type) or types.is_integer(data_type))


def _is_string_type(data_type: Any) -> bool:
    return bool(types.is_string(data_type) or types.is_large_string(data_type) or types.is_string_view(data_type))


def _is_attribute_type(data_type: Any) -> bool:
    value_type = data_type.value_type if types.is_dictionary(data_type) else data_type
    checks = _is_numeric_type, _is_string_type, types.is_boolean, types.is_date, types.is_timestamp, types.is_decimal
    return any(check(value_type) for check in checks)


def _find_by_name(preferred_names: tuple[str, ...], names: list[str]) -> list[str]:
    return [name for preferred in preferred_names for name in names if name.lower() == preferred][:1]


def _join_names(names: list[str]) -> str:
    return ", ".join(names[:8]) + ", ..." * (len(names) > 8)
