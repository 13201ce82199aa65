"""The files of a report: one self-contained HTML page, and CSV files. All text is escaped."""

import csv
import io
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from hashlens.collection import escape_spreadsheet_cell
from hashlens.files import write_atomically

_TEMPLATES = Environment(
    loader=PackageLoader("hashlens.evaluation"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    extensions=["jinja2.ext.do"],
)


def write_html(path: Path, body_template: str, **context: object) -> None:
    with write_atomically(path) as file:
        html = _TEMPLATES.get_template("base.html").render(
            context, body_template=body_template, version=version("hashlens")
        )
        file.write(html.lstrip().encode(errors="replace"))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write floats with six significant digits, and NaN as an empty cell."""
    csv.writer(text := io.StringIO()).writerows([header, *(map(_format_csv_cell, row) for row in rows)])
    with write_atomically(path) as file:
        file.write(text.getvalue().encode())


def _format_csv_cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}" if value == value else ""
    return escape_spreadsheet_cell(value) if isinstance(value, str) else value
