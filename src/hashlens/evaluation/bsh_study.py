"""The protocol of the BSH slides: a query is an image with keywords, and baselines compare as many bits per query."""

from collections.abc import Iterator, Sequence
from functools import partial

from hashlens.evaluation.bbshr_study import SECONDARY_RUN_COUNT, select_secondary_length
from hashlens.evaluation.datasets import Dataset
from hashlens.evaluation.job_cache import Job, MethodUnderTest
from hashlens.evaluation.methods_under_test import ClassifierMethod, FixedLengthMethod, HashingMethod, SharingAblation
from hashlens.evaluation.splits import split_by_class, split_by_tags
from hashlens.hashers import BSH, ITQ, LSH, SH, SPLH, LensHash

DATASETS = ("cifar10-gist", "corel5k-dinov2")
CODE_LENGTHS = (16, 24, 32, 48)
STORAGE_FACTOR = 6  # stored bits per bit that a query compares
CLASS_LABELLED_COUNT, TAG_LABELLED_COUNT = 3000, 1000

PROPOSED = HashingMethod("BSH", BSH(), STORAGE_FACTOR)
PAPER_METHODS = [
    SharingAblation("BSH", BSH(), STORAGE_FACTOR, is_truncatable=True),
    # With the slides' all-sharing bits, a query selects nothing. With more stored bits, our tie-breaking selects.
    HashingMethod("BSH, all sharing", BSH(sharing="all"), is_truncatable=True),
    HashingMethod("BSH, all sharing, chosen", BSH(sharing="all"), STORAGE_FACTOR, is_truncatable=True),
    HashingMethod("SPLH", SPLH(), is_truncatable=True),
    HashingMethod("SH", SH()),
    HashingMethod("LSH", LSH()),
]
BASELINES: list[MethodUnderTest] = [
    HashingMethod("ITQ", ITQ(), STORAGE_FACTOR),
    ClassifierMethod(),
    FixedLengthMethod("LensHash", LensHash(), STORAGE_FACTOR),
]


def iterate_jobs(
    datasets: Sequence[Dataset],
    lengths: tuple[int, ...],
    runs: int,
    custom: Sequence[MethodUnderTest],
    labelled_count: int | None,
) -> Iterator[Job]:
    """Yield the jobs: one-keyword and unseen-class queries on a set with classes, two-keyword ones on a tagged set."""
    class_split = partial(split_by_class, labelled_count=labelled_count or CLASS_LABELLED_COUNT, keywords=True)
    unseen_split = partial(split_by_class, labelled_count=labelled_count or CLASS_LABELLED_COUNT, unseen=True)
    tag_split = partial(split_by_tags, labelled_count=labelled_count or TAG_LABELLED_COUNT)
    for run in range(runs):
        for data in datasets:
            for method in *PAPER_METHODS, *BASELINES, *custom:
                yield Job("table", data, class_split if data.exclusive else tag_split, run, method, lengths)
            for method in [PROPOSED, *BASELINES, *custom] if data.exclusive and run < SECONDARY_RUN_COUNT else []:
                yield Job("unseen", data, unseen_split, run, method, (select_secondary_length(lengths),))
