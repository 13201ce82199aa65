"""The ONNX graphs against `transformers`, with tiny random models and with the published DINOv2."""

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from hashlens.encoders import get_encoder, load_encoder
from hashlens.encoders.backends.onnx_graph import quantize_weights
from hashlens.linalg import normalize_rows
from tests.encoders import tiny_models
from tests.images.scenes import draw_scene

PRECISIONS = pytest.mark.parametrize(("int8", "tolerance"), [(False, 5e-4), (True, 0.03)])
IMAGENET_STATISTICS = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def load_reference(source, **options):
    return transformers.AutoModel.from_pretrained(source, **options).requires_grad_(False)


def embed_with_dinov2(model, images, side, center_crop):
    square = {"height": side, "width": side}
    size = {"shortest_edge": side * 256 // 224} if center_crop else square
    processor = transformers.BitImageProcessorPil(size=size, crop_size=square, **IMAGENET_STATISTICS)
    return normalize_rows(model(**processor(images, return_tensors="pt")).pooler_output.numpy())


@PRECISIONS
@pytest.mark.parametrize(("side", "center_crop"), [(56, True), (98, False), (140, False)])
def test_dinov2_matches_transformers(tmp_path, int8, tolerance, side, center_crop):
    images = [draw_scene(size=(200, 128)), draw_scene(size=(32, 47))]
    encoder = get_encoder("dinov2", side, tiny_models.write_dinov2(tmp_path), int8=int8, center_crop=center_crop)
    expected = embed_with_dinov2(load_reference(tmp_path), images, side, center_crop)
    np.testing.assert_allclose(encoder.encode(images), expected, atol=tolerance)


def test_the_published_dinov2_matches_transformers():
    """Downloads 88 MB once. The encoder is that of a store written by hashlens 0.1."""
    encoder, images = load_encoder('["dinov2", 168, null]'), [draw_scene(seed, (300, 200)) for seed in range(4)]
    assert encoder.signature == "dinov2-ae1e99fcefd5-168px-int8-v1"
    vectors = encoder.encode(images)
    model = load_reference(encoder.checkpoint.fetch_file("model.safetensors").parent)
    cosines = vectors @ embed_with_dinov2(model, images, 168, center_crop=True).T
    assert cosines.diagonal().min() > 0.98
    assert cosines.argmax(axis=1).tolist() == [0, 1, 2, 3]


def embed_with_siglip(model, image, resampling):
    """Return the global embedding, then the head's output for each 2 × 2 window in row-major order."""
    output = model.vision_model(**transformers.SiglipImageProcessorPil(resample=resampling)(image, return_tensors="pt"))
    grid = output.last_hidden_state.reshape(14, 14, -1)
    windows = [grid[y : y + 2, x : x + 2].reshape(4, -1) for y in range(0, 14, 2) for x in range(0, 14, 2)]
    return normalize_rows(torch.cat([output.pooler_output, model.vision_model.head(torch.stack(windows))]).numpy())


@PRECISIONS
@pytest.mark.parametrize(
    ("name", "resampling", "region_count"),
    [("siglip", Image.Resampling.BICUBIC, 0), ("siglip2", Image.Resampling.BILINEAR, 49)],
)
def test_siglip_images_match_transformers(tmp_path, int8, tolerance, name, resampling, region_count):
    encoder = get_encoder(name, model_dir=tiny_models.MODEL_WRITERS[name](tmp_path), int8=int8)
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8))
    expected = embed_with_siglip(load_reference(tmp_path), image, resampling)
    vectors, regions = encoder.encode_batch([image])
    np.testing.assert_allclose(np.vstack([vectors, regions[0]]), expected[: 1 + region_count], atol=tolerance)


def test_siglip2_in_int8_tolerates_an_outlier_token(tmp_path):
    def add_outlier(weights):
        """Make one hidden unit respond only to the first token, a thousand times as strongly as the other units."""
        prefix = "vision_model.encoder.layers.1"
        weights["vision_model.embeddings.position_embedding.weight"][0, 0] = 1000
        weights[f"{prefix}.layer_norm2.weight"][0], weights[f"{prefix}.layer_norm2.bias"][0] = 1, 0
        weights[f"{prefix}.mlp.fc1.weight"][0] = 1000 * np.eye(tiny_models.WIDTH)[0]
        weights[f"{prefix}.mlp.fc1.bias"][0] = -4500

    encoder = get_encoder("siglip2", model_dir=tiny_models.write_siglip2(tmp_path, add_outlier))
    expected = embed_with_siglip(load_reference(tmp_path), draw_scene(), Image.Resampling.BILINEAR)
    assert (encoder.encode_batch([draw_scene()]).regions[0] * expected[1:]).sum(axis=1).mean() > 0.998


@PRECISIONS
@pytest.mark.parametrize(("name", "pad_token"), [("siglip", "</s>"), ("siglip2", "<pad>")])
def test_siglip_texts_match_transformers(tmp_path, int8, tolerance, name, pad_token):
    encoder = get_encoder(name, model_dir=tiny_models.MODEL_WRITERS[name](tmp_path), int8=int8)
    texts = ["red boat", "犬 café über", " ".join(["dusk"] * 63)]
    tokenizer = transformers.TokenizersBackend(tokenizer_file=str(tmp_path / "tokenizer.json"), pad_token=pad_token)
    token_ids = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt").input_ids
    expected = normalize_rows(load_reference(tmp_path).text_model(token_ids).pooler_output.numpy())
    np.testing.assert_allclose(encoder.encode_text(texts), expected, atol=tolerance)
    assert (encoder.logit_scale, encoder.logit_bias) == pytest.approx((10, -2))


def test_quantized_weight_pairs_cannot_saturate_16_bits():
    weight = np.random.default_rng(0).normal(size=(2000, 6)).astype(np.float32)
    weight[0], weight[1] = 0, 1
    levels, scales = quantize_weights(weight)
    pairs = levels.reshape(-1, 2).astype(int)
    assert 255 * max(pairs.clip(min=0).sum(axis=1).max(), -pairs.clip(max=0).sum(axis=1).min()) < 2**15
    assert np.abs(pairs).max() == 127
    assert (np.abs(levels * scales[:, None] - weight) <= 0.501 * scales[:, None]).all()
