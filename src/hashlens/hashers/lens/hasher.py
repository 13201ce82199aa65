"""LensHash: codes that quantize an image's label probabilities and its features, and queries that weight the bits.

    vector -> PCA features -> anchor graph -> label probabilities -> label scores -> label bits
                          `-> the residual that the label bits do not predict ----> feature bits

A linear decoder reconstructs both the probabilities and the features from the bits, approximately. A score such as
weights · probabilities(x) + features(q) · features(x) is then linear in x's bits: a weighted Hamming distance.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hashlens.codes import Query, pack_bits, unpack_bits
from hashlens.hashers.arrays import Bits, Indices, Vectors, sample_rows
from hashlens.hashers.base import Hasher
from hashlens.hashers.decoder import fit_linear_decoder
from hashlens.hashers.keyword_scores import compute_keyword_scores
from hashlens.hashers.labels import UNKNOWN, Labels, find_label_columns
from hashlens.hashers.lens.active_learning import select_informative_rows
from hashlens.hashers.lens.anchor_graph import AnchorGraph, compute_diffusion_kernel, fit_anchor_graph
from hashlens.hashers.lens.kernel import KernelInputs, sample_balanced_rows
from hashlens.hashers.lens.multiclass import MulticlassClassifier, can_fit_multiclass, fit_multiclass
from hashlens.hashers.lens.multilabel import MultilabelClassifier, fit_multilabel
from hashlens.hashers.lens.pca_features import PCAProjection, fit_pca, split_into_chunks
from hashlens.hashers.lens.quantizer import Quantizer, fit_quantizer
from hashlens.hashers.lens.query_weights import append_no_label_column, compute_example_weights
from hashlens.hashers.lens.serialization import flatten_fields, unflatten_fields
from hashlens.hashers.protocols import KeywordLists
from hashlens.linalg import normalize_rows

DIMENSION_COUNT = 256
MAX_LABELLED_ROWS = 50_000
MAX_UNLABELLED_ROWS = 40_000
QUANTIZER_ROWS = 8000
QUANTIZER_LABELLED_ROWS = 2000  # added to those, so that rare labels are represented


class LensHash(Hasher):
    """Semi-supervised hashing for any mix of example vectors, keywords and excluded keywords.

    Hyperparameters are tuned on the labelled rows. Without labels, all bits are feature bits.

    Attributes:
        held_out_proba_: each labelled row's label probabilities, as predicted without that row's own labels.

    >>> X = np.random.default_rng(0).normal(size=(300, 8)) + np.repeat(9 * np.eye(3, 8), 100, axis=0)
    >>> y = [["cat"], ["cat"]] + [None] * 98 + [["dog"], ["dog"]] + [None] * 198
    >>> hasher = LensHash(n_bits=64, random_state=0).fit(X, y)
    >>> hasher.classes_[hasher.predict_proba(X[[50, 150]]).argmax(axis=1)].tolist()
    ['cat', 'dog']
    """

    uses_keywords = True
    classifier_unseen_label_probability_ = 1.0  # the value without a classifier

    def __init__(self, n_bits: int = 256, random_state: int | None = None) -> None:
        self.n_bits = n_bits
        self.random_state = random_state

    def query(
        self, X: ArrayLike | None = None, keywords: KeywordLists | None = None, exclude: KeywordLists | None = None
    ) -> Query:
        """Return queries as `Hasher.query` does. If X is (queries, examples, features), each averages its examples."""
        if X is None or np.ndim(X) != 3:
            return super().query(X, keywords, exclude)
        queries = [Hasher.query(self, examples, keywords, exclude) for examples in np.swapaxes(np.asarray(X), 0, 1)]
        if not queries:
            return super().query(None, keywords, exclude)
        signed_weights = [(2 * unpack_bits(query.codes, self.code_bits_) - 1) * query.weights for query in queries]
        return _to_query(np.mean(signed_weights, axis=0))

    def look_alikes(self, X: ArrayLike) -> Query:
        """Return queries by feature similarity alone, ignoring labels. They rank an image's duplicates first."""
        return _to_query(normalize_rows(self._project_rows(self._validate_vectors(X))) @ self.feature_decoder_)

    def predict_proba(self, X: ArrayLike) -> Vectors:
        """Return each row's probability of each of `classes_`. Exclusive classes sum to 1 - P(no class)."""
        X = self._validate_vectors(X)
        return np.concatenate(
            [self._classify_features(self._project_rows(X[chunk])) for chunk in split_into_chunks(len(X))]
        )

    def kinship(self, theirs: Vectors, ours: Vectors) -> Vectors:
        """Return the label term of each candidate's score, relative to that of the query's own examples.

        `theirs` and `ours` are `predict_proba` of the candidates and of the examples. This is the term that `query`
        adds to the feature cosine, without quantization. It is 0 for a duplicate of a single example.
        """
        weights = compute_example_weights(ours, self.classifier_unseen_label_probability_)
        baseline = (append_no_label_column(ours) * weights).sum(axis=1).mean()
        return np.asarray(append_no_label_column(theirs) @ weights.mean(axis=0) - baseline)

    def suggest(self, X: ArrayLike, n: int, label: object = None, labelled: ArrayLike | None = None) -> Indices:
        """Return the indices of the n rows of X to annotate next, for one `label` or for all, best first.

        `labelled` contains the vectors of the rows labelled so far, including any since the fit.
        """
        if not isinstance(n, int | np.integer) or n < 0:
            raise ValueError(f"n must be an integer of at least 0, got {n!r}.")
        pool = self._project_rows(self._validate_vectors(X))
        has_labelled = labelled is not None and np.size(labelled)
        labelled = self._project_rows(self._validate_vectors(labelled)) if has_labelled else pool[:0]
        probabilities = self._classify_features(pool)
        variances = probabilities * (1 - probabilities) + 1e-4
        if label is None:  # a row with no predicted label may have a label that has not been used yet
            uncertainty = variances.sum(axis=1) + append_no_label_column(probabilities)[:, -1]
        else:  # squared, so that the many confident negatives do not outweigh the few rows near the boundary
            uncertainty = variances[:, find_label_columns(self.classes_, [label])[0]] ** 2
        return select_informative_rows(pool, uncertainty, labelled, n, np.random.default_rng(len(labelled)))

    def _fit(self, X: Vectors, labels: Labels, rng: np.random.Generator) -> None:
        for stale_name in [name for name in self.__dict__ if name.startswith(("graph_", "classifier_"))]:
            delattr(self, stale_name)
        self.__dict__.update(flatten_fields("pca", fit_pca(X, max(DIMENSION_COUNT, self.n_bits), rng)))
        used = np.flatnonzero((labels.matrix != UNKNOWN).any(axis=1))
        used = used[sample_balanced_rows(labels.matrix[used], MAX_LABELLED_ROWS, rng)]
        unlabelled = sample_rows(np.delete(np.arange(len(X)), labels.rows[used]), MAX_UNLABELLED_ROWS, rng)
        rows = np.union1d(labels.rows[used], unlabelled)
        features = np.concatenate([self._project_rows(X[rows[chunk]]) for chunk in split_into_chunks(len(rows))])
        training = replace(labels.select_rows(used), rows=rows.searchsorted(labels.rows[used]))

        self.label_type_ = "none" if not len(used) else "multiclass" if can_fit_multiclass(training) else "multilabel"
        self.held_out_proba_ = np.zeros(labels.matrix.shape, np.float32)
        if len(used):
            self.held_out_proba_[used] = self._fit_classifier(features, training, rng)
            unused = np.delete(np.arange(len(labels.rows)), used)
            for chunk in split_into_chunks(len(unused)):
                self.held_out_proba_[unused[chunk]] = self._classify_features(
                    self._project_rows(X[labels.rows[unused[chunk]]])
                )

        labelled = training.rows[sample_balanced_rows(training.matrix, QUANTIZER_LABELLED_ROWS, rng)]
        sample = np.union1d(sample_rows(np.arange(len(features)), QUANTIZER_ROWS, rng), labelled)
        self._fit_quantizer(features[sample], rng)

    def _fit_classifier(self, features: Vectors, labels: Labels, rng: np.random.Generator) -> Vectors:
        """Fit the graph and the classifier, and return the held-out probabilities."""
        graph, edges = fit_anchor_graph(features, rng)
        inputs = KernelInputs(features, edges, compute_diffusion_kernel(edges, len(graph.anchors)))
        classifier, held_out = (fit_multiclass if self.label_type_ == "multiclass" else fit_multilabel)(
            inputs, labels, rng
        )
        self.__dict__.update(flatten_fields("graph", graph) | flatten_fields("classifier", classifier))
        return held_out

    def _fit_quantizer(self, features: Vectors, rng: np.random.Generator) -> None:
        probabilities, unit_features = self._classify_features(features), normalize_rows(features)
        scores = self._compute_label_scores(probabilities)
        quantizer = fit_quantizer(scores, unit_features, self.n_bits, self.classifier_unseen_label_probability_, rng)
        self.__dict__.update(flatten_fields("quantizer", quantizer))
        bits = quantizer.encode(scores, unit_features)
        self.feature_decoder_, self.keyword_decoder_, self.probability_decoder_ = (
            fit_linear_decoder(bits, values)
            for values in (unit_features, compute_keyword_scores(probabilities), append_no_label_column(probabilities))
        )

    def _bits(self, X: Vectors) -> Bits:
        features, quantizer = self._project_rows(X), unflatten_fields("quantizer", Quantizer, self.__dict__)
        return quantizer.encode(self._compute_label_scores(self._classify_features(features)), normalize_rows(features))

    def _query(self, X: Vectors | None, wanted: NDArray[np.int8]) -> Query:
        signed_weights = (wanted > 0) @ self.keyword_decoder_
        label_weights = np.zeros((len(wanted), len(self.probability_decoder_)), np.float32)
        if X is not None:
            features = self._project_rows(X)
            signed_weights += normalize_rows(features) @ self.feature_decoder_
            lacks_keywords = ~(wanted > 0).any(axis=1)  # such a query uses the example's predicted labels instead
            if lacks_keywords.any() and self.label_type_ != "none":
                label_weights[lacks_keywords] = compute_example_weights(
                    self._classify_features(features[lacks_keywords]), self.classifier_unseen_label_probability_
                )
        np.copyto(label_weights[:, :-1], -label_weights.max(axis=1, keepdims=True, initial=1), where=wanted < 0)
        return _to_query(signed_weights + label_weights @ self.probability_decoder_)

    def _project_rows(self, X: Vectors) -> Vectors:
        """Return the PCA features of X."""
        return unflatten_fields("pca", PCAProjection, self.__dict__).transform(X)

    def _classify_features(self, features: Vectors) -> Vectors:
        """Return the label probabilities for PCA features."""
        if self.label_type_ == "none":
            return np.zeros((len(features), len(self.classes_)), np.float32)
        classifier = (
            unflatten_fields("classifier", MulticlassClassifier, self.__dict__)
            if self.label_type_ == "multiclass"
            else unflatten_fields("classifier", MultilabelClassifier, self.__dict__)
        )
        graph = unflatten_fields("graph", AnchorGraph, self.__dict__)
        chunks = (features[chunk] for chunk in split_into_chunks(len(features)))
        return np.concatenate([classifier.predict_proba(chunk, graph.find_edges(chunk)) for chunk in chunks])

    def _compute_label_scores(self, probabilities: Vectors) -> Vectors:
        """Return the values that the label bits quantize. Classes are mostly queried by example, tags by keyword."""
        is_multiclass = self.label_type_ == "multiclass"
        return append_no_label_column(probabilities) if is_multiclass else compute_keyword_scores(probabilities)


def _to_query(signed_weights: Vectors) -> Query:
    """Return the query for a score that is linear in the bits: the signs are its code, the magnitudes its weights."""
    return Query(pack_bits(signed_weights > 0), np.abs(signed_weights, dtype=np.float32))
