"""`hf:ORG/MODEL`: any image or image-text embedding model that `transformers` implements, on PyTorch."""

import hashlib
import math
import re
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hashlens.encoders.backends.devices import require_torch_extra
from hashlens.encoders.cache import get_file_digest
from hashlens.encoders.hub import MODEL_FILE_PATTERNS, download_snapshot
from hashlens.encoders.protocols import Embeddings, FloatArray, ModelInputs, TextEncoder, TorchEncoder, TorchModel
from hashlens.encoders.text import check_token_count, normalize_texts
from hashlens.images import UnreadableImageError
from hashlens.linalg import normalize_rows

NAME_PREFIX = "hf:"
_LOCAL_PREFIX = "local-"
# CLIP and other models trained with a softmax loss have no bias. Their matching pairs lie above about this cosine.
_SOFTMAX_MATCH_COSINE = 0.25
_model_lock = threading.RLock()


@dataclass
class HuggingFaceEncoder(TorchEncoder):
    """A model at a fixed revision, with its own preprocessing. Its embeddings have length 1."""

    name: str
    model_dir: Path | None
    revision: str  # a commit on the hub, or the digest of the files in model_dir
    properties: dict[str, Any]  # saved in the store, so that describing the encoder loads no model

    def __post_init__(self) -> None:
        self.resolution = self.properties.get("resolution", self.resolution)

    @property
    def dim(self) -> int:
        return int(self.properties["dim"])

    @property
    def signature(self) -> str:
        return f"hf-{self.name.removeprefix(NAME_PREFIX).replace('/', '--')}-{self.revision[:18]}-v1"

    @property
    def min_side(self) -> int:
        return math.ceil(self.resolution * 256 / 224)  # many processors resize to this, then crop

    @property
    def options(self) -> dict[str, Any]:
        return {"revision": self.revision, "properties": self.properties}

    def prepare(self) -> None:
        self._load_component("AutoImageProcessor")

    def encode_batch(self, images: Sequence[Image.Image]) -> Embeddings:
        return Embeddings(self._stack_vectors(normalize_rows(self._embed_image(image)) for image in images))

    def preprocess_image(self, image: Image.Image) -> ModelInputs:
        processor = self._load_component("AutoImageProcessor")
        try:
            inputs = processor(image, input_data_format="channels_last", return_tensors="np")
        except ValueError as error:
            raise UnreadableImageError(f"the model's preprocessing rejects it ({error})") from error
        return {name: values[0] for name, values in inputs.items()}

    def load_torch_model(self, device: Any, dtype: Any) -> TorchModel:
        from transformers import AutoModel

        from hashlens.encoders.backends.transformers_models import compute_image_features, load_model

        model = load_model(AutoModel, _locate_model(self.name, self.model_dir, self.revision), device, dtype)
        return lambda inputs: compute_image_features(model, inputs)[:, None]

    def _embed_image(self, image: Image.Image) -> FloatArray:
        model = self._load_component("AutoModel")
        import torch

        from hashlens.encoders.backends.transformers_models import compute_image_features

        inputs = {name: torch.tensor(values[None]) for name, values in self.preprocess_image(image).items()}
        with _model_lock:  # PyTorch already uses every core for one image
            return np.asarray(compute_image_features(model, inputs)[0].numpy())

    def _load_component(self, class_name: str) -> Any:
        with _model_lock:
            return _load_cpu_component(self.name, self.model_dir, self.revision, class_name)


