"""Filters on the directory and the attributes of items."""

import json
import math
import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any

import numpy as np

from hashlens.collection.storage.catalog import Catalog
from hashlens.collection.storage.directories import get_path_range, resolve_directory
from hashlens.collection.storage.embeddings import Rows

IMAGE_ATTRIBUTES = "camera", "width", "height"

type Directories = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
type Condition = tuple[str, list[Any]]  # SQL on `items`, and its parameters


def _convert_to_datetime(name: str, value: Any) -> datetime | None:
    with suppress(ValueError):
        value = datetime.fromisoformat(value) if isinstance(value, str) else value
    if isinstance(value, datetime):
        return value.replace(tzinfo=None)  # cameras record local time without a zone
    if value is None or isinstance(value, date):
        return datetime.combine(value, time()) if value else None
    raise ValueError(f"{name} must be a date, such as 2019-06-01, got {value!r:.80}.")


@dataclass(frozen=True)
class ItemFilter:
    """The conjunction of these conditions. The default matches every item."""

    within: Directories = None  # any of these subdirectories
    after: date | None = None  # the capture time is this or later; a date means its midnight
    before: date | None = None  # the capture time is earlier
    where: Mapping[str, Any] | None = None  # each attribute has this value, or one of this list of values
    min_pixels: int | None = None  # width times height

    def __post_init__(self) -> None:
        """Validate the fields, and copy them so that equal filters compare equal and stay so."""
        within = [self.within] if isinstance(self.within, str | os.PathLike) else self.within or ()
        directories = tuple(posixpath.normpath(os.fspath(name).replace(os.sep, "/")) for name in within)
        after, before = _convert_to_datetime("after", self.after), _convert_to_datetime("before", self.before)
        if after and before and after >= before:
            raise ValueError(f"after must be earlier than before, got after={after} and before={before}.")
        if self.min_pixels is not None and not 0 <= self.min_pixels < 1 << 62:
            raise ValueError(f"min_pixels must be a non-negative pixel count, got {self.min_pixels}.")
        if not isinstance(self.where, Mapping | None):
            raise ValueError(f"where must map attribute names to values, got {self.where!r:.80}.")
        where = {
            name: tuple(values) if isinstance(values, list | tuple | set | np.ndarray) else (values,)
            for name, values in (self.where or {}).items()
        }
        vars(self).update(within=directories or None, after=after, before=before, where=where or None)


NO_FILTER = ItemFilter()


def compile_filter(catalog: Catalog, item_filter: ItemFilter | None, *, use_indexes: bool) -> Condition:
    """Return the filter as SQL: to find the matching items if `use_indexes`, else to test given ones."""
    if item_filter is None or item_filter == NO_FILTER:
        return "1", []
    conditions = [] if item_filter.within is None else [_compile_directories(catalog, item_filter.within, use_indexes)]
    for table, key, (sql, parameters) in _list_attribute_conditions(catalog, item_filter):
        if use_indexes:
            conditions.append((f"items.{key} IN (SELECT {key} FROM {table} WHERE {sql})", parameters))
        else:
            conditions.append((f"EXISTS (SELECT 1 FROM {table} WHERE {key} = items.{key} AND {sql})", parameters))
    return _join_conditions(" AND ", conditions)


def find_filtered_rows(catalog: Catalog, item_filter: ItemFilter) -> Rows | None:
    """Return the ascending rows of the matching items, or None if `item_filter` has no condition."""
    if item_filter == NO_FILTER:
        return None
    for directory in item_filter.within or ():  # type: ignore[union-attr]
        if not count_matching_items(catalog, ItemFilter(directory), limit=1):
            raise ValueError(f'No indexed image is in the subdirectory "{directory}".')
    sql, parameters = compile_filter(catalog, item_filter, use_indexes=True)
    rows = np.sort(catalog.fetch_integers(f"SELECT group_concat(row) FROM items WHERE {sql}", *parameters))
    return rows[np.diff(rows, prepend=-1) > 0]


