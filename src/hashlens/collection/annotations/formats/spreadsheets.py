"""Reading CSV and .xlsx files as rows of text."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile, ZipFile

from hashlens.collection.annotations.formats.text import check_file_size, decode_text, read_bytes

type Row = tuple[int, list[str]]  # the line number, from 1, and the trimmed cells
type Table = Callable[[], Iterator[Row]]  # restarts at each call, and omits empty rows

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


def list_candidate_tables(path: Path) -> list[Table]:
    """Return each sheet of a workbook, or the text split at each common separator.

    The caller chooses by the expected columns, since `;` may separate columns or the labels in one cell.
    """
    data = read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        return [partial(iter, rows) for rows in _read_sheets(data, path)]
    text = decode_text(data, path)
    return [partial(_split_rows, text, separator, path) for separator in "\t,;|"]


def format_cell(value: object) -> str:
    """Return a typed value as a CSV file would hold it."""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value).strip()  # NaN is missing


def _split_rows(text: str, separator: str, path: Path) -> Iterator[Row]:
    lines = (match[0] for match in _LINE.finditer(text))  # StringIO would copy the text at 4 bytes per character
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: {error}. Look for a stray or missing quotation mark.") from None


def _read_sheets(data: bytes, path: Path) -> list[list[Row]]:
    from openpyxl import load_workbook

    def read_values(data_only: bool) -> Iterator[list[tuple[object, ...]]]:
        for sheet in load_workbook(io.BytesIO(data), read_only=True, data_only=data_only).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            yield list(sheet.values)

    def format_result(result: object, formula: object) -> str:
        # A formula without a saved result is text that begins with "=", such as the label "=1+1".
        return format_cell(formula if result is None and re.fullmatch(r'=[^"(]*', str(formula)) else result)

    try:
        check_file_size(path, sum(member.file_size for member in ZipFile(io.BytesIO(data)).infolist()))
        sheets = [
            [list(map(format_result, *row, strict=True)) for row in zip(results, formulas, strict=True)]
            for results, formulas in zip(read_values(True), read_values(False), strict=True)
        ]
    except (BadZipFile, KeyError, OSError, ParseError, ValueError) as error:
        raise ValueError(
            f'{path} is not a readable .xlsx workbook ({error}). Save a table as "CSV UTF-8"; extract a zip archive.'
        ) from None
    return [[(line, cells) for line, cells in enumerate(sheet, 1) if any(cells)] for sheet in sheets]
