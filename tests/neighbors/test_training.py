"""The k-means of the inverted file."""

import numpy as np

from hashlens.neighbors.training import get_unit_centroids, train_quantizer
from hashlens.progress import ignore_progress
from tests.neighbors.brute_force import compute_cosines, generate_embeddings


def test_centroids_are_the_means_of_their_rows():
    embeddings = generate_embeddings(4000)
    quantizer = train_quantizer(embeddings, np.random.default_rng(0), ignore_progress)
    cosines = compute_cosines(get_unit_centroids(quantizer), embeddings)
    assignments = cosines.argmax(axis=0)
    mean_cosines = np.bincount(assignments, cosines.max(axis=0)) / np.bincount(assignments)
    np.testing.assert_allclose(quantizer.lengths, mean_cosines, atol=0.06)
    assert mean_cosines.mean() > compute_cosines(embeddings[:31], embeddings[31:]).max(axis=0).mean() + 0.08
