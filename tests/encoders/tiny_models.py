"""Small models with random weights, in the file layout of the published ones. Writing one needs no PyTorch."""

import json
import string

import numpy as np
from safetensors.numpy import save_file

WIDTH, LAYER_COUNT = 32, 2
WORDS = ["red", "boat", "dusk", "dog", "redo", "oat", "café", "犬"]
SIZES = {
    "hidden_size": WIDTH,
    "intermediate_size": 4 * WIDTH,
    "num_attention_heads": 4,
    "num_hidden_layers": LAYER_COUNT,
    "layer_norm_eps": 1e-6,
}


class RandomWeights(dict):
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def add_tensor(self, name, *shape, std=0.3, mean=0):
        self[name] = self.rng.normal(mean, std, shape).astype(np.float32)

    def add_linear(self, name, output_size=WIDTH, input_shape=(WIDTH,)):
        self.add_tensor(f"{name}.weight", output_size, *input_shape, std=np.prod(input_shape) ** -0.5)
        self.add_tensor(f"{name}.bias", output_size)

    def add_norm(self, name):
        self.add_tensor(f"{name}.weight", WIDTH, mean=1, std=0.7)
        self.add_tensor(f"{name}.bias", WIDTH)

    def add_block(self, prefix, norm_names, attention_names):
        for name in norm_names:
            self.add_norm(f"{prefix}.{name}")
        for name in attention_names:
            self.add_linear(f"{prefix}.{name}")
        self.add_linear(f"{prefix}.mlp.fc1", output_size=4 * WIDTH)
        self.add_linear(f"{prefix}.mlp.fc2", input_shape=(4 * WIDTH,))

    def save_model(self, directory, config, tokenizer=None):
        directory.mkdir(exist_ok=True)
        save_file(dict(self), directory / "model.safetensors")
        (directory / "config.json").write_text(json.dumps(config))
        if tokenizer:
            (directory / "tokenizer.json").write_text(json.dumps(tokenizer))
        return directory


def write_dinov2(directory, seed=0):
    """Write a model with position embeddings for 98 pixels, and return `directory`."""
    weights = RandomWeights(seed)
    weights.add_tensor("embeddings.cls_token", 1, 1, WIDTH)
    weights.add_tensor("embeddings.mask_token", 1, WIDTH)
    weights.add_tensor("embeddings.position_embeddings", 1, 50, WIDTH)
    weights.add_linear("embeddings.patch_embeddings.projection", input_shape=(3, 14, 14))
    attention = [
        f"attention.{name}" for name in ("attention.query", "attention.key", "attention.value", "output.dense")
    ]
    for layer in range(LAYER_COUNT):
        weights.add_block(f"encoder.layer.{layer}", ["norm1", "norm2"], attention)
        for index in (1, 2):
            weights.add_tensor(f"encoder.layer.{layer}.layer_scale{index}.lambda1", WIDTH, mean=1)
    weights.add_norm("layernorm")
    return weights.save_model(directory, SIZES | {"model_type": "dinov2", "patch_size": 14, "image_size": 98})


def write_siglip(directory):
    """Write a model whose tokens are `WORDS`, and return `directory`."""
    vocabulary = {token: index for index, token in enumerate(["<pad>", "</s>", "<unk>", *WORDS])}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<unk>"}
    return _write_dual_encoder(directory, {"pre_tokenizer": {"type": "Whitespace"}, "model": model}, "</s>")


def write_siglip2(directory, edit_weights=None):
    """Write a model with 49 regions and a BPE tokenizer that accepts any text, and return `directory`."""
    words = [*(f"▁{word}" for word in WORDS), *WORDS]
    merges = list(dict.fromkeys((word[:end], word[end]) for word in words for end in range(1, len(word))))
    tokens = ["<pad>", "<eos>", "<bos>", "<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *string.ascii_letters]
    tokens = dict.fromkeys([*tokens, *"".join(words), *map("".join, merges)])
    vocabulary = {token: index for index, token in enumerate(tokens)}
    model = {"type": "BPE", "vocab": vocabulary, "merges": merges, "unk_token": "<unk>", "byte_fallback": True}
    normalizer = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    return _write_dual_encoder(directory, {"normalizer": normalizer, "model": model}, "<eos>", edit_weights)


def _write_dual_encoder(directory, tokenizer, eos_token, edit_weights=None):
    weights, vocabulary_size = RandomWeights(0), len(tokenizer["model"]["vocab"])
    attention = [f"self_attn.{name}_proj" for name in ("q", "k", "v", "out")]
    for tower, token_count in (("vision_model", 196), ("text_model", 64)):
        weights.add_tensor(f"{tower}.embeddings.position_embedding.weight", token_count, WIDTH)
        for layer in range(LAYER_COUNT):
            weights.add_block(f"{tower}.encoder.layers.{layer}", ["layer_norm1", "layer_norm2"], attention)
    weights.add_linear("vision_model.embeddings.patch_embedding", input_shape=(3, 16, 16))
    weights.add_norm("vision_model.post_layernorm")
    weights.add_tensor("vision_model.head.probe", 1, 1, WIDTH)
    weights.add_tensor("vision_model.head.attention.in_proj_weight", 3 * WIDTH, WIDTH)
    weights.add_tensor("vision_model.head.attention.in_proj_bias", 3 * WIDTH)
    weights.add_block("vision_model.head", ["layernorm"], ["attention.out_proj"])
    weights.add_tensor("text_model.embeddings.token_embedding.weight", vocabulary_size, WIDTH, std=3)
    weights.add_norm("text_model.final_layer_norm")
    weights.add_linear("text_model.head")
    weights.update(logit_scale=np.log([10], dtype=np.float32), logit_bias=np.array([-2], np.float32))
    if edit_weights:
        edit_weights(weights)
    text_config = SIZES | {"vocab_size": vocabulary_size, "bos_token_id": 2, "eos_token_id": 1}
    template = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": eos_token, "type_id": 0}}]
    post_processor = {
        "type": "TemplateProcessing",
        "single": template,
        "pair": [*template, {"Sequence": {"id": "B", "type_id": 0}}],
        "special_tokens": {eos_token: {"id": eos_token, "ids": [1], "tokens": [eos_token]}},
    }
    return weights.save_model(
        directory,
        {"model_type": "siglip", "vision_config": SIZES | {"patch_size": 16}, "text_config": text_config},
        tokenizer | {"version": "1.0", "added_tokens": [], "post_processor": post_processor},
    )


MODEL_WRITERS = {"dinov2": write_dinov2, "siglip": write_siglip, "siglip2": write_siglip2}
