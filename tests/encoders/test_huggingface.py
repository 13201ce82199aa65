import json
import pickle

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from hashlens.encoders import TextEncoder, dump_encoder, get_encoder, huggingface, load_encoder, select_encoder
from hashlens.encoders.backends.pytorch import TorchBackend
from hashlens.linalg import normalize_rows
from hashlens.pipeline.embedding import stack_inputs
from tests.encoders.tiny_models import SIZES, write_siglip2
from tests.images.scenes import draw_scene

IMAGES = [draw_scene(0), draw_scene(1, (40, 90)), Image.new("RGB", (3, 1), "red")]
VISION_SIZES = SIZES | {"image_size": 32, "patch_size": 8}


def write_model(directory, kind, seed=0):
    """Write a tiny random model, and return its embeddings of `IMAGES`."""
    torch.manual_seed(seed)
    if kind == "vit-classifier":  # its checkpoint has no pooler
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION_SIZES))
    elif kind == "resnet":
        model = transformers.ResNetModel(transformers.ResNetConfig(embedding_size=8, hidden_sizes=[24], depths=[1]))
    else:
        text_sizes = SIZES | {"vocab_size": 9, "bos_token_id": 0, "eos_token_id": 1}
        config = transformers.CLIPConfig(vision_config=VISION_SIZES, text_config=text_sizes, projection_dim=16)
        model = transformers.CLIPModel(config)
    model.eval().requires_grad_(False).save_pretrained(directory)
    processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": 36}, crop_size=32)
    processor.save_pretrained(directory)
    pixels = processor(IMAGES, input_data_format="channels_last", return_tensors="pt").pixel_values
    if kind == "vit-classifier":
        return normalize_rows(model.vit(pixels).last_hidden_state[:, 0].numpy())
    if kind == "resnet":
        return normalize_rows(model(pixels).last_hidden_state.mean(dim=(2, 3)).numpy())
    return normalize_rows(model.visual_projection(model.vision_model(pixels).pooler_output).numpy())


@pytest.mark.parametrize("kind", ["vit-classifier", "resnet", "clip"])
def test_image_embeddings_are_the_models_own(tmp_path, kind):
    expected = write_model(tmp_path, kind)
    encoder = pickle.loads(pickle.dumps(get_encoder("hf:org/model", model_dir=tmp_path)))
    assert (encoder.dim, encoder.resolution, isinstance(encoder, TextEncoder)) == (
        expected.shape[1],
        32,
        kind == "clip",
    )
    vectors = encoder.encode_batch(IMAGES).vectors
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    np.testing.assert_array_equal(encoder.encode(IMAGES[1:2]), vectors[1:2])
    inputs = stack_inputs([encoder.preprocess_image(image) for image in IMAGES])
    np.testing.assert_allclose(TorchBackend(encoder, "cpu").embed_inputs([inputs])[0], expected, atol=1e-5)


def test_text_embeddings_match_the_onnx_encoder(tmp_path):
    transformers.SiglipImageProcessorPil().save_pretrained(write_siglip2(tmp_path))
    tokenizer_config = {"tokenizer_class": "TokenizersBackend", "pad_token": "<pad>", "do_lower_case": True}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(tokenizer_config | {"model_input_names": ["input_ids"]}))
    encoder, reference = get_encoder("hf:org/model", None, tmp_path), get_encoder("siglip2", None, tmp_path, int8=False)
    np.testing.assert_allclose(encoder.encode_text(["Red  boat"]), reference.encode_text(["red boat"]), atol=5e-4)
    assert (encoder.logit_scale, encoder.logit_bias) == pytest.approx((10, -2))
    for text, message in [(" ", "is empty"), ("dusk " * 64, "too long")]:
        with pytest.raises(ValueError, match=message):
            encoder.encode_text([text])


def test_a_collection_keeps_its_commit_and_describes_it_without_the_model(tmp_path, monkeypatch):
    expected = {commit: write_model(tmp_path / commit, "resnet", seed) for seed, commit in enumerate(["old", "new"])}
    latest_commit = "old"
    monkeypatch.setattr(huggingface, "download_snapshot", lambda _, commit: tmp_path / (commit or latest_commit))
    saved = dump_encoder(original := get_encoder("hf:org/versioned"))
    latest_commit = "new"
    assert get_encoder("hf:org/versioned").signature != original.signature
    np.testing.assert_allclose(
        select_encoder(original.name, None, None, saved).encode(IMAGES), expected["old"], atol=1e-5
    )
    monkeypatch.setattr(huggingface, "_load_cpu_component", None)
    assert load_encoder(saved) == original


def test_a_changed_local_model_gets_another_signature(tmp_path):
    write_model(tmp_path, "resnet")
    saved = dump_encoder(original := get_encoder("hf:org/model", model_dir=tmp_path))
    write_model(tmp_path, "resnet", seed=1)
    assert load_encoder(saved).signature != original.signature


def test_a_models_own_code_is_never_run(tmp_path):
    write_model(tmp_path, "resnet")
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "custom", "auto_map": auto_map}))
    with pytest.raises(ValueError, match="code from its own repository, which hashlens never runs"):
        get_encoder("hf:org/model", model_dir=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["hf:", "hf:model", "hf:../model", "hf:/tmp/model", "hf:a/b/c"])
def test_a_malformed_name_is_refused(name):
    with pytest.raises(ValueError, match="form hf:ORG/MODEL"):
        get_encoder(name)
