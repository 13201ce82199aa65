from itertools import permutations

import numpy as np
import pytest
from sklearn import metrics as reference

from hashlens import metrics


def make_ranking(seed, n, value_count=None):
    rng = np.random.default_rng(seed)
    distances = rng.random(n) if value_count is None else rng.integers(value_count, size=n)
    relevant = rng.random(n) < 0.4
    relevant[rng.integers(n)] = True
    return distances, relevant


def enumerate_tie_orders(distances, relevant):
    """`relevant` in ranked order, once for each way to break the ties."""
    orders = [order for order in permutations(range(len(distances))) if (np.diff(distances[list(order)]) >= 0).all()]
    return relevant[np.array(orders)]


@pytest.mark.parametrize("seed", range(10))
def test_metrics_match_scikit_learn_without_ties(seed):
    distances, relevant = make_ranking(seed, 200)
    precision, recall, _ = reference.precision_recall_curve(relevant, -distances)
    assert metrics.mean_average_precision([distances], [relevant]) == pytest.approx(
        reference.average_precision_score(relevant, -distances)
    )
    assert metrics.precision_recall_area([distances], [relevant]) == pytest.approx(reference.auc(recall, precision))
    levels = np.unique(recall)[1:]
    expected = [precision[recall == level].max() for level in levels]
    assert metrics.precision_recall_curve([distances], [relevant], levels) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(25))
def test_metrics_are_means_over_all_orders_of_ties(seed):
    distances, relevant = make_ranking(seed, 6, value_count=1 + seed % 4)
    orders = enumerate_tie_orders(distances, relevant)
    precision = orders.cumsum(axis=1) / np.arange(1, 7)
    left_precision = np.column_stack([np.ones(len(orders)), precision[:, :-1]])
    inputs = [distances], [relevant]
    assert metrics.mean_average_precision(*inputs) == pytest.approx(precision[orders].mean())
    assert metrics.precision_recall_area(*inputs) == pytest.approx(((precision + left_precision) / 2)[orders].mean())
    for k in range(1, 9):
        assert metrics.precision_at_k(*inputs, k) == pytest.approx(orders[:, :k].mean())
    can_be_hit = orders.any(axis=0)
    recall = np.minimum(orders.cumsum(axis=1).mean(axis=0) / relevant.sum(), 1)
    assert metrics.precision_recall_curve(*inputs, recall[can_be_hit]) == pytest.approx(
        precision.mean(axis=0)[can_be_hit]
    )


def test_radius_is_inclusive_and_empty_result_scores_zero():
    assert metrics.precision_within_radius([[0, 2, 2, 3], [3, 3, 4, 5]], [[1, 1, 0, 1]] * 2, 2) == pytest.approx(1 / 3)


def test_query_without_relevant_items_is_excluded():
    inputs = [[0, 1], [0, 1]], [[0, 1], [0, 0]]
    assert np.isnan(metrics.average_precision(*inputs)[1])
    assert metrics.mean_average_precision(*inputs) == 0.5
    assert metrics.precision_recall_area(*inputs) == 0.25
    assert metrics.precision_recall_curve(*inputs, [1]) == [0.5]


@pytest.mark.parametrize(
    ("distances", "relevant", "message"),
    [
        ([[0, 1]], [[0, 0]], "No query has a relevant item"),
        ([[0, 1]], [[1]], r"\(1, 2\) and \(1, 1\)"),
        ([[0, 1], [np.nan, 1]], [[1, 0], [1, 0]], "Row 1"),
    ],
)
def test_invalid_input_raises_specific_error(distances, relevant, message):
    with pytest.raises(ValueError, match=message):
        metrics.mean_average_precision(distances, relevant)
