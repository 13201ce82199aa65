"""What holds for every encoder, and the two that have no model."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from hashlens.encoders import ENCODERS, TextEncoder, dump_encoder, get_encoder, load_encoder
from tests.encoders.tiny_models import MODEL_WRITERS
from tests.images.scenes import draw_scene, encode_image


@pytest.fixture(params=list(ENCODERS))
def encoder(request, tmp_path):
    write_model = MODEL_WRITERS.get(request.param)
    return get_encoder(request.param, model_dir=write_model and write_model(tmp_path))


def test_an_embedding_is_the_same_alone_in_a_batch_on_threads_and_after_pickling(encoder):
    images = [draw_scene(seed) for seed in range(6)]
    vectors, regions = encoder.encode_batch(images)
    assert (vectors.shape, vectors.dtype) == ((6, encoder.dim), np.float32)
    assert regions.shape == (6, len(encoder.region_boxes), encoder.dim)
    assert len(np.unique(vectors, axis=0)) == 6
    assert len(pickle.dumps(encoder)) < 1000
    with ThreadPoolExecutor(3) as pool:
        single_vectors = list(pool.map(pickle.loads(pickle.dumps(encoder)).encode_file, map(encode_image, images)))
    np.testing.assert_array_equal(single_vectors, vectors)
    assert encoder.encode([]).shape == (0, encoder.dim)


def test_degenerate_images_give_embeddings_that_fit_float16(encoder):
    images = [Image.new("L", (1, 1)), Image.new("I;16", (9, 9), 65535), draw_scene(size=(2000, 3)).convert("P")]
    assert np.isfinite(encoder.encode(images).astype(np.float16)).all()


def test_an_encoder_is_restored_from_its_json(encoder):
    assert load_encoder(dump_encoder(encoder)) == encoder


def test_only_the_siglip_encoders_are_text_encoders(encoder):
    assert isinstance(encoder, TextEncoder) == encoder.name.startswith("siglip")


def test_pixels_are_the_gray_levels():
    levels = np.random.default_rng(0).integers(0, 256, (8, 8), np.uint8)
    vector = get_encoder("pixels", 8).encode_file(encode_image(Image.fromarray(levels)))
    np.testing.assert_allclose(vector, levels.ravel() / 255)


@pytest.mark.parametrize(("scale", "period"), [(0, 3.3), (1, 6.2), (2, 11.4)])
@pytest.mark.parametrize("orientation", range(8))
def test_gist_finds_the_scale_orientation_and_location_of_a_grating(scale, period, orientation):
    y, x = np.mgrid[:64, :64]
    phase = x * np.cos(np.pi * orientation / 8) + y * np.sin(np.pi * orientation / 8)
    grating = 128 + 40 * np.sin(2 * np.pi * phase / period) * (y < 32)
    energy = get_encoder("gist", 64).encode([Image.fromarray(grating.astype(np.uint8))]).reshape(3, 8, 4, 4)
    assert energy.sum(axis=(2, 3)).argmax() == 8 * scale + orientation
    assert energy[scale, orientation, :2].min() > 5 * energy[scale, orientation, 3].max()


def test_describing_an_encoder_imports_no_heavy_library():
    code = """
import sys
from hashlens.encoders import ENCODERS, TextEncoder, get_encoder
encoders = map(get_encoder, ENCODERS)
print(len({(encoder.signature, encoder.dim, isinstance(encoder, TextEncoder)) for encoder in encoders}))
print({"onnx", "onnxruntime", "huggingface_hub", "scipy", "pillow_heif", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["5", "set()"]
