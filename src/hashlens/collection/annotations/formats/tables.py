"""Label tables: a list of labels per row, a row per label (Open Images, `hashlens tag`), or a column per label."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from hashlens.collection.annotations.formats.builder import FRACTIONS, RecordBuilder
from hashlens.collection.annotations.formats.cells import (
    escape_spreadsheet_cell,
    parse_indicator,
    parse_number,
    split_labels,
    unescape_spreadsheet_cell,
)
from hashlens.collection.annotations.formats.image_paths import ImageKey, make_image_key
from hashlens.collection.annotations.formats.label_columns import (
    SAMPLE_ROWS,
    ColumnLayout,
    detect_layout,
    parse_header,
)
from hashlens.collection.annotations.formats.spreadsheets import Row, Table, format_cell, list_candidate_tables

MAX_PARQUET_ROWS = 10_000_000
NESTED_OBJECT = "\0"  # stands for a value that no cell can represent
PREDICTED_SOURCES = frozenset({"predicted", "prediction", "machine"})


def read_spreadsheet(file: Path, builder: RecordBuilder) -> None:
    _TableReader(*detect_layout(list_candidate_tables(file), file), file, builder).read_rows()


def read_parquet(file: Path, builder: RecordBuilder) -> None:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(file) as reader:
            if (row_count := reader.metadata.num_rows) > MAX_PARQUET_ROWS:
                raise ValueError(f"{file} has {row_count:,} rows; the limit is {MAX_PARQUET_ROWS:,}. Split it.")
            # Embeddings and image bytes are large, and hold no labels.
            fields = reader.schema_arrow
            names = [f.name for f in fields if not any(s in str(f.type) for s in ("binary", ": float", ": double"))]

            def iterate_objects() -> Iterator[tuple[int, dict[str, Any]]]:
                batches = reader.iter_batches(4096, columns=names, use_threads=False)
                return enumerate((row for batch in batches for row in batch.to_pylist()), 1)

            read_objects(names, iterate_objects, file, builder)
    except ArrowException as error:
        raise ValueError(f"{file} is not a readable Parquet file ({error}).") from None


def read_objects(
    header: list[str],
    iterate_objects: Callable[[], Iterable[tuple[int, dict[str, Any]]]],
    file: Path,
    builder: RecordBuilder,
) -> None:
    """Read numbered dictionaries as the rows of a table with the columns `header`."""

    def format_value(value: Any) -> str:
        if isinstance(value, list):  # its elements are literal
            return ";".join(escape_spreadsheet_cell(v) if isinstance(v, str) else format_value(v) for v in value)
        return NESTED_OBJECT if isinstance(value, dict) else format_cell(value)

    def iterate_rows() -> Iterator[Row]:
        return ((line, [format_value(values.get(name)) for name in header]) for line, values in iterate_objects())

    layout = parse_header(0, header, list(islice(iterate_rows(), SAMPLE_ROWS)), file)
    _TableReader(iterate_rows, layout, file, builder).read_rows()


def make_row_key(path: str, file: Path, builder: RecordBuilder) -> ImageKey:
    if file.stem.lower() in ("metadata", "_classes", "_annotations"):  # Hugging Face, Roboflow: one file per split
        return make_image_key(path, file.parent)
    if builder.lookup and builder.lookup.root in file.parent.parents:
        return path, path, f"{file.parent}/{path}"
    return (path,)


class _TableReader:
    def __init__(self, table: Table, layout: ColumnLayout, file: Path, builder: RecordBuilder) -> None:
        self._table, self._layout, self._file, self._builder = table, layout, file, builder
        self._column: int | None = None  # the one being parsed, for an error message
        find_columns = layout.find_columns
        self._negatives, self._weak_negatives = find_columns("without"), find_columns("probablynot")
        self._exclusive, self._source = find_columns("exclusive"), find_columns("source")[:1]
        self._confidence = find_columns("confidence", "probability")[:1] if layout.positives else []
        self._corners, self._size = layout.find_box_columns(), find_columns("width", "height")
        self._last_column = max(len(layout.header) - 1, layout.path, *layout.positives)
        self._display_names = _read_class_descriptions(file) if find_columns("labelname") else {}
        indicators = {
            parse_indicator(cells[column])
            for cells in (map(self._pad_cells, self._iterate_data_rows()) if layout.indicators else ())
            for column in layout.indicators
        }
        self._minus_one = None if 0 in indicators else False  # unknown beside 0 (CheXpert); else negative (CelebA)
        # Where a file states negatives or confidences label by label, a label that it omits is unknown.
        self._is_partial = bool(
            self._confidence or find_columns("probabilities", "predictedlabels") or indicators & {0, -1}
        )

    def read_rows(self) -> None:
        for row in self._iterate_data_rows():
            self._column = None
            try:
                self._read_row(self._pad_cells(row))
            except ValueError as error:
                column = "" if self._column is None else f", column {self._describe_column(self._column)}"
                raise ValueError(f"{self._file}, line {row[0]}{column}: {error}") from None

    def _iterate_data_rows(self) -> Iterator[Row]:
        layout = self._layout  # concatenated files repeat the header
        return (row for row in self._table() if row[0] >= layout.first_line and row[1] != layout.header)

    def _pad_cells(self, row: Row) -> list[str]:
        return row[1] + [""] * (self._last_column + 1 - len(row[1]))

    def _describe_column(self, column: int) -> str:
        return " ".join([str(column + 1), *(f"({name})" for name in self._layout.header[column : column + 1] if name)])

    def _parse_cells[T](self, cells: list[str], columns: Iterable[int], parse: Callable[[str], T]) -> list[T]:
        """Parse the non-empty cells of `columns`, recording the column for an error message."""
        values = []
        for column in columns:
            self._column = column
            if NESTED_OBJECT in cells[column]:
                raise ValueError("Expected text, a number or a list of them, got a nested object or a NUL character.")
            if cells[column]:
                values.append(parse(cells[column]))
        self._column = None
        return values

    def _parse_labels(self, cells: list[str], columns: list[int]) -> list[str]:
        if not columns:
            return []
        return [label for labels in self._parse_cells(cells, columns, split_labels) for label in labels]

    def _read_row(self, cells: list[str]) -> None:
        layout, builder, last = self._layout, self._builder, self._last_column
        if extra_cells := list(filter(None, cells[last + 1 :])):  # labels joined by the column separator, unquoted
            if last not in layout.positives:
                raise ValueError(f'{extra_cells[0]!r} is past the last column. Put "quotes" around its cell.')
            cells[last] = ("," if cells[last].startswith("[") else ";").join([cells[last], *extra_cells])
        positives, negatives = self._parse_labels(cells, layout.positives), self._parse_labels(cells, self._negatives)
        for column, label in layout.indicators.items():
            if (value := cells[column] and self._parse_cells(cells, [column], self._parse_indicator)[0]) is True:
                positives.append(label)
            elif value is False:
                negatives.append(label)
        if not (paths := self._parse_cells(cells, [layout.path], unescape_spreadsheet_cell)):
            if positives or negatives:
                raise ValueError("The row has labels but no path.")
            return
        image = make_row_key(paths[0], self._file, builder)
        annotated = self._drop_predictions(cells, [self._display_names.get(label, label) for label in positives])
        builder.prediction_count += len(positives) - len(annotated)
        if self._parse_cells(cells, self._confidence, _parse_confidence) == [0]:
            annotated, negatives = [], negatives + annotated
        weak_negatives = self._parse_labels(cells, self._weak_negatives)
        is_explicit = self._weak_negatives or self._is_partial
        builder.add_image(image, weak_negatives if is_explicit else None, self._parse_labels(cells, self._exclusive))
        corners = self._parse_cells(cells, self._corners, parse_number)
        for label in annotated:
            if len(corners) == 4:
                size = FRACTIONS if max(corners) <= 1 else self._parse_cells(cells, self._size, parse_number)
                builder.add_box(image, label, corners, (size[0], size[1]) if len(size) == 2 else None)
            else:
                builder.add_label(image, label)
        for label in negatives:
            builder.add_label(image, label, is_positive=False)

    def _drop_predictions(self, cells: list[str], labels: list[str]) -> list[str]:
        """Return the labels that are annotations. A source cell holds one value, or one for each label."""
        if not (self._source or self._confidence):
            return labels
        sources = [part.strip(" []'\"") for column in self._source for part in cells[column].lower().split(";")]
        if len(sources) == len(labels) > 1:
            return [label for label, source in zip(labels, sources, strict=True) if source not in PREDICTED_SOURCES]
        if not PREDICTED_SOURCES.isdisjoint(sources):
            return []
        return [] if any(0 < p < 1 for p in self._parse_cells(cells, self._confidence, _parse_confidence)) else labels

    def _parse_indicator(self, cell: str) -> bool | None:
        if (value := parse_indicator(cell)) is None:
            raise ValueError(f"Expected 1, 0 or an empty cell, got {cell!r}.")
        return self._minus_one if value == -1 else bool(value)


def _parse_confidence(cell: str) -> float:
    confidence = parse_number(cell.removesuffix("%")) / (100 if cell.endswith("%") else 1)
    if not 0 <= confidence <= 1:
        raise ValueError(f"Expected a confidence from 0 to 1, got {cell!r}. Remove the column to import every row.")
    return confidence


def _read_class_descriptions(file: Path) -> dict[str, str]:
    """Return the names of Open Images' label ids, such as /m/0bt9lr, from its files beside `file`."""
    tables = (list_candidate_tables(path) for path in sorted(file.parent.glob("*class-descriptions*.csv")))
    return {cells[0]: cells[1] for candidates in tables for _, cells in candidates[1]() if len(cells) > 1}
