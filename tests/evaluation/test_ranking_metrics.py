"""The studies' binned metrics against the exact ones of `hashlens.metrics`, and the statistics over runs."""

import numpy as np
import pytest
from scipy import stats

from hashlens import Query, metrics
from hashlens.codes import unpack_bits
from hashlens.evaluation.datasets import load_dataset
from hashlens.evaluation.methods_under_test import ClassifierMethod, HashingMethod, TableSweep
from hashlens.evaluation.ranking_metrics import evaluate_codes, find_binned_tie_groups
from hashlens.evaluation.results import PairedDifference, Results
from hashlens.evaluation.splits import SAME_CLASS, split_by_class
from hashlens.hashers import BBSHR, BSH
from tests.evaluation.synthetic_datasets import write_datasets


@pytest.fixture
def split(tmp_path):
    return split_by_class(load_dataset("digits", write_datasets(tmp_path)), 0, 60, keywords=True)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
@pytest.mark.parametrize("value_count", [1, 5, 250])
def test_integer_distances_are_binned_exactly(dtype, value_count):
    rng = np.random.default_rng(0)
    distances, relevant = (7 + rng.integers(value_count, size=999)).astype(dtype), rng.random(999) < 0.1
    assert find_binned_tie_groups(distances, relevant).tolist() == metrics.find_tie_groups(distances, relevant).tolist()


@pytest.mark.parametrize(("weighted", "tolerance"), [(False, 1e-9), (True, 1e-3)])
def test_binned_metrics_match_brute_force(split, weighted, tolerance):
    hasher = BBSHR(14, random_state=0).fit(split.X, split.labels)
    codes, query = hasher.transform(split.X), hasher.query(split.queries)
    is_different = unpack_bits(query.codes, 70)[:, None] != unpack_bits(codes, 70)
    inputs = (is_different * (query.weights[:, None] if weighted else 1)).sum(axis=2), split.relevant[SAME_CLASS]
    (row,) = evaluate_codes(query if weighted else Query(query.codes), codes, 70, split)
    assert row["map"] == pytest.approx(metrics.mean_average_precision(*inputs), abs=tolerance)
    assert row["area"] == pytest.approx(metrics.precision_recall_area(*inputs), abs=tolerance)
    assert row["good"] / 100 == pytest.approx(metrics.precision_at_k(*inputs, 100), abs=tolerance)
    assert row["precisions"] == pytest.approx(metrics.precision_recall_curve(*inputs), abs=5 * tolerance)


@pytest.mark.parametrize(("hasher", "storage_factor"), [(BBSHR(n_tables=2), 1), (BSH(), 2)])
def test_truncating_one_fit_matches_a_fit_per_length(split, hasher, storage_factor):
    truncated, refitted = (
        HashingMethod("method", hasher, storage_factor, is_truncatable=is_truncatable).evaluate_split(split, (3, 9))
        for is_truncatable in (True, False)
    )
    assert {row["bits"]: row["map"] for row in truncated} == pytest.approx(
        {row["bits"]: row["map"] for row in refitted}
    )


def test_table_sweep_matches_a_fit_with_fewer_tables(split):
    two, _ = TableSweep("method", BBSHR(), (2, 3)).evaluate_split(split, (5,))
    (fitted,) = HashingMethod("method", BBSHR(n_tables=2)).evaluate_split(split, (5,))
    assert two["map"] == pytest.approx(fitted["map"])


def test_differences_are_paired_by_run():
    values = {"a": [0.31, 0.52, 0.73, 0.92], "b": [0.3, 0.5, 0.7, 0.9]}
    rows = [{"method": name, "run": run, "map": x} for name, xs in values.items() for run, x in enumerate(xs)]
    difference, test = Results(rows).difference("a", "b", "map"), stats.ttest_rel(*values.values())
    assert difference.interval() == pytest.approx(tuple(test.confidence_interval()))
    assert 0.001 < test.pvalue / 2 < 0.01
    assert (difference.get_significance_mark(), difference.get_verdict()) == ("#", "holds")


@pytest.mark.parametrize(
    ("values", "verdict"), [([-1, -1.1, -0.9], "reversed"), ([1, -1, 0.5], "not shown"), ([1], "needs more runs")]
)
def test_only_a_significant_gain_gets_a_mark(values, verdict):
    difference = PairedDifference(np.array(values, float))
    assert (difference.get_significance_mark(), difference.get_verdict()) == ("", verdict)


def test_classifier_baseline_ranks_the_keyword_class_first(split):
    (row,) = ClassifierMethod().evaluate_split(split, (8,))
    assert row["map"] > 0.8
