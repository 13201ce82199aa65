import hashlib

import numpy as np
import pytest

from hashlens.encoders import RegionQuantizer, get_encoder
from hashlens.encoders.rotation import get_rotation
from hashlens.linalg import normalize_rows


def draw_regions(count, region_count, dim):
    """Return unit regions that share a component per image, and whose variance is uneven across coordinates."""
    rng = np.random.default_rng(0)
    regions = (rng.normal(size=(count, 1, dim)) + rng.normal(size=(count, region_count, dim))) * rng.pareto(2, dim)
    return normalize_rows(regions.astype(np.float32))


@pytest.mark.parametrize("dim", [8, 24, 32, 768])
def test_the_rotation_is_orthogonal(dim):
    np.testing.assert_allclose(get_rotation(dim) @ get_rotation(dim).T, np.eye(dim), atol=1e-5)


def test_the_rotation_and_the_record_layout_never_change():
    assert hashlib.sha256((get_rotation(768) * 4096).astype("<i4").tobytes()).hexdigest()[:16] == "59af399890f49fde"
    regions = (np.arange(16, dtype=np.float32).reshape(1, 2, 8) ** 2 % 11 - 5) / 8
    assert RegionQuantizer(8, 2).encode(regions).tobytes().hex() == "8542213be78181e79ab43300df36dc365ba4"


def test_dot_products_are_estimated_without_bias():
    quantizer, regions = RegionQuantizer(768, 49), draw_regions(20, 49, 768)
    records = quantizer.encode(regions)
    assert records.shape == (20, quantizer.record_bytes) == (20, 5574)
    decoded = quantizer.decode(records)
    np.testing.assert_allclose((decoded * regions).sum(axis=2).mean(), 1, atol=0.01)
    query = normalize_rows(np.random.default_rng(1).normal(size=768).astype(np.float32))
    assert ((decoded - regions) @ query).std() < 0.025


def test_split_gives_the_same_scores_as_decode():
    quantizer, query = RegionQuantizer(32, 5), np.linspace(-1, 1, 32, dtype=np.float32)
    records = quantizer.encode(draw_regions(6, 5, 32))[::2]
    means, scales, sign_codes = quantizer.split(records)
    signs = 2.0 * np.unpackbits(sign_codes, axis=2, bitorder="little") - 1
    scores = (means @ query)[:, None] + scales * (signs @ quantizer.rotate(query))
    np.testing.assert_allclose(scores, quantizer.decode(records) @ query, atol=1e-5)


def test_a_record_does_not_depend_on_its_batch():
    quantizer, regions = RegionQuantizer(768, 49), draw_regions(4, 49, 768)
    np.testing.assert_array_equal(quantizer.encode(regions)[2:3], quantizer.encode(regions[2:3]))


@pytest.mark.parametrize("value", [0, 0.25])
def test_constant_regions_are_restored(value):
    quantizer, regions = RegionQuantizer(16, 3), np.full((1, 3, 16), value, np.float32)
    np.testing.assert_allclose(quantizer.decode(quantizer.encode(regions)), regions, atol=1e-6)


def test_empty_and_invalid_shapes():
    assert RegionQuantizer(9, 0).encode(np.empty((3, 0, 9), np.float32)).shape == (3, 0)
    quantizer = RegionQuantizer(16, 3)
    assert quantizer.decode(quantizer.encode(np.empty((0, 3, 16), np.float32))).shape == (0, 3, 16)
    with pytest.raises(ValueError, match=r"shape \(n, 3, 16\), got \(3, 16\)"):
        quantizer.encode(np.zeros((3, 16), np.float32))
    with pytest.raises(ValueError, match="multiple of 8"):
        RegionQuantizer(9, 3)


def test_region_boxes_tile_the_image_in_row_major_order():
    boxes = get_encoder("siglip2").region_boxes
    np.testing.assert_allclose(7 * boxes[[0, 1, 7, 48]], [[0, 0, 1, 1], [1, 0, 2, 1], [0, 1, 1, 2], [6, 6, 7, 7]], 1e-6)
