"""GIST: the energy of each spatial frequency and orientation in each cell of a grid.

Oliva and Torralba, "Modeling the shape of the scene", IJCV 2001. It is the papers' feature for CIFAR-10.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image

from hashlens.encoders.builtin import BuiltinEncoder
from hashlens.encoders.pixels import resize_to_grayscale
from hashlens.encoders.protocols import FloatArray

SCALE_COUNT, ORIENTATION_COUNT, GRID_SIZE = 3, 8, 4


@dataclass
class GistEncoder(BuiltinEncoder):
    """The mean response of 24 Gabor filters in each cell of a 4 × 4 grid."""

    resolution: int = 64

    name = "gist"
    valid_resolutions = range(16, 257, 16)
    copy_cosine = 0.995
    dim = SCALE_COUNT * ORIENTATION_COUNT * GRID_SIZE**2

    def _embed_image(self, image: Image.Image) -> FloatArray:
        from scipy import fft

        cell_size, margin = self.resolution // GRID_SIZE, self.resolution // 8
        # Convolution by FFT is circular. Symmetric padding keeps opposite edges from influencing each other.
        padded = np.pad(resize_to_grayscale(image, self.resolution), margin, mode="symmetric")
        responses = fft.ifft2(fft.fft2(normalize_contrast(padded)) * build_gabor_bank(len(padded)), overwrite_x=True)
        energy = np.abs(responses[:, margin:-margin, margin:-margin])
        return np.ravel(energy.reshape(-1, GRID_SIZE, cell_size, GRID_SIZE, cell_size).mean(axis=(2, 4)))


def normalize_contrast(gray_levels: FloatArray) -> FloatArray:
    """Return the log intensity less its local mean, divided by its local contrast, which discounts illumination."""
    from scipy.ndimage import gaussian_filter

    sigma = len(gray_levels) / 24
    high_pass = np.log1p(255 * gray_levels)
    high_pass -= gaussian_filter(high_pass, sigma)
    return np.asarray(high_pass / (0.2 + np.sqrt(gaussian_filter(high_pass**2, sigma))))


@cache
def build_gabor_bank(side: int) -> FloatArray:
    """Return the transfer functions, of shape (24, side, side): finest scale first, and vertical stripes first."""
    axis_frequencies = np.fft.fftfreq(side)
    frequencies = axis_frequencies + 1j * axis_frequencies[:, None]
    peak_frequencies = 0.3 / 1.85 ** np.arange(SCALE_COUNT)  # cycles per pixel
    orientations = np.exp(1j * np.pi * np.arange(ORIENTATION_COUNT) / ORIENTATION_COUNT)
    radial_offsets = np.abs(frequencies) / peak_frequencies[:, None, None, None] - 1
    angular_offsets = np.angle(frequencies / orientations[:, None, None])
    gains = np.exp(-3.5 * radial_offsets**2 - 2 * np.pi * angular_offsets**2)
    return np.asarray(gains, np.float32).reshape(-1, side, side)