def count_matching_items(catalog: Catalog, item_filter: ItemFilter, limit: int = -1) -> int:
    sql, parameters = compile_filter(catalog, item_filter, use_indexes=True)
    query = f"SELECT count(*) FROM (SELECT 1 FROM items WHERE +row IS NOT NULL AND {sql} LIMIT ?)"
    return int(catalog.fetch_value(query, *parameters, limit))


def read_attribute_values(catalog: Catalog, limit: int) -> dict[str, list[Any]]:
    """Return the `limit` most common values of the camera and of each attribute of external vectors."""
    ranking = "AND +row IS NOT NULL GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT ?"
    query = f"SELECT camera FROM image_attributes CROSS JOIN items USING (content) WHERE camera IS NOT NULL {ranking}"
    values = {"camera": cameras} if (cameras := catalog.fetch_column(query, limit)) else {}
    query = f"SELECT value FROM item_attributes CROSS JOIN items USING (number) WHERE name = ? {ranking}"
    return values | {name: catalog.fetch_column(query, name, limit) for name in _list_attribute_names(catalog)}


def encode_attribute(value: Any) -> str | int | float | None:
    """Return `value` as it is stored: a number, text, or None if it is missing."""
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, float | int) and abs(value) < 1 << 63:
        return value
    return str(value).encode(errors="backslashreplace").decode()


def _compile_directories(catalog: Catalog, directories: Any, use_indexes: bool) -> Condition:
    path = "items.path" if use_indexes else "+items.path"
    ranges = [get_path_range(name) for directory in directories for name in resolve_directory(catalog, directory)]
    return _join_conditions(" OR ", [(f"{path} > ? AND {path} < ?", [*bounds]) for bounds in ranges])


def _list_attribute_conditions(catalog: Catalog, item_filter: ItemFilter) -> list[tuple[str, str, Condition]]:
    """Return the table, its key column and the condition for each table lookup."""
    bounds = {
        "capture_time >= ?": item_filter.after and item_filter.after.isoformat(),
        "capture_time < ?": item_filter.before and item_filter.before.isoformat(),
        "width * height >= ?": item_filter.min_pixels,
    }
    image_conditions: list[Condition] = [(sql, [value]) for sql, value in bounds.items() if value is not None]
    has_images = catalog.fetch_value("SELECT 1 FROM image_attributes LIMIT 1")
    names = [*(IMAGE_ATTRIBUTES if has_images else ()), *_list_attribute_names(catalog)]
    lookups = []
    for name, values in (item_filter.where or {}).items():
        spellings = json.dumps([spelling for value in values for spelling in _list_spellings(value)])
        is_listed = "IN (SELECT value FROM json_each(?))"
        if name in IMAGE_ATTRIBUTES and (has_images or name not in names):
            image_conditions.append((f"{name} {is_listed}", [spellings]))
        elif name in names:
            lookups.append(("item_attributes", "number", (f"name = ? AND value {is_listed}", [name, spellings])))
        else:
            raise ValueError(f'No attribute "{name}". The collection has: {", ".join(names[:20]) or "none"}.')
    if image_conditions and not has_images:
        raise ValueError(
            "The collection has no capture times, cameras or pixel sizes to filter by."
            " If it holds images, `hashlens index` reads them."
        )
    if image_conditions:
        lookups.append(("image_attributes", "content", _join_conditions(" AND ", image_conditions)))
    return lookups


def _list_attribute_names(catalog: Catalog) -> list[str]:
    names: list[str] = []
    while name := catalog.fetch_value(
        "SELECT min(name) FROM item_attributes WHERE name > ?", names[-1] if names else ""
    ):
        names.append(name)
    return names


def _list_spellings(value: Any) -> list[Any]:
    """Return the stored values that `value` matches, since a command line or URL has only text."""
    spellings = [encoded := encode_attribute(value), str(encoded)]
    if isinstance(value, str):
        with suppress(ValueError):
            if isinstance(number := json.loads(value.lower()), int | float):  # including true and false
                spellings.append(number)
        with suppress(ValueError):
            spellings.append(encode_attribute(datetime.fromisoformat(value)))
    return spellings


def _join_conditions(operator: str, conditions: Iterable[Condition]) -> Condition:
    sql, parameters = zip(*conditions, strict=True)
    return f"({operator.join(sql)})", [value for values in parameters for value in values]