class HuggingFaceTextEncoder(HuggingFaceEncoder, TextEncoder):
    """A model with a text tower, such as CLIP or SigLIP."""

    @property
    def logit_scale(self) -> float:
        return float(self.properties["logit_scale"])

    @property
    def logit_bias(self) -> float:
        return float(self.properties["logit_bias"])

    def prepare_text(self) -> None:
        self.encode_text(["photo"])

    def encode_text(self, texts: Iterable[str]) -> FloatArray:
        return self._stack_vectors(map(self._embed_text, normalize_texts(texts)))

    def _embed_text(self, text: str) -> FloatArray:
        tokenizer, model = self._load_component("AutoTokenizer"), self._load_component("AutoModel")
        length = min(tokenizer.model_max_length, model.config.text_config.max_position_embeddings)
        text = text.lower() if tokenizer.init_kwargs.get("do_lower_case") else text  # SigLIP 2's tokenizer ignores it
        with _model_lock:
            token_count = len(tokenizer(text, verbose=False).input_ids)
            check_token_count(text, token_count, length, tokenizer.num_special_tokens_to_add())
            inputs = tokenizer(text, padding="max_length", max_length=length, return_tensors="pt")  # as SigLIP needs
            return normalize_rows(model.get_text_features(**inputs).pooler_output[0].numpy())


def create_huggingface_encoder(
    name: str, model_dir: Path | None = None, revision: str | None = None, properties: dict[str, Any] | None = None
) -> HuggingFaceEncoder:
    """Return the encoder `name`. Without a store's `revision` and `properties`, the model is loaded to get them."""
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name.removeprefix(NAME_PREFIX)):
        raise ValueError(f"encoder must have the form hf:ORG/MODEL, got {name!r}.")
    saved_revision = revision
    if model_dir is not None:
        paths = sorted({path for pattern in MODEL_FILE_PATTERNS for path in model_dir.glob(pattern)})
        if not paths:
            raise ValueError(f"model_dir {model_dir} has no model files.")
        revision = _LOCAL_PREFIX + hashlib.sha256("".join(map(get_file_digest, paths)).encode()).hexdigest()
    elif revision is None or revision.startswith(_LOCAL_PREFIX):
        require_torch_extra(name)
        revision = download_snapshot(name.removeprefix(NAME_PREFIX), None).name
    if properties is None or revision != saved_revision:
        properties = _probe_properties(HuggingFaceEncoder(name, model_dir, revision, {}))
    encoder_class = HuggingFaceTextEncoder if "logit_scale" in properties else HuggingFaceEncoder
    return encoder_class(name, model_dir, revision, properties)


def _probe_properties(encoder: HuggingFaceEncoder) -> dict[str, Any]:
    model = encoder._load_component("AutoModel")
    images = [Image.new("RGB", size, "gray") for size in ((640, 480), (300, 500))]
    landscape, portrait = (encoder.preprocess_image(image)["pixel_values"].shape for image in images)
    if landscape != portrait:
        raise ValueError(f"{encoder.name} is not an image embedding model: its input size varies between images.")
    try:
        properties: dict[str, Any] = {"dim": len(encoder._embed_image(images[0]))}
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"{encoder.name} is not an image embedding model: {error}") from error
    properties["resolution"] = math.isqrt(math.prod(landscape) // 3)
    if hasattr(model, "get_text_features"):
        scale = math.exp(float(getattr(model, "logit_scale", math.log(100))))
        bias = float(getattr(model, "logit_bias", -_SOFTMAX_MATCH_COSINE * scale))
        properties |= {"logit_scale": scale, "logit_bias": bias}
    return properties


@cache
def _locate_model(name: str, model_dir: Path | None, revision: str) -> Path:
    return model_dir or download_snapshot(name.removeprefix(NAME_PREFIX), revision)


@cache
def _load_cpu_component(name: str, model_dir: Path | None, revision: str, class_name: str) -> Any:
    require_torch_extra(name)
    import torch
    import transformers

    from hashlens.encoders.backends.transformers_models import load_component, load_model

    directory = _locate_model(name, model_dir, revision)
    if class_name == "AutoModel":
        return load_model(transformers.AutoModel, directory, torch.device("cpu"), torch.float32)
    # Pillow's resizing gives the same pixels whether or not torchvision is installed.
    options = {"backend": "pil"} if class_name == "AutoImageProcessor" else {}
    return load_component(getattr(transformers, class_name), directory, **options)
