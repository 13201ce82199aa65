"""SigLIP 2: multilingual, and trained so that its patch tokens localize objects. Tschannen et al., 2025.

Its pooling head maps any set of patch tokens into the text's space. Applied to each 2 × 2 window of the 14 × 14
tokens, it gives 49 region embeddings from the same forward pass as the global one.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from hashlens.encoders.backends.onnx_graph import GraphBuilder
from hashlens.encoders.backends.onnx_rotated_transformer import RotatedTransformerBuilder
from hashlens.encoders.backends.onnx_transformer import Block
from hashlens.encoders.checkpoint import CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE, Release
from hashlens.encoders.protocols import FloatArray
from hashlens.encoders.siglip import EOS_TOKEN_ID, SiglipEncoder
from hashlens.encoders.tokenization import load_bpe_tables, tokenize_bpe

REGION_GRID_SIZE = 7


@dataclass
class Siglip2Encoder(SiglipEncoder):
    """SigLIP 2 base, for the whole image, a 7 × 7 grid of regions, and text in many languages."""

    name = "siglip2"
    pad_token_id = 0
    resampling = Image.Resampling.BILINEAR
    release = Release(
        repository="google/siglip2-base-patch16-224",
        commit="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        dim=768,
        file_digests={
            CONFIG_FILE: "fe8b5fe6d5734360678fd71c11c21e1ea3364bd8598d34295d9206335973ffd7",
            TOKENIZER_FILE: "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
            WEIGHTS_FILE: "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        },
    )

    @property
    def min_side(self) -> int:
        return self.resolution

    @property
    def region_boxes(self) -> FloatArray:
        rows, columns = np.divmod(np.arange(REGION_GRID_SIZE**2), REGION_GRID_SIZE)
        return np.asarray(np.stack([columns, rows, columns + 1, rows + 1], axis=1) / REGION_GRID_SIZE, np.float32)

    def _load_tokenizer(self) -> None:
        load_bpe_tables(self.checkpoint.fetch_file(TOKENIZER_FILE))

    def _tokenize_text(self, text: str) -> list[int]:
        # The model was trained on lower-case text, but its tokenizer.json does not convert to it.
        return [*tokenize_bpe(self.checkpoint.fetch_file(TOKENIZER_FILE), text.lower()), EOS_TOKEN_ID]

    def _read_vision_block(self, layer: int) -> Block:
        # In int8, the first block's up projection would add more error than all the other layers together.
        block = self._read_block("vision", layer)
        return block._replace(feed_forward=block.feed_forward._replace(quantize_up=layer > 0))

    def _add_vision_tower(self, graph: GraphBuilder) -> str:
        transformer = RotatedTransformerBuilder(graph, config := self._read_config("vision"))
        projection = transformer.rotate_outputs(self._read_affine("vision_model.embeddings.patch_embedding"))
        x = transformer.add_patch_embedding(self.resolution, projection, self.pixel_mean, self.pixel_std)
        x = graph.add_node("Add", x, transformer.rotate_residual(self._read_positions("vision")))
        x = transformer.add_blocks(x, self._read_vision_block)

        # One copy of the query for the image and one for each region; all share the keys and values.
        probe, attention, feed_forward = self._read_pooling_head()
        mask = self._compute_pooling_mask()
        queries = np.repeat(probe @ attention.query.weight.T + attention.query.bias, len(mask), axis=1)
        final_norm = self._read_affine("vision_model.post_layernorm")
        x, layers = transformer.add_folded_norm(x, final_norm, attention.key, attention.value)
        keys, values = (graph.add_linear(x, *layer) for layer in layers)
        head_count = config["num_attention_heads"]
        x = graph.add_node("MultiHeadAttention", queries, keys, values, "", "", mask[None, None], num_heads=head_count)

        # The head's output is not normalized again, so its residual stream stays in the original basis.
        x = graph.add_per_token_linear(x, *attention.output)
        hidden = graph.add_per_token_linear(transformer.add_norm(x, feed_forward.norm), *feed_forward.up)
        hidden = graph.add_per_token_linear(graph.add_node("FastGelu", hidden), *feed_forward.down, follows_gelu=True)
        return graph.add_node("Add", x, hidden)
