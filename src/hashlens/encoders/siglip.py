"""SigLIP: image and text transformers with a shared embedding space. Zhai et al., ICCV 2023."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from hashlens.encoders.backends.onnx_graph import GraphBuilder, Precision
from hashlens.encoders.backends.onnx_transformer import Affine, Attention, Block, FeedForward, TransformerBuilder
from hashlens.encoders.checkpoint import CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE, Release
from hashlens.encoders.pretrained import PretrainedEncoder
from hashlens.encoders.protocols import FloatArray, TextEncoder, TorchModel
from hashlens.encoders.text import check_token_count, normalize_texts
from hashlens.encoders.tokenization import load_tokenizer
from hashlens.linalg import normalize_rows

CONTEXT_LENGTH = 64  # every text is padded to this many tokens, as in training
EOS_TOKEN_ID = 1
_TEXT_PRECISION: Precision = "int8 weights"  # a query is embedded once, so it can afford float32 activations
# config.json omits the values that equal the base model's.
_BASE_CONFIG = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "patch_size": 16,
    "layer_norm_eps": 1e-6,
}


@dataclass
class SiglipEncoder(PretrainedEncoder, TextEncoder):
    """SigLIP-base, for the whole image resized to a square, and for English text."""

    resolution: int = 224

    name = "siglip"
    valid_resolutions = range(224, 225)
    pad_token_id = EOS_TOKEN_ID
    resampling = Image.Resampling.BICUBIC
    pixel_mean = pixel_std = (0.5, 0.5, 0.5)
    release = Release(
        repository="google/siglip-base-patch16-224",
        commit="7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        dim=768,
        file_digests={
            CONFIG_FILE: "cd85b3d28829722820bcb89a2cfbb4160e55fd359249a3044da724166a8d9688",
            TOKENIZER_FILE: "c6e405cb7c670d56636a9402c81023a55bc6c3c53d89cf02b92f5c5005bfe920",
            WEIGHTS_FILE: "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        },
    )

    @cached_property
    def logit_scale(self) -> float:
        return math.exp(self.checkpoint.read_tensor("logit_scale").item())

    @cached_property
    def logit_bias(self) -> float:
        return float(self.checkpoint.read_tensor("logit_bias").item())

    def prepare(self) -> None:
        # Text queries then need neither the network nor a graph to be built.
        self._load_tokenizer()
        self._cache_graph("text", self._add_text_tower, _TEXT_PRECISION)
        super().prepare()

    def prepare_text(self) -> None:
        self._embed_text("photo")

    def encode_text(self, texts: Iterable[str]) -> FloatArray:
        return self._stack_vectors(map(self._embed_text, normalize_texts(texts)))

    def _compute_pooling_mask(self) -> FloatArray:
        """Return the additive attention mask, of shape (1 + region_count, patch_count), for the pooling head."""
        grid_size = self.resolution // self._read_config("vision")["patch_size"]
        centers = (np.stack(np.divmod(np.arange(grid_size**2), grid_size)[::-1], axis=1) + 0.5) / grid_size
        boxes = np.vstack([[0, 0, 1, 1], self.region_boxes])[:, None]
        is_inside = ((boxes[..., :2] < centers) & (centers < boxes[..., 2:])).all(axis=2)
        return np.where(is_inside, np.float32(0), np.float32(-1e9))

    def _embed_text(self, text: str) -> FloatArray:
        token_ids = self._tokenize_text(text)
        check_token_count(text, len(token_ids), CONTEXT_LENGTH, special_token_count=1)
        token_ids += [self.pad_token_id] * (CONTEXT_LENGTH - len(token_ids))
        tokens = self.checkpoint.read_tensor("text_model.embeddings.token_embedding.weight", token_ids)
        return normalize_rows(self._get_session("text", self._add_text_tower, _TEXT_PRECISION)(tokens[None]))

    def _load_tokenizer(self) -> None:
        self.checkpoint.fetch_file(TOKENIZER_FILE)

    def _tokenize_text(self, text: str) -> list[int]:
        """Return the ids of `text`, the last of which is `EOS_TOKEN_ID`."""
        return list(load_tokenizer(self.checkpoint.fetch_file(TOKENIZER_FILE)).encode(text).ids)

    def _resize_image(self, image: Image.Image) -> Image.Image:
        return image.resize((self.resolution,) * 2, self.resampling)

    def _read_config(self, tower: str) -> dict[str, Any]:
        return _BASE_CONFIG | dict(self.checkpoint.read_config().get(f"{tower}_config", {}))

    def _add_vision_tower(self, graph: GraphBuilder) -> str:
        transformer = TransformerBuilder(graph, self._read_config("vision"))
        projection = self._read_affine("vision_model.embeddings.patch_embedding")
        x = transformer.add_patch_embedding(self.resolution, projection, self.pixel_mean, self.pixel_std)
        x = graph.add_node("Add", x, self._read_positions("vision"))
        x = transformer.add_blocks(x, partial(self._read_block, "vision"))
        x = transformer.add_norm(x, self._read_affine("vision_model.post_layernorm"))
        probe, attention, feed_forward = self._read_pooling_head()
        x = transformer.add_attention(graph.add_node("Identity", probe), x, attention)
        return transformer.add_feed_forward(x, feed_forward)

    def _load_vision_tower(self, directory: Path, device: Any, dtype: Any) -> TorchModel:
        from hashlens.encoders.backends.transformers_models import load_siglip

        return load_siglip(directory, device, dtype, self._compute_pooling_mask())

    def _add_text_tower(self, graph: GraphBuilder) -> str:
        transformer = TransformerBuilder(graph, config := self._read_config("text"))
        x = graph.add_input(np.float32, [1, CONTEXT_LENGTH, config["hidden_size"]])
        x = graph.add_node("Add", x, self._read_positions("text"))
        x = transformer.add_blocks(x, partial(self._read_block, "text"), output_token=CONTEXT_LENGTH - 1)
        x = transformer.add_norm(x, self._read_affine("text_model.final_layer_norm"))
        return graph.add_linear(x, *self._read_affine("text_model.head"))

    def _read_positions(self, tower: str) -> FloatArray:
        return self.checkpoint.read_tensor(f"{tower}_model.embeddings.position_embedding.weight")

    def _read_block(self, tower: str, layer: int) -> Block:
        prefix = f"{tower}_model.encoder.layers.{layer}"
        return Block(
            self._read_affine(f"{prefix}.layer_norm1"),
            Attention(*(self._read_affine(f"{prefix}.self_attn.{name}_proj") for name in ("q", "k", "v", "out"))),
            self._read_feed_forward(prefix, "layer_norm2"),
        )

    def _read_feed_forward(self, prefix: str, norm_name: str) -> FeedForward:
        norm, up, down = (self._read_affine(f"{prefix}.{name}") for name in (norm_name, "mlp.fc1", "mlp.fc2"))
        return FeedForward(norm, up, down)

    def _read_pooling_head(self) -> tuple[FloatArray, Attention, FeedForward]:
        """Return the learned query token, the attention by which it pools the patch tokens, and the network after."""
        prefix, read_tensor = "vision_model.head", self.checkpoint.read_tensor
        weights, biases = (np.split(read_tensor(f"{prefix}.attention.in_proj_{part}"), 3) for part in Affine._fields)
        query, key, value = map(Affine, weights, biases)
        attention = Attention(query, key, value, self._read_affine(f"{prefix}.attention.out_proj"))
        return read_tensor(f"{prefix}.probe"), attention, self._read_feed_forward(prefix, "layernorm")
