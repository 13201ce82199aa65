"""Adapters that rank a split's database for its queries at each code length, and yield result rows."""

import inspect
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any
from uuid import uuid4

import numpy as np
from sklearn.base import clone

from hashlens.codes import Codes, Query, pack_bits, unpack_bits
from hashlens.evaluation.classifier_baseline import predict_label_probabilities
from hashlens.evaluation.job_cache import MethodUnderTest, compute_digest
from hashlens.evaluation.ranking_metrics import ResultRow, evaluate_codes, evaluate_distances
from hashlens.evaluation.splits import Split
from hashlens.hashers import BSH, DCH, Hasher, make_hasher
from hashlens.hashers.labels import find_label_columns
from hashlens.metrics import find_tie_groups


@dataclass(frozen=True)
class HashingMethod:
    """A hasher, whose `n_bits` is set to `storage_factor` times each code length."""

    name: str
    hasher: Hasher
    storage_factor: int = 1
    is_fully_supervised: bool = False
    is_truncatable: bool = False  # it has `truncate_bits`, so one fit serves every code length
    unweighted_name: str | None = None  # adds a row for the same codes, ranked by unweighted Hamming distance
    fields: ResultRow = field(default_factory=dict)  # copied into every row

    def evaluate_split(self, split: Split, lengths: Sequence[int]) -> Iterator[ResultRow]:
        for bits, hasher, codes, seconds in self._iterate_fits(split, lengths):
            query = hasher.query(split.queries, split.keywords if hasher.uses_keywords else None)
            fields = self.fields | {"bits": bits, "stored_bits": hasher.code_bits_, "fit_seconds": seconds}
            if isinstance(hasher, BSH):
                fields |= {
                    "losses": hasher.losses_.tolist(),
                    "association": hasher.association_.astype(int).tolist(),
                    "labels": hasher.classes_.tolist(),
                }
            for name, variant in (self.name, query), (self.unweighted_name, Query(query.codes)):
                for row in evaluate_codes(variant, codes, hasher.code_bits_, split) if name else []:
                    yield {"method": name} | fields | row

    def _iterate_fits(self, split: Split, lengths: Sequence[int]) -> Iterator[tuple[int, Hasher, Codes, float]]:
        """Yield each code length with its fitted hasher, the database's codes and the CPU seconds of the fit."""
        parameters: dict[str, object] = {"random_state": split.seed}
        for bits in [max(lengths)] if self.is_truncatable else lengths:
            hasher = _set_query_bits(
                clone(self.hasher).set_params(n_bits=self.storage_factor * bits, **parameters), bits
            )
            start = time.process_time()
            hasher.fit(split.X, split.all_labels if self.is_fully_supervised else split.labels)
            if type(hasher) is DCH:  # the selected value does not depend on the code length
                parameters["regularization"] = hasher.regularization_
            seconds, codes = time.process_time() - start, hasher.transform(split.X)
            yield bits, hasher, codes, seconds
        for bits in sorted(lengths)[:-1] if self.is_truncatable else []:
            table_bits = unpack_bits(codes, hasher.code_bits_).reshape(len(codes), -1, hasher.n_bits)
            prefixes = pack_bits(table_bits[..., : self.storage_factor * bits].reshape(len(codes), -1))
            yield bits, _set_query_bits(hasher.truncate_bits(self.storage_factor * bits), bits), prefixes, np.nan


class SharingAblation(HashingMethod):
    """BSH, and then BSH with random label sets of the same mean size as the greedy ones."""

    def evaluate_split(self, split: Split, lengths: Sequence[int]) -> Iterator[ResultRow]:
        yield from (greedy_rows := list(super().evaluate_split(split, lengths)))
        mean_size = float(np.sum(max(greedy_rows, key=itemgetter("bits"))["association"], axis=0).mean())
        hasher = clone(self.hasher).set_params(sharing="random", n_shared=mean_size)
        method = HashingMethod(f"{self.name}, random sharing", hasher, self.storage_factor, is_truncatable=True)
        yield from method.evaluate_split(split, lengths)


class FixedLengthMethod(HashingMethod):
    """A baseline that is fitted only at the shortest code length, so that it stores no more than any column allows."""

    def evaluate_split(self, split: Split, lengths: Sequence[int]) -> Iterator[ResultRow]:
        for row in super().evaluate_split(split, [min(lengths)]):
            yield from (row | {"bits": bits} for bits in lengths)


@dataclass(frozen=True)
class TableSweep:
    """A hasher with each of `table_counts`. No table depends on a later one, so one fit serves all counts."""

    name: str
    hasher: Hasher
    table_counts: tuple[int, ...]

    def evaluate_split(self, split: Split, lengths: Sequence[int]) -> Iterator[ResultRow]:
        for bits in lengths:
            hasher = clone(self.hasher).set_params(
                n_bits=bits, n_tables=max(self.table_counts), random_state=split.seed
            )
            codes, query = hasher.fit(split.X, split.labels).transform(split.X), hasher.query(split.queries)
            for table_count in self.table_counts:
                n_bits = table_count * bits
                weights = None if query.weights is None else query.weights[:, :n_bits]
                truncated = Query(pack_bits(unpack_bits(query.codes, n_bits)), weights)
                for row in evaluate_codes(truncated, pack_bits(unpack_bits(codes, n_bits)), n_bits, split):
                    yield {"method": self.name, "bits": bits, "stored_bits": n_bits, "value": table_count} | row


@dataclass(frozen=True)
class ClassifierMethod:
    """Logistic regression on the same labels, without hashing. It ranks by the probability of the query's labels."""

    def evaluate_split(self, split: Split, lengths: Sequence[int]) -> Iterator[ResultRow]:
        start = time.process_time()
        scores, query_weights = predict_label_probabilities(split)
        fields = {
            "method": "Classifier",
            "stored_bits": 32 * scores.shape[1],
            "fit_seconds": time.process_time() - start,
        }
        if split.keywords is not None:  # the log probability of having all keywords
            scores, query_weights = np.log(np.maximum(scores, 1e-30)), np.zeros_like(query_weights)
            for query, words in enumerate(split.keywords):
                query_weights[query, find_label_columns(split.labels.classes, words)] = 1
        negated = np.ascontiguousarray(-scores.T)
        for row in evaluate_distances(lambda: (weights @ negated for weights in query_weights), split, find_tie_groups):
            yield from (fields | {"bits": bits} | row for bits in lengths)


def wrap_custom_hashers(
    methods: Sequence[str | Hasher], selecting_storage_factor: int = 1
) -> Iterator[MethodUnderTest]:
    """Yield a method for each custom hasher. Its cache key includes its source, so an edit invalidates its results.

    `selecting_storage_factor` applies to a hasher that has the parameter `query_bits`.
    """
    for number, method in enumerate(methods, 1):
        if not isinstance(hasher := make_hasher(method) if isinstance(method, str) else method, Hasher):
            raise ValueError(f'Each of methods must be an instance of a Hasher, or "package:Class"; got {hasher!r}.')
        try:
            source = inspect.getsource(sys.modules[type(hasher).__module__])
        except KeyError, OSError, TypeError:  # defined interactively, so its results cannot be cached
            source = uuid4().hex
        yield HashingMethod(
            f"{type(hasher).__name__} (yours{f' {number}' if len(methods) > 1 else ''})",
            hasher,
            selecting_storage_factor if "query_bits" in hasher.get_params() else 1,
            fields={"source": compute_digest(source + repr(hasher.get_params()))},
        )


def _set_query_bits(hasher: Any, bits: int) -> Any:
    return hasher.set_params(query_bits=bits) if "query_bits" in hasher.get_params() else hasher
