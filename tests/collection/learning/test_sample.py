import numpy as np
import pytest

from hashlens import Collection
from hashlens.collection.learning.sample import get_sample


def test_sample_omits_removed_rows_and_centers_the_scores(tmp_path):
    random = np.random.default_rng(0)
    collection = Collection.create(tmp_path)
    collection.add(np.arange(2000).astype(str), random.standard_normal((2000, 8)) + 2)
    collection.remove(np.arange(200).astype(str))
    snapshot = collection._get_snapshot()
    sample, weights = get_sample(snapshot, snapshot.table), np.ones(8, np.float32)
    assert sample.rows.min() >= 200
    scores = sample.features.score_instances(weights) + sample.compute_offsets(weights)
    assert scores.mean() == pytest.approx(0, abs=1e-4)
