"""The merge policy: small additions stay in small segments, and a row is copied O(log n) times."""

from collections.abc import Iterator, Sequence

from hashlens.codes.segment import Segment, gather_live_rows

MAX_ROWS = 10 << 20  # per segment; bounds the memory of a merge
MIN_CLUSTERED_ROWS = 4096
MERGE_RATIO = 4  # a segment is merged with its predecessor once that is at most this many times as large
MAX_UNCLUSTERED_SEGMENTS = 32  # between searches


def iterate_merges(segments: list[Segment], cluster: bool) -> Iterator[list[Segment]]:
    """Yield the segment list after each merge. The caller drops older lists, so only one merge is held twice."""
    segments = [segment for segment in segments if len(segment)]
    yield segments
    for start, count in enumerate(_plan_merges(segments, cluster)):
        run = segments[start : start + count]
        should_cluster = cluster and sum(map(len, run)) >= MIN_CLUSTERED_ROWS
        if count > 1 or run[0].needs_compaction or (should_cluster and not run[0].is_clustered):
            segments = [
                *segments[:start],
                Segment.build(*gather_live_rows(run), should_cluster),
                *segments[start + count :],
            ]
            yield segments


def _plan_merges(segments: Sequence[Segment], cluster: bool) -> list[int]:
    """Return the number of consecutive segments that form each merged segment."""
    runs: list[tuple[int, int, bool]] = []  # segments, rows, whether none is clustered
    for segment in segments:
        count, rows, is_unclustered = 1, len(segment), not segment.is_clustered
        while runs and runs[-1][1] + rows <= MAX_ROWS:
            previous = runs[-1]
            if previous[1] > MERGE_RATIO * rows and not (cluster and is_unclustered and previous[2]):
                break
            count, rows, is_unclustered = previous[0] + count, previous[1] + rows, previous[2] and is_unclustered
            runs.pop()
        runs.append((count, rows, is_unclustered))
    return [count for count, _, _ in runs]
