"""LensHash through `Collection`."""

import numpy as np

from hashlens import Collection
from hashlens.metrics import mean_average_precision
from tests.hashers.lens.synthetic import make_clusters


def to_ids(rows):
    return [str(row) for row in rows]


def create_collection(directory, X):
    collection = Collection.create(directory)
    collection.add(to_ids(range(len(X))), X)
    return collection


def test_annotating_search_results_retrieves_the_remaining_positives(tmp_path):
    X, classes = make_clusters(1500, class_count=10)
    is_positive, collection = classes == 0, create_collection(tmp_path, X)
    collection.label(to_ids([is_positive.argmax()]), "dog")
    for _ in range(5):
        collection.train()
        page = np.array([int(hit.path) for hit in collection.search(keywords=["dog"], unjudged=True)])
        collection.answer("dog", to_ids(page[is_positive[page]]), to_ids(page[~is_positive[page]]))
    collection.train()
    found = [int(hit.path) for hit in collection.search_all(keywords=["dog"])]
    assert is_positive.sum() > 130  # so at least 29 positives were never annotated
    assert min(is_positive[found].mean(), is_positive[found].sum() / is_positive.sum()) > 0.9


def test_labels_rerank_a_search_by_example_but_keep_its_duplicate_first(tmp_path):
    X, classes = make_clusters(400, nuisance=6)
    collection = create_collection(tmp_path, X)
    for label in range(6):
        collection.label(to_ids(np.flatnonzero(classes[:150] == label)), str(label), exclusive=True)
    collection.train()
    found = np.array([[int(hit.path) for hit in collection.search([row], k=400)] for row in X[-20:] + 0.05])
    assert found[:, 0].tolist() == list(range(380, 400))
    assert mean_average_precision(np.indices(found.shape)[1], classes[found] == classes[-20:, None]) > 0.85


def test_doubts_report_a_wrong_positive_but_not_an_unlearnable_label(tmp_path):
    X, classes = make_clusters(400, separation=1.5)
    collection, wrong_row = create_collection(tmp_path, X), np.flatnonzero(classes == 1)[0]
    positives = [wrong_row, *np.flatnonzero(classes[:200] == 0)]
    collection.answer("dog", to_ids(positives), to_ids(np.setdiff1d(range(200), positives)))
    collection.answer("tuesday", to_ids(range(8)), to_ids(range(8, 200)))
    collection.train()
    assert [(doubt.item.path, doubt.label) for doubt in collection.doubts()] == [(str(wrong_row), "dog")]
