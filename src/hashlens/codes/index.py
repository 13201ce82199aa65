"""CodeIndex: codes with ids, searched by plain or weighted Hamming distance."""

import io
import mmap
import os
import threading
from numbers import Real
from typing import Any, BinaryIO, Self
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from hashlens.codes import serialization
from hashlens.codes.kernels.lower_bounds import allocate_aligned
from hashlens.codes.kernels.top_k import Ids
from hashlens.codes.merging import MAX_ROWS, MAX_UNCLUSTERED_SEGMENTS, iterate_merges
from hashlens.codes.query import Codes, Matches, Query
from hashlens.codes.range_search import search_radius, search_radius_with_tables
from hashlens.codes.searcher import Searcher
from hashlens.codes.segment import Segment
from hashlens.codes.validation import MAX_BITS, MAX_ID, check_codes, check_count, check_ids, check_query
from hashlens.files import write_atomically

_INDEXES: WeakSet[CodeIndex] = WeakSet()


class CodeIndex:
    """Finds the codes nearest to a query, exactly unless a call asks otherwise. Threads may share it.

    Args:
        n_bits: the length of a code, up to 8,192.
        n_threads: by default `OMP_NUM_THREADS`, else the cores that the process may use.
        n_tables: hash tables that speed up plain searches of a small radius, at 6 bytes a row each.

    >>> index = CodeIndex(8)
    >>> _ = index.add([[0b0000], [0b0111], [0b0001]], ids=[10, 20, 30])
    >>> index.search([[0b0011]], k=2)
    Matches(ids=array([[20, 30]]), distances=array([[1., 1.]]))
    """

    def __init__(self, n_bits: int, *, n_threads: int | None = None, n_tables: int | None = None) -> None:
        self.n_bits = check_count(n_bits, "n_bits", MAX_BITS)
        self.n_threads = None if n_threads is None else check_count(n_threads, "n_threads")
        self.n_tables = None if n_tables is None else check_count(n_tables, "n_tables", min(self.n_bits, 256))
        self._segments: list[Segment] = []  # replaced, never mutated
        self._searcher: Searcher | None = None  # over `_segments`; None while a merge is pending
        self._next_id = 0
        self._lock = threading.Lock()
        _INDEXES.add(self)

    def __len__(self) -> int:
        return sum(map(len, self._segments))

    def __repr__(self) -> str:
        return f"<CodeIndex of {len(self):,} codes of {self.n_bits} bits>"

    @property
    def ids(self) -> Ids:
        """The ids, in ascending order."""
        return np.sort(
            np.concatenate(
                [check_ids([]), *(segment.arrays.ids[segment.get_live_mask()] for segment in self._segments)]
            )
        )

    def add(self, codes: ArrayLike, ids: ArrayLike | None = None) -> Ids:
        """Add codes and return their ids. Without `ids`, these continue from the highest that the index ever held."""
        rows = check_codes(codes, self.n_bits)
        with self._lock:
            new_ids = self._assign_ids(ids, len(rows))
            runs = (slice(start, start + MAX_ROWS) for start in range(0, len(rows), MAX_ROWS))
            added = [Segment.build(rows[run], new_ids[run], cluster=False) for run in runs]
            self._next_id = max(self._next_id, int(new_ids.max(initial=-1)) + 1)
            self._searcher, self._segments = None, self._segments + added
            if sum(not segment.is_clustered for segment in self._segments) > MAX_UNCLUSTERED_SEGMENTS:
                self._merge_segments(cluster=False)
        return new_ids

    def remove(self, ids: ArrayLike) -> None:
        """Remove all of `ids`, or none if one is unknown."""
        removed_ids = check_ids(ids)
        with self._lock:
            _locate_ids(self._segments, removed_ids)
            remaining = [segment.filter_rows(None, removed_ids) for segment in self._segments]
            self._searcher, self._segments = None, remaining

    def codes(self, ids: ArrayLike) -> Codes:
        query_ids, segments = check_ids(ids), self._segments
        codes = np.empty((len(query_ids), -(-self.n_bits // 8)), np.uint8)
        for segment, positions in zip(segments, _locate_ids(segments, query_ids), strict=True):
            codes[positions >= 0] = segment.get_codes(positions[positions >= 0])
        return codes

    def search(
        self,
        query: Query | ArrayLike,
        k: int,
        allowed: ArrayLike | None = None,
        *,
        excluded: ArrayLike | None = None,
        recall: float | None = None,
        max_rows: int | None = None,
    ) -> Matches:
        """Return the k nearest codes for each query, or all if there are fewer; ties go to the lowest id.

        Only `allowed` ids are returned, and no `excluded` one. `recall=0.95` stops once about that fraction of the
        exact result is found. `max_rows` bounds the time instead: about that many allowed rows are scanned.
        """
        if recall is not None and not (isinstance(recall, float | Real) and 0 < recall <= 1):
            raise ValueError(f"recall must be above 0 and at most 1, got {recall!r}.")
        query, k = check_query(query, self.n_bits), check_count(k, "k")
        if recall is None and max_rows is None:
            return self._make_searcher(allowed, excluded).search_top_k(query, k, self.n_threads)
        row_budget = 0 if max_rows is None else min(check_count(max_rows, "max_rows"), len(self))
        searcher = self._make_searcher(allowed, excluded)
        return searcher.search_approximately(query, k, self.n_threads, float(recall or 1), row_budget)

    def range_search(
        self,
        query: Query | ArrayLike,
        radius: float,
        allowed: ArrayLike | None = None,
        *,
        excluded: ArrayLike | None = None,
    ) -> list[Matches]:
        """Return, for each query, all codes at a distance of `radius` or less, nearest first."""
        if not (isinstance(radius, Real) and radius >= 0):
            raise ValueError(f"radius must be a number of at least 0, got {radius!r}.")
        query, searcher = check_query(query, self.n_bits), self._make_searcher(allowed, excluded)
        if self.n_tables and query.weights is None and searcher.row_count:
            return search_radius_with_tables(searcher, query, float(radius), self.n_threads, self.n_tables)
        return search_radius(searcher, query, float(radius), self.n_threads)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index to `path`, atomically."""
        with write_atomically(path) as file:
            self._write_file(file)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, n_threads: int | None = None, n_tables: int | None = None) -> Self:
        """Memory-map a saved index, so that processes share it. Later changes are not written to the file."""
        with open(path, "rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if file.read(1) else b""
        return cls._from_state(
            serialization.read_index(np.frombuffer(data, np.uint8), os.fspath(path)), n_threads, n_tables
        )

    def __reduce__(self) -> tuple[Any, ...]:
        self._write_file(file := io.BytesIO())
        return self._unpickled, (file.getvalue(), self.n_threads, self.n_tables)

    @classmethod
    def _unpickled(cls, content: bytes, n_threads: int | None, n_tables: int | None) -> Self:
        """Pickles refer to this method by name, so the name is part of their format."""
        data = allocate_aligned(len(content))
        data[:] = np.frombuffer(content, np.uint8)
        return cls._from_state(serialization.read_index(data, "The pickled index"), n_threads, n_tables)

    @classmethod
    def _from_state(cls, state: serialization.IndexState, n_threads: int | None, n_tables: int | None) -> Self:
        index = cls(state.n_bits, n_threads=n_threads, n_tables=n_tables)
        index._next_id = state.next_id
        index._segments = list(state.segments)
        index._searcher = Searcher(state.n_bits, state.segments)
        return index

    def _write_file(self, file: BinaryIO) -> None:
        segments = self._get_searcher().segments  # first, so that next_id exceeds their ids despite concurrent adds
        serialization.write_index(file, serialization.IndexState(self.n_bits, self._next_id, segments))

    def _assign_ids(self, ids: ArrayLike | None, count: int) -> Ids:
        if ids is None:
            if self._next_id + count > MAX_ID + 1:
                raise ValueError("There are no ids left above the highest. Pass ids=.")
            return np.arange(self._next_id, self._next_id + count)
        new_ids = check_ids(ids)
        if len(new_ids) != count:
            raise ValueError(f"Got {count} codes but {len(new_ids)} ids.")
        ordered = np.sort(new_ids)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            raise ValueError(f"The id {repeated[0]} is given twice. Nothing was added.")
        for segment in self._segments if count and ordered[0] < self._next_id else ():
            if len(existing := ordered[segment.locate_ids(ordered) >= 0]):
                raise ValueError(f"The id {existing[0]} is in the index already. Nothing was added.")
        return new_ids

    def _make_searcher(self, allowed: ArrayLike | None, excluded: ArrayLike | None) -> Searcher:
        if allowed is None and excluded is None:
            return self._get_searcher()
        allowed_ids = None if allowed is None else check_ids(allowed, "allowed")
        excluded_ids = None if excluded is None else check_ids(excluded, "excluded")
        segments = self._get_searcher().segments
        return Searcher(self.n_bits, [segment.filter_rows(allowed_ids, excluded_ids) for segment in segments])

    def _get_searcher(self) -> Searcher:
        """Return the searcher of all rows. Merging is deferred until now, so many additions cost one clustering."""
        if searcher := self._searcher:
            return searcher
        with self._lock:
            if self._searcher is None:
                self._merge_segments(cluster=True)
                self._searcher = Searcher(self.n_bits, self._segments)
            return self._searcher

    def _merge_segments(self, cluster: bool) -> None:
        for merged in iterate_merges(self._segments, cluster):
            self._segments = merged


def _locate_ids(segments: list[Segment], ids: Ids) -> list[Ids]:
    """Return `Segment.locate_ids` for each segment. Raise ValueError for an id that is in none."""
    found = [segment.locate_ids(ids) for segment in segments]
    if len(unknown := ids[np.max([np.full(len(ids), -1), *found], axis=0) < 0]):
        raise ValueError(f"The id {unknown[0]} is not in the index.")
    return found


def _reset_locks() -> None:
    """Replace the locks in a forked child, where the thread that held one does not exist."""
    for index in _INDEXES:
        index._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_locks)
