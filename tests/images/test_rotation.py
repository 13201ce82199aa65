import numpy as np

from hashlens.images.alignment import build_rotation, warp_array
from hashlens.images.rotation import rotate_details


def test_rotation_matches_pillow():
    details = np.random.default_rng(0).standard_normal((3, 48, 48), np.float32)
    aspect_ratios, angles = np.array([0.5, 1, 2], np.float32), (0, -7, 14)
    expected = [
        [warp_array(detail, build_rotation(angle, aspect_ratio), fill=0) for angle in angles]
        for detail, aspect_ratio in zip(details, aspect_ratios, strict=True)
    ]
    np.testing.assert_allclose(rotate_details(details, aspect_ratios, angles), expected, atol=1e-4)
