"""The calls into the search kernels, for one inverted file and one version of its embeddings."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from hashlens.linalg import make_read_only
from hashlens.neighbors.exact import Embeddings, Floats, Mask, Rows
from hashlens.neighbors.kernels.probing import Lists, Quantizer
from hashlens.neighbors.kernels.range_search import mark_candidates
from hashlens.neighbors.kernels.top_k import search_top_k
from hashlens.neighbors.kernels.vectors import score_selected_rows
from hashlens.threads import get_default_thread_count, run_in_threads

CALIBRATED_KS = (10, 20, 50, 100)  # a smaller k is searched as the first, and a larger one by the stall rule
MIN_SCAN_COUNT = 1 << 17  # rows that the stall rule scans at least
MIN_SCAN_FRACTION = 1 / 16
RESCORING_COST = 25  # of a row, relative to scanning its code
QUERIES_PER_JOB = 128
_ALL_ELIGIBLE = np.empty(0, np.bool_)
_STALL_RULE = (np.inf, 0.0, np.inf)  # no query counts as typical


class Calibration(NamedTuple):
    """The parameters of the gap rule of `kernels/top_k.py`, measured on the first `row_count` rows."""

    row_count: int = 0
    max_gap_ratios: tuple[float, ...] = ()  # for each of CALIBRATED_KS
    deviations: float = 0.0
    min_typical_cosine: float = np.inf


class Searcher:
    """Rows of `embeddings` past those in `lists` are scored exactly by every search."""

    def __init__(self, quantizer: Quantizer, lists: Lists, calibration: Calibration, embeddings: Embeddings) -> None:
        self._quantizer_arrays, self._list_arrays = tuple(quantizer), tuple(lists)
        self._gap_rules = [
            (ratio, calibration.deviations, calibration.min_typical_cosine) for ratio in calibration.max_gap_ratios
        ]
        self._max_list_size = int(np.diff(lists.starts).max())
        self._halves = make_read_only(np.ascontiguousarray(embeddings).view(np.uint16))
        self._unlisted_rows = np.arange(len(lists.rows), len(embeddings))
        self._min_scan_count = max(MIN_SCAN_COUNT, int(MIN_SCAN_FRACTION * len(embeddings)))

    def search(
        self, queries: Floats, is_eligible: Mask | None, eligible_count: int, use_gap_rule: bool, rows: Rows,
        scores: Floats,
    ) -> bool:  # fmt: skip
        """Fill `rows` and `scores` with each query's best eligible rows. Return False if a query is invalid."""
        row_count, heap_size = len(self._halves), max(rows.shape[1], CALIBRATED_KS[0])
        max_list_size, extra_rows = self._max_list_size, self._unlisted_rows
        if is_eligible is None:
            is_eligible = _ALL_ELIGIBLE
        elif eligible_count * RESCORING_COST < row_count:
            max_list_size, extra_rows = 0, np.flatnonzero(is_eligible)
        elif len(extra_rows):
            extra_rows = extra_rows[is_eligible[extra_rows]]
        # The k-th eligible neighbour is as far away as this one is among all rows.
        level = bisect_left(CALIBRATED_KS, round(heap_size * row_count / max(eligible_count, 1)))
        rule = self._gap_rules[level] if use_gap_rule and level < len(self._gap_rules) else _STALL_RULE
        arguments = (
            self._quantizer_arrays, self._list_arrays, max_list_size, self._halves, is_eligible, extra_rows, heap_size,
            *rule, self._min_scan_count,
        )  # fmt: skip
        queries = queries if queries.dtype == np.float32 and queries.flags.carray else queries.astype(np.float32, "C")
        if len(queries) <= QUERIES_PER_JOB:
            return search_top_k(*arguments, queries, rows, scores)
        successes = []

        def run_job(job: int) -> None:
            part = slice(job * QUERIES_PER_JOB, (job + 1) * QUERIES_PER_JOB)
            successes.append(search_top_k(*arguments, queries[part], rows[part], scores[part]))

        run_in_threads(run_job, -(-len(queries) // QUERIES_PER_JOB), get_default_thread_count())
        return all(successes)

    def search_range(self, unit_query: Floats, min_cosine: float) -> tuple[Rows, Floats]:
        """Return the ascending rows whose cosines are at least `min_cosine`, and those cosines."""
        is_candidate = np.zeros(len(self._halves), np.bool_)
        is_candidate[self._unlisted_rows] = True
        mark_candidates(
            self._quantizer_arrays, self._list_arrays, self._max_list_size, unit_query, min_cosine, is_candidate
        )
        rows = np.flatnonzero(is_candidate)
        cosines = score_selected_rows(self._halves, rows, unit_query)
        return rows[cosines >= min_cosine], cosines[cosines >= min_cosine]
