import numpy as np
from PIL import Image, ImageOps

from hashlens.images import CropIndex, compute_fingerprint
from tests.images.scenes import draw_photo


def test_each_original_finds_only_its_copy():
    originals = [draw_photo(seed) for seed in range(10)]
    copies = [photo.crop((48, 0, 240, 128)).transpose(Image.Transpose(i)) for i, photo in enumerate(originals[:7])]
    copies += [ImageOps.crop(originals[7].rotate(-8), (20, 13)), ImageOps.expand(originals[8], 90, "teal")]
    fingerprints = np.array([compute_fingerprint(image) for image in originals + copies])
    index = CropIndex(fingerprints, np.arange(1, 19))
    assert list(index.find_candidates(np.arange(10), 3)) == [(row, row + 10) for row in range(9)]


def test_candidate_count_is_bounded():
    fingerprints = np.tile(compute_fingerprint(draw_photo()), (10, 1))
    candidates = list(CropIndex(fingerprints, np.arange(10)).find_candidates(np.array([4]), 3))
    assert len(set(candidates) - {(4, 4)}) == len(candidates) == 3
