"""Detecting the header row of a table and the role of each column."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice, takewhile
from pathlib import Path

from hashlens.collection.annotations.formats.cells import parse_indicator
from hashlens.collection.annotations.formats.spreadsheets import Row, Table
from hashlens.images import IMAGE_SUFFIXES, RAW_SUFFIXES

# Headers in order of preference, in lower case and without spaces, punctuation or a trailing number.
PATH_HEADERS = (
    "path", "filepath", "imagepath", "imgpath", "relativepath", "file", "filename", "fname", "image", "imagename",
    "imagefile", "img", "imgname", "picture", "photo", "id", "imageid", "key", "name",
)  # fmt: skip
LABEL_HEADERS = (
    "tags", "tag", "labels", "label", "labelname", "keywords", "keyword", "classes", "class", "classname", "categories",
    "category", "categoryname",
)  # fmt: skip
BOX_HEADERS = ("xmin", "ymin", "xmax", "ymax"), ("left", "top", "right", "bottom"), ("x1", "y1", "x2", "y2")
# Never taken for labels, even as the only column beside the paths.
OTHER_HEADERS = (
    "text", "caption", "prompt", "split", "fold", "kfold", "isvalid", "index", "unnamed", "width", "height",
    "predicted", "prediction", "predictedlabel", "predictedlabels", "confidence", "probability", *PATH_HEADERS,
)  # fmt: skip
# Those of them that are labels if their column is one-hot.
LABEL_LIKE_HEADERS = "text", "caption", "picture", "photo", "image", "file", "key"

SAMPLE_ROWS = 200
_SUFFIXES = tuple(IMAGE_SUFFIXES | RAW_SUFFIXES)


@dataclass(frozen=True)
class ColumnLayout:
    """Column indices. Several columns may hold labels, as in `path,tag1,tag2`."""

    first_line: int
    path: int
    positives: list[int]
    header: list[str] = field(default_factory=list)
    indicators: dict[int, str] = field(default_factory=dict)  # the label of each one-hot column

    def find_columns(self, *names: str) -> list[int]:
        return _find_columns(self.header, *names)

    def find_box_columns(self) -> list[int]:
        """Return the columns of a box's left, top, right and bottom; none unless all four exist."""
        names = [re.sub(r"[\W_]", "", cell.casefold()) for cell in self.header]
        return next((list(map(names.index, headers)) for headers in BOX_HEADERS if set(headers) <= set(names)), [])


def detect_layout(tables: Sequence[Table], file: Path) -> tuple[Table, ColumnLayout]:
    """Return the candidate table that is most likely the label file, and its layout."""
    samples = [_sample_rows(table) for table in tables]
    table, rows = max(zip(tables, samples, strict=True), key=lambda candidate: _score_table(candidate[1]))
    if not rows:
        next(table(), None)  # raises the cause if the first row is malformed
        raise ValueError(f"{file} is empty. A label file has the columns path,tags.")
    line, header = _find_header(rows)
    if header:
        return table, parse_header(line, header, [row for row in rows if row[0] > line], file)
    return table, _infer_layout(rows, file)


def parse_header(line: int, header: list[str], rows: list[Row], file: Path) -> ColumnLayout:
    """Return the layout of a table from its header and a sample of its rows."""
    image_counts = [_count_image_paths(rows, column) for column in range(len(header))]
    paths = _find_columns(header, *PATH_HEADERS) + [column for column, count in enumerate(image_counts) if count]
    path = max(paths, key=lambda column: header[column].lower() == "path" or image_counts[column] > 0, default=None)
    tags = next(filter(None, (_find_columns(header, name) for name in LABEL_HEADERS)), [])
    has_labels = bool(tags or _find_columns(header, "without"))
    excluded = {path, *_find_columns(header, *OTHER_HEADERS)}
    for column in _find_columns(header, *LABEL_LIKE_HEADERS):
        if column != path and _is_indicator_column(rows, column):
            excluded.discard(column)
    others = [column for column, cell in enumerate(header) if cell and column not in excluded]
    indicators = [column for column in others if _is_indicator_column(rows, column)]
    if has_labels and not (len(tags) > 1 and set(tags) <= set(indicators)):  # but class_0,class_1 is one-hot
        indicators = []
    elif indicators:  # a column that is empty in the sample may belong to a rare label
        tags, indicators = [], [column for column in others if column in indicators or not _get_values(rows, column)]
        if ignored := [header[column] for column in others if column not in indicators]:
            logging.getLogger("hashlens").info(f"{file}: ignored columns that are not 0 or 1: {', '.join(ignored)}")
    elif len(others) == 1 == sum(map(bool, header)) - 1:
        tags = others
    named = _find_columns(header, *LABEL_HEADERS) if tags else []
    if unread := [header[c] for c in named if c not in tags and header[c] + "s" not in header and _get_values(rows, c)]:
        logging.getLogger("hashlens").warning(
            f'{file}: labels are read from "{header[tags[0]]}", not from {", ".join(unread)}.'
            " To read several columns, call them tags1, tags2 and so on."
        )
    if path is None or not (has_labels or tags or indicators):
        raise ValueError(
            f"{file}, line {line}: which of {', '.join(map(repr, header[:20]))} holds the "
            + ('paths? Call that column "path" or "id".' if path is None else 'labels? Call that column "tags".')
        )
    prefix = re.compile(rf"^({'|'.join(LABEL_HEADERS)})_(?=\D)", re.IGNORECASE)  # from pandas.get_dummies
    return ColumnLayout(line + 1, path, tags, header, {column: prefix.sub("", header[column]) for column in indicators})


