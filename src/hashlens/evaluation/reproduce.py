"""Entry points that run a paper's study and write its report."""

import os
from collections.abc import Sequence
from pathlib import Path

from hashlens.evaluation import bbshr_report, bbshr_study, bsh_report, bsh_study
from hashlens.evaluation.datasets import Dataset, load_dataset
from hashlens.evaluation.job_cache import run_jobs
from hashlens.evaluation.methods_under_test import wrap_custom_hashers
from hashlens.evaluation.results import Results
from hashlens.hashers import Hasher
from hashlens.progress import Progress, ignore_progress

CACHE_DIRECTORY_NAME = "journal"
MAX_CODE_LENGTH = 512
MIN_TRAINING_ROWS = 20


def reproduce_bbshr(
    out: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    datasets: Sequence[str] = bbshr_study.DATASETS,
    lengths: Sequence[int] = bbshr_study.CODE_LENGTHS,
    runs: int = 10,
    methods: Sequence[str | Hasher] = (),
    sweeps: bool = True,
    progress: Progress = ignore_progress,
) -> Results:
    """Run the BBSHR study, write its report to the directory `out`, and return its results. Cached jobs are skipped.

    `methods` are custom hashers, or "package:Class". `data` is a directory of NAME.npz files; None uses OpenML.
    """
    lengths, custom = _validate_arguments(lengths, runs), list(wrap_custom_hashers(methods))
    for dataset in (loaded := _load_datasets(datasets, data)):
        if not dataset.exclusive:
            raise ValueError(f"{dataset.name} has tags, and this study needs a class for each row. Use the BSH study.")
        if (column_count := dataset.X.shape[1]) < max(lengths):
            raise ValueError(f"{dataset.name} has {column_count} columns, and CH needs one per bit. Give fewer --bits.")
    jobs = bbshr_study.iterate_jobs(loaded, lengths, runs, custom, sweeps=sweeps)
    results = Results(run_jobs(list(jobs), Path(out, CACHE_DIRECTORY_NAME), progress))
    bbshr_report.write_report(results, Path(out))
    return results


def reproduce_bsh(
    out: str | os.PathLike[str],
    data: str | os.PathLike[str] | None = None,
    *,
    datasets: Sequence[str] = bsh_study.DATASETS,
    lengths: Sequence[int] = bsh_study.CODE_LENGTHS,
    runs: int = 10,
    methods: Sequence[str | Hasher] = (),
    training: int | None = None,
    progress: Progress = ignore_progress,
) -> Results:
    """Run the BSH study, like `reproduce_bbshr`. `training` rows are labelled: by default 3,000, or 1,000 if tagged."""
    lengths, custom = _validate_arguments(lengths, runs), list(wrap_custom_hashers(methods, bsh_study.STORAGE_FACTOR))
    if training is not None and training < MIN_TRAINING_ROWS:
        raise ValueError(f"training must be at least {MIN_TRAINING_ROWS}, got {training}.")
    jobs = bsh_study.iterate_jobs(_load_datasets(datasets, data), lengths, runs, custom, training)
    results = Results(run_jobs(list(jobs), Path(out, CACHE_DIRECTORY_NAME), progress))
    bsh_report.write_report(results, Path(out))
    return results


def _validate_arguments(lengths: Sequence[int], runs: int) -> tuple[int, ...]:
    """Return the distinct `lengths` in ascending order."""
    if runs < 1:
        raise ValueError(f"runs must be at least 1, got {runs}.")
    if not lengths or not all(1 <= bits <= MAX_CODE_LENGTH for bits in lengths):
        raise ValueError(f"Code lengths must be from 1 to {MAX_CODE_LENGTH} bits, got {list(lengths)}.")
    return tuple(sorted(set(lengths)))


def _load_datasets(names: Sequence[str], directory: str | os.PathLike[str] | None) -> list[Dataset]:
    if not names:
        raise ValueError("datasets must name at least one data set.")
    loaded = (load_dataset(name, None if directory is None else Path(directory).expanduser()) for name in names)
    return list({data.name: data for data in loaded}.values())
