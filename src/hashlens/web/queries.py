"""Request bodies that describe a filter or a query, and their conversion to the arguments of `Collection`."""

from datetime import date
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from hashlens.collection import Collection, ItemFilter
from hashlens.web.cache import ResourceCache
from hashlens.web.routes.uploads import Upload
from hashlens.web.schemas import ItemOrRegion, RequestBody, resolve_item_or_region

MAX_TERMS = 1000
MAX_TEXT_LENGTH = 2000

type Terms[Term] = Annotated[list[Term], Field(max_length=MAX_TERMS)]
type IsoDate = Annotated[
    date, BeforeValidator(lambda value: date.fromisoformat(value) if isinstance(value, str) else value)
]
type AttributeValue = str | bool | Annotated[int, Field(ge=-(2**63), lt=2**63)] | float


class FilterRequest(RequestBody):
    """Conditions that must all hold."""

    within: str | Terms[str] | None = Field(None, description="Under this subdirectory, or any of these.")
    after: IsoDate | None = Field(None, description="Captured on or after this date.")
    before: IsoDate | None = Field(None, description="Captured before this date.")
    where: dict[str, AttributeValue | Terms[AttributeValue]] | None = Field(
        None, max_length=MAX_TERMS, description="An attribute's value, or a list of alternatives, by its name."
    )
    min_pixels: int | None = Field(None, ge=1, lt=2**53, description="The minimum of width × height.")

    def build_filter(self) -> ItemFilter:
        return ItemFilter(**self.model_dump(include=set(FilterRequest.model_fields)))


class QueryRequest(FilterRequest):
    """Examples, keywords and text, in any combination."""

    like: Terms[ItemOrRegion] = Field([], description="Example items or regions.")
    unlike: Terms[ItemOrRegion] = Field([], description="Negative examples.")
    uploads: Terms[str] = Field([], description="Example uploads.")
    vectors: Terms[list[float]] = Field([], description="Example vectors.")
    keywords: Terms[str] = Field([], description="Labels or words that must all be present.")
    any_keywords: Terms[str] = Field([], description="Labels or words of which at least one must be present.")
    exclude: Terms[str] = Field([], description="Labels or words that must be absent.")
    text: str | None = Field(None, max_length=MAX_TEXT_LENGTH, description="A description; needs a text encoder.")
    unjudged: bool | str = Field(
        False, description="Omit items annotated for this label. True: for a keyword or, with none, for any label."
    )
    ignore_labels: bool = Field(False, description="Rank by the embeddings alone.")

    def get_words(self) -> list[str]:
        """Return the terms that give a hit its probability."""
        return [*self.keywords, *self.any_keywords, *self.exclude, *([self.text] if self.text else [])]

    def has_examples(self) -> bool:
        return bool(self.like or self.unlike or self.uploads or self.vectors)

    def build_arguments(self, collection: Collection, uploads: ResourceCache[Upload]) -> dict[str, Any]:
        """Return the keyword arguments of `Collection.search` and `search_all`."""
        like, unlike = ([resolve_item_or_region(collection, key) for key in keys] for keys in (self.like, self.unlike))
        examples = [*like, *(uploads[upload_id].embedding for upload_id in self.uploads), *self.vectors]
        unchanged_fields = QueryRequest.model_fields.keys() - {"like", "unlike", "uploads", "vectors", "text"}
        return {"like": examples, "unlike": unlike, "text": self.text or None} | self.model_dump(
            include=unchanged_fields
        )


class ThresholdQueryRequest(QueryRequest):
    min_probability: float = Field(0.5, gt=0, lt=1, description="The cut-off for a match.")
