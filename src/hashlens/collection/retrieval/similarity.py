"""The distance from rows to a group of examples of one thing."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hashlens import hashers
from hashlens.codes import Query, unpack_bits
from hashlens.collection.learning.features import Features, Floats, pool_scores
from hashlens.collection.learning.label_model import LinearModel
from hashlens.collection.learning.row_sets import is_member, merge_rows
from hashlens.collection.learning.sample import CollectionSample
from hashlens.collection.learning.snapshot import Snapshot
from hashlens.collection.retrieval.examples import RegionEmbedding
from hashlens.collection.retrieval.vector_search import get_embedding_index
from hashlens.collection.storage.embeddings import Embedding, EmbeddingTable, Rows, Vectors
from hashlens.linalg import normalize_rows

if TYPE_CHECKING:
    from hashlens.collection.learning.generation import Generation

MIN_GROUP_COSINE = 0.3  # between examples of one group, after subtracting the collection's mean
MAX_GROUPS = 16
REGION_SHARPNESS = 30.0  # scales a box's similarity before pooling, which then nearly takes the best region
COPY_FACTOR = 0.01
KINSHIP_WEIGHT = 0.4
CODE_DISTANCE_WEIGHT = 2.0


@dataclass(eq=False)
class ExampleGroup:
    """Either whole images and vectors, or boxes."""

    examples: list[Embedding]
    snapshot: Snapshot
    sample: CollectionSample

    @property
    def table(self) -> EmbeddingTable:
        """The current table. That of `sample` may lack the rows that were added since it was drawn."""
        assert self.snapshot.table
        return self.snapshot.table

    @property
    def is_region(self) -> bool:
        return isinstance(self.examples[0], RegionEmbedding)

    @property
    def mean_distance(self) -> float:
        """The typical distance of an unrelated row."""
        return self.sample.variances[self.is_region]

    @cached_property
    def weights(self) -> Floats:
        """The vector whose product with an instance is its similarity to the examples."""
        vectors = np.array([example.vector for example in self.examples])
        if self.is_region:
            return normalize_rows(vectors.mean(axis=0) - self.sample.centers[1])
        return np.asarray(_normalize_any_scale(vectors).mean(axis=0))

    @cached_property
    def region_model(self) -> LinearModel:
        weights = self.weights * np.float32(REGION_SHARPNESS)
        return LinearModel(weights, self.sample.compute_offsets(weights))

    @cached_property
    def copy_rows(self) -> Rows:
        return merge_rows(*map(self.table.find_copies, self.examples[:MAX_GROUPS]))

    @cached_property
    def hasher_inputs(self) -> Vectors:
        """The examples at the scale that a hasher was trained on. A bare vector takes its nearest row's length."""
        vectors = np.array([example.vector for example in self.examples])
        is_bare = np.array([example.row is None and example.fingerprint is None for example in self.examples])
        if (is_bare := is_bare & vectors.any(axis=1)).any():
            unit_vectors = _normalize_any_scale(vectors[is_bare])
            nearest = self.table.take(get_embedding_index(self.snapshot).search(unit_vectors, 1)[0][:, 0])
            vectors[is_bare] = unit_vectors * np.linalg.norm(nearest, axis=1, keepdims=True)
        return vectors

    def compute_distances(self, features: Features) -> Floats:
        """Return cosine distances. A copy of an example is nearest, even if its embedding differs."""
        if self.is_region:
            similarities = pool_scores(self.region_model.score_instances(features))[0] / REGION_SHARPNESS
            return np.asarray(self.mean_distance - self.mean_distance**0.5 * similarities)
        distances: Floats = 1 - features.unit_vectors @ self.weights
        distances[is_member(features.rows, self.copy_rows)] *= COPY_FACTOR
        return distances


class LabelAffinity:
    """What a hasher trained on annotations adds to the distance from a group of examples."""

    def __init__(self, generation: Generation, group: ExampleGroup, keywords: list[str], exclude: list[str]) -> None:
        self.generation, self._group, self._keywords, self._exclude = generation, group, keywords, exclude

    @cached_property
    def query(self) -> Query:
        """One query for each example."""
        count = len(self._group.examples)
        return self.generation.hasher.query(
            self._group.hasher_inputs, [self._keywords] * count, [self._exclude] * count
        )

    def adjust_distances(self, features: Features, distances: Floats) -> Floats:
        """Scale each row's distance by a factor that decreases as its predicted labels agree with the examples'."""
        if isinstance(hasher := self.generation.predictor, hashers.SupportsKinship):
            kinship = hasher.kinship(self.generation.predict_probabilities(features), self._example_probabilities)
            factors = np.exp(-KINSHIP_WEIGHT * kinship)
        else:
            factors = 1 + CODE_DISTANCE_WEIGHT * self.compute_code_distances(features.rows)
        adjusted = distances * np.where(is_member(features.rows, self._group.copy_rows), 1, factors)
        return np.asarray(adjusted / (1 + adjusted / 2))  # back into the range of a cosine distance

    def compute_code_distances(self, rows: Rows) -> Floats:
        """Return 0 for the query's own code, up to 1 for a code that agrees with it no more than by chance."""
        bit_count = self.generation.hasher.code_bits_
        signs = 2 * unpack_bits(self.query.codes, bit_count).astype(np.float32) - 1
        gains = (signs if self.query.weights is None else signs * self.query.weights).sum(axis=0)
        differs = unpack_bits(self.generation.index.codes(rows), bit_count) != (gains > 0)
        return np.asarray(np.minimum(1, 2 * (differs @ np.abs(gains)) / max(np.abs(gains).sum(), 1e-20)))

    @cached_property
    def _example_probabilities(self) -> Floats:
        assert self.generation.predictor
        return self.generation.predictor.predict_proba(self._group.hasher_inputs)


def group_examples(examples: list[Embedding], snapshot: Snapshot, sample: CollectionSample) -> list[ExampleGroup]:
    """Cluster the examples by farthest-point traversal, so that dissimilar examples are never averaged."""
    groups = []
    for is_region in (False, True):
        members = [example for example in examples if isinstance(example, RegionEmbedding) == is_region]
        assignments = np.zeros(len(members), np.intp)
        if len(members) > 1:
            vectors = np.array([member.vector for member in members])
            centered = normalize_rows(_normalize_any_scale(vectors) - sample.centers[int(is_region)])
            seeds = [0]
            while len(seeds) < min(MAX_GROUPS, len(members)):
                cosines = (centered @ centered[seeds].T).max(axis=1)
                if cosines.min() >= MIN_GROUP_COSINE:
                    break
                seeds.append(int(cosines.argmin()))
            assignments = (centered @ centered[seeds].T).argmax(axis=1)
        for seed in dict.fromkeys(assignments.tolist()):
            groups.append(ExampleGroup([members[i] for i in np.flatnonzero(assignments == seed)], snapshot, sample))
    return groups


def _normalize_any_scale(vectors: Vectors) -> Vectors:
    """Dividing by the peak first keeps the squares of a very small or very large vector within float32."""
    return normalize_rows(vectors / np.abs(vectors).max(axis=1, keepdims=True).clip(min=np.finfo(np.float32).tiny))
