"""The progress callback of long operations."""

from collections.abc import Callable

type Progress = Callable[[str, int, int | None], None]
"""Called with the stage name, the completed count, and the total count if it is known."""


def ignore_progress(stage: str, completed_count: int, total_count: int | None) -> None:
    """Discard a progress report."""
