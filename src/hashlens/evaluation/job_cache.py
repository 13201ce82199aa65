"""A study as a list of jobs. Each job's results are cached on disk, so that an interrupted study resumes."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Protocol

from sklearn import config_context

from hashlens.evaluation.datasets import Dataset
from hashlens.evaluation.ranking_metrics import ResultRow
from hashlens.evaluation.splits import Split
from hashlens.files import write_atomically
from hashlens.progress import Progress


class MethodUnderTest(Protocol):
    """Its `repr` is part of the cache key, and must contain everything that its results depend on."""

    def evaluate_split(self, split: Split, lengths: Sequence[int]) -> Iterator[ResultRow]: ...


@dataclass(frozen=True)
class Job:
    """One method on one split."""

    part: str  # the section of the report
    data: Dataset
    make_split: partial[Split]  # called with `data` and `run`
    run: int
    method: MethodUnderTest
    lengths: tuple[int, ...]


def run_jobs(jobs: Sequence[Job], cache_directory: Path, progress: Progress) -> list[ResultRow]:
    """Return the rows of all `jobs`, running and caching those that are not in `cache_directory`."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    paths = [cache_directory / f"{_compute_cache_key(job)}.json" for job in jobs]
    pending = [(job, path) for job, path in zip(jobs, paths, strict=True) if not _read_cached_rows(path)]
    get_split = lru_cache(maxsize=1)(lambda make_split, data, run: make_split(data, run))  # consecutive jobs share one
    for index, (job, path) in enumerate(pending):
        progress("Measuring", len(jobs) - len(pending) + index, len(jobs))
        rows = list(job.method.evaluate_split(get_split(job.make_split, job.data, job.run), job.lengths))
        with write_atomically(path) as file:
            file.write(json.dumps(rows).encode())
    return [
        {"part": job.part, "data": job.data.name, "run": job.run} | row
        for job, path in zip(jobs, paths, strict=True)
        for row in _read_cached_rows(path)
    ]


def compute_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def _compute_cache_key(job: Job) -> str:
    """Return a key that changes with the data, the parameters and the version of hashlens."""
    split = job.make_split.func.__name__, job.make_split.keywords
    with config_context(print_changed_only=False):
        return compute_digest(repr((version("hashlens"), job.data.digest, split, job.run, job.method, job.lengths)))


def _read_cached_rows(path: Path) -> list[ResultRow]:
    """Return the rows in `path`, or none if it is missing or corrupt."""
    try:
        return list(json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError:
        return []
