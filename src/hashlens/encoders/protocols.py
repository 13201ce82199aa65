"""The interface of an encoder. A user's own encoder subclasses one or more of these protocols."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hashlens.images import Source, convert_to_rgb, open_picture

type FloatArray = NDArray[np.float32]
type ModelInputs = dict[str, NDArray[Any]]
type TorchModel = Callable[[dict[str, Any]], Any]


class Embeddings(NamedTuple):
    """The embeddings of n images."""

    vectors: FloatArray  # (n, dim)
    regions: FloatArray | None = None  # (n, region_count, dim); an encoder without regions may leave it out


@runtime_checkable
class Encoder(Protocol):
    """Maps images to embeddings.

    An encoder must be cheap to create and to pickle, and callable from several threads at once. An image's embedding
    must not depend on the other images of its batch.
    """

    name: str

    @property
    @abstractmethod
    def dim(self) -> int:
        """The length of an embedding."""

    @property
    @abstractmethod
    def signature(self) -> str:
        """A string that is equal for two encoders only if their embeddings may share a table."""

    @abstractmethod
    def encode_batch(self, images: Sequence[Image.Image]) -> Embeddings:
        """Return the embeddings of upright RGB images."""

    #: The side of the model's square input, in pixels.
    resolution: int = 224
    #: A starting value for the `cosine` parameter of `Collection.duplicates`.
    copy_cosine: float = 0.95

    @property
    def min_side(self) -> int:
        """The shorter side at which files are decoded. A larger one would give nearly the same embedding."""
        return self.resolution

    @property
    def region_boxes(self) -> FloatArray:
        """The left, top, right and bottom of each region as fractions of the image, of shape (region_count, 4)."""
        return np.empty((0, 4), np.float32)

    @property
    def options(self) -> dict[str, Any]:
        """The JSON-serializable constructor arguments, other than `resolution` and `model_dir`, that a store saves."""
        return {}

    def prepare(self) -> None:
        """Download and load the model now, so that an error is raised before a long job starts."""
        return

    def encode(self, pictures: Iterable[Image.Image]) -> FloatArray:
        """Return the global embeddings, of shape (n, dim), of upright images in any of Pillow's modes."""
        return self._stack_vectors(self.encode_batch([convert_to_rgb(image)]).vectors[0] for image in pictures)

    def encode_file(self, source: Source) -> FloatArray:
        """Return the global embedding, of shape (dim,), of a file or its bytes, or raise `UnreadableImageError`."""
        return np.ravel(self.encode([open_picture(source, self.min_side)]))

    def encode_text(self, texts: Iterable[str]) -> FloatArray:
        """Return the embeddings, of shape (n, dim), of phrases. Only a `TextEncoder` implements it."""
        raise ValueError(f"The {self.name} encoder has no text model. To search by text, index with --encoder siglip2.")

    def _stack_vectors(self, vectors: Iterable[FloatArray]) -> FloatArray:
        return np.array(list(vectors), np.float32).reshape(-1, self.dim)


@runtime_checkable
class TextEncoder(Encoder, Protocol):
    """An encoder that also embeds text. The logit that a text describes an image is `scale * cosine + bias`."""

    @property
    @abstractmethod
    def logit_scale(self) -> float:
        """The factor of the cosine in the logit."""

    @property
    @abstractmethod
    def logit_bias(self) -> float:
        """The offset of the logit."""

    @abstractmethod
    def encode_text(self, texts: Iterable[str]) -> FloatArray:
        """Return the unit embeddings, of shape (n, dim), of phrases, or raise `InvalidTextError`."""

    def prepare_text(self) -> None:
        """Load the text model now, so that the first query is as fast as later ones."""
        return


@runtime_checkable
class TorchEncoder(Encoder, Protocol):
    """An encoder that can also run on a GPU. The result must be close enough to `encode_batch` to share a table."""

    @abstractmethod
    def preprocess_image(self, image: Image.Image) -> ModelInputs:
        """Return the model's named inputs for an upright RGB image. Their shapes must not depend on the image."""

    @abstractmethod
    def load_torch_model(self, device: Any, dtype: Any) -> TorchModel:
        """Return a function from the stacked inputs, as tensors, to embeddings of shape (n, 1 + region_count, dim).

        The global embedding comes first. The caller scales each embedding to length 1.
        """
