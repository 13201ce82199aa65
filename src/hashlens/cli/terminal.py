"""Command output: results on stdout, notes and progress on stderr, with control characters escaped."""

import io
import json
import logging
import re
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hashlens.progress import Progress

LOG_INTERVAL_SECONDS = 5

_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class _NoteHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print_note(record.getMessage())


_NOTE_HANDLER = _NoteHandler()


def configure_output() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A non-UTF-8 file name keeps its bytes, and Windows does not turn CSV's "\r\n" into "\r\r\n".
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape", newline="")
    warnings.filterwarnings("ignore", module="PIL|openpyxl")  # they warn about files that they read correctly
    logger = logging.getLogger("hashlens")
    logger.addHandler(_NOTE_HANDLER)
    logger.setLevel(logging.INFO)


def escape_control_characters(value: object) -> str:
    """Return `value` as one line of text that a terminal cannot interpret as a control sequence."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1].replace("udc", "x"), str(value))


def print_note(text: str) -> None:
    print(escape_control_characters(text), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns without truncating or wrapping, so that a path can be copied."""
    from rich.cells import cell_len

    lines = [[escape_control_characters(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        )


def print_paths(paths: Iterable[str], end: str = "\n") -> None:
    """Print paths verbatim to a pipe or file, and escaped to a terminal."""
    for path in paths:
        print(escape_control_characters(path) if sys.stdout.isatty() else path, end=end)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a progress callback that draws a bar on a terminal, and otherwise logs a line every few seconds."""
    from rich import progress as rich
    from rich.console import Console

    is_terminal, last_log_time = sys.stderr.isatty(), time.monotonic()
    count_column, time_column = rich.MofNCompleteColumn(), rich.TimeRemainingColumn()
    columns = rich.TextColumn("{task.description}", markup=False), rich.BarColumn(), count_column, time_column
    console = Console(stderr=True, quiet=not is_terminal)
    with rich.Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=not is_terminal
    ) as bar:

        def report_progress(stage: str, completed: int, total: int | None) -> None:
            nonlocal last_log_time
            if [task.description for task in bar.tasks] != [stage]:
                for task_id in bar.task_ids:
                    bar.remove_task(task_id)
                bar.add_task(stage, total=total, completed=completed)
            task = bar.tasks[0]
            bar.update(task.id, completed=completed, total=total)
            if not is_terminal and task.speed and time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS:
                last_log_time = time.monotonic()
                remaining = f", {time_column(task)} left" if total else ""
                print_note(f"{stage}: {str(count_column(task)).strip()}, {task.speed:,.1f}/s{remaining}")

        yield report_progress
