"""Capabilities that only some hashers have. Test for one with `isinstance`; `LensHash` documents each method."""

from collections.abc import Sequence
from typing import Any, ClassVar, Protocol, runtime_checkable

from numpy.typing import ArrayLike, NDArray

from hashlens.codes import Query
from hashlens.hashers.arrays import Indices, Vectors

type KeywordLists = Sequence[Sequence[Any]]  # one list of labels per query


class _KeywordFlagCheck(type(Protocol)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        """Check the value of `uses_keywords` too: every hasher has that attribute and a `query` method."""
        return bool(super().__instancecheck__(instance) and instance.uses_keywords)


@runtime_checkable
class SupportsKeywords(Protocol, metaclass=_KeywordFlagCheck):
    """A hasher whose `query` accepts `keywords` and `exclude`."""

    uses_keywords: ClassVar[bool]

    def query(
        self, X: ArrayLike | None = None, keywords: KeywordLists | None = None, exclude: KeywordLists | None = None
    ) -> Query: ...


@runtime_checkable
class SupportsProbabilities(Protocol):
    """A fitted hasher that predicts a probability for each of `classes_`."""

    classes_: NDArray[Any]
    held_out_proba_: Vectors  # (labelled rows, classes): leave-one-out predictions

    def predict_proba(self, X: ArrayLike) -> Vectors: ...


@runtime_checkable
class SupportsKinship(SupportsProbabilities, Protocol):
    """A fitted hasher that scores the agreement between two sets of predicted probabilities."""

    def kinship(self, theirs: Vectors, ours: Vectors) -> Vectors: ...


@runtime_checkable
class SupportsLookAlikes(Protocol):
    """A hasher that can query by feature similarity alone, ignoring labels."""

    def look_alikes(self, X: ArrayLike) -> Query: ...


@runtime_checkable
class SupportsSuggestions(Protocol):
    """A hasher that selects the rows to annotate next."""

    def suggest(self, X: ArrayLike, n: int, label: object = None, labelled: ArrayLike | None = None) -> Indices: ...
