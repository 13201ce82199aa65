"""What a trained hasher adds to a label that no linear model can separate."""

import numpy as np
import pytest

from hashlens import Collection
from hashlens.collection.retrieval import candidates
from tests.albums import get_paths


@pytest.fixture
def opposed(tmp_path):
    """Return eight clusters, at both ends of four axes, and the rows of the label "a": both ends of the first."""
    random, rows = np.random.default_rng(0), np.arange(1600)
    vectors = random.standard_normal((1600, 16)) + 8 * np.vstack([np.eye(4, 16), -np.eye(4, 16)])[rows % 8]
    with Collection.create(tmp_path) as collection:
        collection.add(rows.astype(str), vectors)
        is_positive = rows % 4 == 0
        collection.answer("a", rows[:200][is_positive[:200]].tolist(), rows[:200][~is_positive[:200]].tolist())
        collection.train()
        yield collection, is_positive


def test_hasher_logit_and_codes_find_both_clusters(opposed, monkeypatch):
    collection, is_positive = opposed
    rows = np.array(get_paths(collection.search_all(keywords=["a"])), int)
    assert is_positive[rows].sum() > 0.95 * max(len(rows), is_positive.sum())
    monkeypatch.setattr(candidates, "MAX_EXHAUSTIVE_ROWS", 0)
    monkeypatch.setattr(candidates, "MIN_DEPTH", 16)
    assert len(collection.search_all(keywords=["a"])) >= 0.98 * len(rows)


def test_hasher_moves_rows_with_the_label_of_the_example_nearer(opposed):
    collection, is_positive = opposed
    adjusted, plain = (
        np.array(get_paths(collection.search(["400"], k=1600, ignore_labels=ignore_labels)), int)
        for ignore_labels in (False, True)
    )
    assert np.flatnonzero(is_positive[adjusted]).mean() < 0.9 * np.flatnonzero(is_positive[plain]).mean()


def test_hasher_source_ranks_the_positives_first(opposed):
    collection, is_positive = opposed
    generation = (snapshot := collection._get_snapshot()).load_generation()
    source = candidates.make_hasher_source(generation, generation.hasher.query(None, [["a"]]))
    assert is_positive[source(candidates.SearchScope(snapshot, snapshot.table), 300)].mean() > 0.95
