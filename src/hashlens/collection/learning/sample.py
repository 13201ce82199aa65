"""A fixed random sample of a collection, which gives scores their origin and scale."""

import hashlib
import math
from functools import cached_property

import numpy as np

from hashlens.collection.learning.features import Features, Floats, count_instances
from hashlens.collection.learning.row_sets import is_member
from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.storage.embeddings import EmbeddingTable, Rows, Vectors

SAMPLE_SIZE = 1024
GROWTH_STEP = 1.1  # the sample is drawn again when the table grows by this factor, so cached models outlive additions


class CollectionSample:
    def __init__(self, table: EmbeddingTable, rows: Rows) -> None:
        self.rows = rows  # in random order
        self.features = Features(table, rows)
        self.digest = hashlib.sha1(rows.tobytes()).hexdigest()

    @cached_property
    def centers(self) -> Vectors:
        """The mean global embedding and the mean region, of shape (2, dim)."""
        return np.array([self.features.unit_vectors.mean(axis=0), self.features.region_means.mean(axis=0)])

    @cached_property
    def variances(self) -> tuple[float, float]:
        """The mean cosine distance between two global embeddings, and between two regions."""
        global_variance, region_variance = np.maximum(1 - np.square(self.centers).sum(axis=1), 1e-4).tolist()
        return global_variance, region_variance

    @cached_property
    def instance_kinds(self) -> Rows:
        """For each instance of an item, its index in `centers`."""
        return np.minimum(np.arange(count_instances(self.features.table)), 1)

    def compute_offsets(self, weights: Floats) -> Floats:
        """Return what to add to each instance's score so that the collection's mean score is 0."""
        return -(self.centers @ weights)[self.instance_kinds]


def get_sample(snapshot: Snapshot, table: EmbeddingTable) -> CollectionSample:
    """Return the sample of the used rows. Its cost does not grow with the table."""
    random = np.random.default_rng(0)
    if table.row_count <= SAMPLE_SIZE or 4 * len(snapshot.unused_rows) > table.row_count:
        rows = random.permutation(snapshot.sample_rows(SAMPLE_SIZE, snapshot.unused_rows))
    else:
        population = int(SAMPLE_SIZE * GROWTH_STEP ** int(math.log(table.row_count / SAMPLE_SIZE, GROWTH_STEP)))
        rows = random.choice(population, SAMPLE_SIZE, replace=False)
        rows = rows[~is_member(rows, snapshot.unused_rows)]
    sample: CollectionSample | None = snapshot.table_cache.get(CollectionSample)
    if sample is None or not np.array_equal(sample.rows, rows):
        sample = snapshot.table_cache[CollectionSample] = CollectionSample(table, rows)
    return sample
