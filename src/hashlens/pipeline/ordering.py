"""An ordered parallel map with bounded read-ahead."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future
from typing import Any


def map_in_order[T](
    submit: Callable[[T], Future[Any] | None], values: Iterable[T], window: int
) -> Generator[tuple[T, Any]]:
    """Yield each value with the result of `submit(value)`, or with None if that returned no future.

    At most `window` values are pending, so memory does not grow with their count. Closing cancels the pending ones.
    """
    pending: deque[tuple[T, Future[Any] | None]] = deque()

    def pop_result() -> tuple[T, Any]:
        value, future = pending.popleft()
        return value, future and future.result()

    try:
        for value in values:
            pending.append((value, submit(value)))
            while pending and (len(pending) >= window or pending[0][1] is None or pending[0][1].done()):
                yield pop_result()
        while pending:
            yield pop_result()
    finally:
        for _, future in pending:
            if future:
                future.cancel()
