"""The protocol of the BBSHR paper: 1,000 queries, 1,000 labelled rows, and the remaining rows unlabelled."""

from collections.abc import Iterator, Sequence
from functools import partial

from hashlens.evaluation.datasets import Dataset
from hashlens.evaluation.job_cache import Job, MethodUnderTest
from hashlens.evaluation.methods_under_test import ClassifierMethod, FixedLengthMethod, HashingMethod, TableSweep
from hashlens.evaluation.splits import split_by_class
from hashlens.hashers import BBSHR, BIQH, BSPLH, CH, DCH, ITQ, LSH, SPLH, LensHash

DATASETS = ("mnist", "cifar10-gist", "usps")
CODE_LENGTHS = (16, 24, 32, 48, 64)
TABLE_COUNT = 5
SECONDARY_RUN_COUNT = 3  # the sweeps, the ablations and the unseen classes use only the first runs

STANDARD_SPLIT = partial(split_by_class, labelled_count=1000)
UNSEEN_SPLIT = partial(split_by_class, labelled_count=1000, unseen=True)

PROPOSED = HashingMethod("BBSHR", BBSHR(), is_truncatable=True, unweighted_name="BBSH")
SINGLE_TABLE_METHODS = [
    HashingMethod("BSPLH", BSPLH(), is_truncatable=True),
    HashingMethod("SPLH", SPLH(), is_truncatable=True),
    HashingMethod("LSH", LSH()),
]
MULTI_TABLE_METHODS = [
    HashingMethod("BIQH", BIQH(), is_fully_supervised=True),
    HashingMethod("DCH", DCH()),
    HashingMethod("CH", CH()),
]
VARIANTS = [
    HashingMethod("BBSHR, 10 voters", BBSHR(voters=10), is_truncatable=True),
    HashingMethod("BBSHR, linear", BBSHR(n_anchors=None), is_truncatable=True, unweighted_name="BBSH, linear"),
    HashingMethod("BSPLH, linear", BSPLH(n_anchors=None), is_truncatable=True),
    HashingMethod("DCH, anchored", DCH(n_anchors=300)),
    HashingMethod("SPLH, anchored", SPLH(n_anchors=300), is_truncatable=True),
]
BASELINES: list[MethodUnderTest] = [
    HashingMethod("ITQ", ITQ(), TABLE_COUNT),
    ClassifierMethod(),
    FixedLengthMethod("LensHash", LensHash(), TABLE_COUNT),
]
ABLATIONS = [
    HashingMethod("BBSHR, no deflation", BBSHR(deflation=0), unweighted_name="BBSH, no deflation"),
    HashingMethod("BBSHR, as printed", BBSHR(n_anchors=None, deflation=0), unweighted_name="BBSH, as printed"),
]
SWEEPS: dict[str, list[MethodUnderTest]] = {
    "p": [HashingMethod("BBSHR", BBSHR(bag_share=p), fields={"value": p}) for p in (0.1, 0.2, 0.4, 0.6, 0.8)],  # Fig. 7
    "m": [
        TableSweep(name, hasher, (1, 2, 3, 5, 7, 9))  # Fig. 8
        for name, hasher in (("BBSHR", BBSHR()), ("DCH", DCH()), ("DCH, anchored", DCH(n_anchors=300)))
    ],
}


def select_secondary_length(lengths: Sequence[int]) -> int:
    """Return the code length of the secondary experiments: the one nearest to the paper's 32."""
    return min(lengths, key=lambda bits: abs(bits - 32))


def iterate_jobs(
    datasets: Sequence[Dataset], lengths: tuple[int, ...], runs: int, custom: Sequence[MethodUnderTest], *, sweeps: bool
) -> Iterator[Job]:
    """Yield the jobs in order of run, so that an interrupted study can be reported with fewer runs."""
    secondary_lengths = (select_secondary_length(lengths),)
    for run in range(runs):
        has_sweeps = sweeps and run < SECONDARY_RUN_COUNT
        for data in datasets:
            for method in PROPOSED, *MULTI_TABLE_METHODS, *SINGLE_TABLE_METHODS, *VARIANTS, *BASELINES, *custom:
                yield Job("table", data, STANDARD_SPLIT, run, method, lengths)
            for method in ABLATIONS if has_sweeps else []:
                yield Job("readings", data, STANDARD_SPLIT, run, method, secondary_lengths)
            for method in [PROPOSED, *SINGLE_TABLE_METHODS, *BASELINES, *custom] if run < SECONDARY_RUN_COUNT else []:
                yield Job("unseen", data, UNSEEN_SPLIT, run, method, secondary_lengths)
        for part in SWEEPS if has_sweeps else []:
            yield from (Job(part, datasets[0], STANDARD_SPLIT, run, m, secondary_lengths) for m in SWEEPS[part])