def has_label_header(header: list[str]) -> bool:
    return bool(_find_columns(header, *LABEL_HEADERS, "without"))


def _sample_rows(table: Table) -> list[Row]:
    rows: list[Row] = []
    with suppress(ValueError):  # with the wrong separator, quotation marks are misplaced
        rows.extend(islice(table(), SAMPLE_ROWS))
    return rows


def _score_table(rows: list[Row]) -> tuple[int, ...]:
    split = [cells for _, cells in rows if len(cells) > 1]
    return _count_known_headers(_find_header(rows)[1]), sum(map(_has_image_path, split)), len(split), len(rows)


def _find_header(rows: list[Row]) -> Row:
    """Return the row with the most known headers above the first image path; without cells if there is none."""
    above = list(takewhile(lambda row: not _has_image_path(row[1]), rows))
    data = rows[len(above) :]
    fallback: Row = (0, [])
    if not data:  # among ids, one known word far down is more likely a label than a header
        first_row = [row for row in above if sum(map(bool, row[1])) > 1][:1]
        above = first_row + [row for row in above if _count_known_headers(row[1]) == 2]
    elif above and sum(_is_indicator_column(data, column) for column in range(len(above[-1][1]))) > 1:
        fallback = above[-1]  # one-hot columns have label names as headers
    return max([fallback, *above], key=lambda row: _count_known_headers(row[1]))


def _count_known_headers(cells: list[str]) -> int:
    if sum(map(bool, cells)) < 2:  # a title, even if it is "Labels"
        return 0
    return bool(_find_columns(cells, *PATH_HEADERS)) + has_label_header(cells)


def _infer_layout(rows: list[Row], file: Path) -> ColumnLayout:
    # Rows above the first image are titles, or headers in another language. Ids have no recognizable form.
    first_line = next((line for line, cells in rows if _has_image_path(cells)), 0)
    rows = [row for row in rows if row[0] >= first_line]
    used = sorted({column for _, cells in rows for column, cell in enumerate(cells) if cell})
    path = max(used, key=lambda column: _count_image_paths(rows, column))
    tags = [column for column in used if column != path]
    is_ragged = len({len(cells) for _, cells in rows}) > 1  # path,tag,tag,...
    if not tags or (len(tags) > 1 and not (is_ragged and path < tags[0])):
        raise ValueError(
            f"{file}, line {rows[0][0]}: expected a path and its tags, but found {len(used)} "
            f"column{'s' * (len(used) > 1)} and no header. Add a first row that names the columns path and tags."
        )
    return ColumnLayout(first_line, path, tags)


def _find_columns(header: list[str], *names: str) -> list[int]:
    normalized = [re.sub(r"\(.*\)|[\W_]|\d+$", "", cell.casefold()) for cell in header]
    return [column for name in names if name in normalized for column, cell in enumerate(normalized) if cell == name]


def _is_indicator_column(rows: list[Row], column: int) -> bool:
    """Return whether most cells are indicators, so that a stray value is reported and does not hide the column."""
    values = _get_values(rows, column)
    return 2 * sum(parse_indicator(value) is not None for value in values) >= max(len(values), 1)


def _get_values(rows: list[Row], column: int) -> list[str]:
    return [cells[column] for _, cells in rows if column < len(cells) and cells[column]]


def _has_image_path(cells: list[str]) -> bool:
    return any(cell.lower().endswith(_SUFFIXES) for cell in cells)


def _count_image_paths(rows: list[Row], column: int) -> int:
    return sum(_has_image_path([value]) for value in _get_values(rows, column))
