import sys

import numpy as np
import pytest
import torch
from safetensors.numpy import load_file, save_file

from hashlens.encoders import RegionQuantizer, get_encoder, select_device
from hashlens.encoders.backends import devices
from hashlens.encoders.backends.pytorch import TorchBackend
from hashlens.pipeline.embedding import stack_inputs
from tests.encoders.tiny_models import MODEL_WRITERS, write_dinov2
from tests.images.scenes import draw_scene

IMAGES = [draw_scene(seed) for seed in range(7)]


def embed_images(backend, encoder):
    inputs = [encoder.preprocess_image(image) for image in IMAGES]
    return backend.embed_inputs([stack_inputs(inputs[:2]), stack_inputs(inputs[2:])])


@pytest.mark.parametrize("name", MODEL_WRITERS)
def test_batches_match_onnx_runtime(tmp_path, name):
    encoder = get_encoder(name, model_dir=MODEL_WRITERS[name](tmp_path), int8=False)
    backend = TorchBackend(encoder, "cpu")
    backend.batch_size = 3
    vectors, records = embed_images(backend, encoder)
    expected = encoder.encode_batch(IMAGES)
    np.testing.assert_allclose(vectors, expected.vectors, atol=5e-4)
    expected_records = RegionQuantizer(encoder.dim, len(encoder.region_boxes)).encode(expected.regions)
    assert records.shape == expected_records.shape
    assert (records != expected_records).sum() <= 0.01 * records.size


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory")])
def test_running_out_of_memory_shrinks_the_batch(tmp_path, error):
    encoder = get_encoder("dinov2", 28, write_dinov2(tmp_path))
    backend = TorchBackend(encoder, "cpu")
    expected, model, batch_sizes, capacity = embed_images(backend, encoder)[0], backend._model, [], 3

    def run_with_limited_memory(inputs):
        batch_sizes.append(len(inputs["pixels"]))
        if batch_sizes[-1] > capacity:
            raise error
        return model(inputs)

    backend._model, backend.batch_size = run_with_limited_memory, 256
    np.testing.assert_allclose(embed_images(backend, encoder)[0], expected, atol=1e-5)
    assert batch_sizes == [7, 3, 3, 1]
    capacity = 0
    with pytest.raises(ValueError, match=r"too little free memory.*--device cpu"):
        embed_images(backend, encoder)
    error = RuntimeError("CUDA error: no kernel image is available\nCUDA kernel errors might be reported later.")
    with pytest.raises(ValueError, match=r"on cpu: CUDA error: no kernel image is available\. Use --device cpu\.$"):
        embed_images(backend, encoder)


def test_a_missing_weight_is_an_error_and_not_random(tmp_path):
    weights = load_file(write_dinov2(tmp_path) / "model.safetensors")
    del weights["layernorm.bias"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match=r"lacks 1 weights, such as layernorm\.bias"):
        TorchBackend(get_encoder("dinov2", model_dir=tmp_path), "cpu")


@pytest.mark.parametrize(
    ("device", "cuda_count", "has_mps", "expected"),
    [
        ("auto", 0, False, "cpu"),
        ("auto", 2, False, "cuda:1"),
        ("auto", 0, True, "mps"),
        ("cpu", 2, True, "cpu"),
        ("cuda", 1, False, "cuda:0"),
        ("cuda", 0, True, None),
        ("mps", 2, False, None),
    ],
)
def test_device_selection(monkeypatch, device, cuda_count, has_mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda_count > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda_count)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    monkeypatch.setattr(devices, "_gpu_index", 3)
    if expected:
        assert select_device(device, get_encoder("siglip2")) == expected
    else:
        with pytest.raises(ValueError, match=f"device is '{device}', but PyTorch .* finds no such device"):
            select_device(device, get_encoder("siglip2"))
    assert select_device("auto", get_encoder("gist")) == "cpu"


def test_without_pytorch_auto_uses_the_cpu_and_other_uses_name_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert select_device("auto", get_encoder("siglip2")) == "cpu"
    with pytest.raises(ValueError, match='"torch" extra'):
        select_device("cuda", get_encoder("siglip2"))
    with pytest.raises(ValueError, match='"torch" extra'):
        get_encoder("hf:org/model")
