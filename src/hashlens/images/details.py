"""The detail of a fingerprint's thumbnail, and the coarse spectra of its crops.

The detail is the whitened luma divided by its local contrast, which exposure and colour edits do not change.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from hashlens.images.alignment import ORIENTATIONS, Transform, orient_spectra, warp_array
from hashlens.images.fingerprint import FREQUENCY_COUNT, Fingerprints, Floats, build_dct_basis, decode_spectra
from hashlens.linalg import normalize_rows

Interval = tuple[float, float]  # the centre and the size of a crop along one axis, as fractions of the side

DETAIL_SIDE = 48
COARSE_FREQUENCIES = 10

_AXIS_WEIGHT = 0.5  # of the purely horizontal and vertical frequencies, which a horizon would let dominate
_ROLL_OFF = 30  # suppresses ringing, and the frequencies that a crop has but its original does not


def decode_details(fingerprints: Fingerprints, *, coarse: bool = False) -> Floats:
    """Return the detail (n, 48, 48) of (n, 400) fingerprints. That of a flat image is zero.

    A `coarse` detail is smoother and less normalized: it tells images apart less well, but a crop changes it less.
    """
    return _synthesize_details(decode_spectra(fingerprints), *((15, 5, 0.3) if coarse else (_ROLL_OFF, 7, 0.05)))


def decode_common_details(pair: Fingerprints, transforms: Sequence[Transform]) -> Floats:
    """Return the details (2, 48, 48) of the part of each image that its transform maps to.

    Whitening is not local, so a crop of a detail is not the detail of the crop. This crops the luma first, and keeps
    only the frequencies that both images have.
    """
    radii = np.hypot(*np.indices((FREQUENCY_COUNT,) * 2, np.float32))
    basis = build_dct_basis(FREQUENCY_COUNT, 2 * DETAIL_SIDE)
    lumas = basis.T @ (decode_spectra(pair) / radii.clip(1)) @ basis
    crops = np.stack([warp_array(luma, transform, fill=0) for luma, transform in zip(lumas, transforms, strict=True)])
    scale = min(1, *(math.sqrt(abs(np.linalg.det(transform))) for transform in transforms))
    spectra = basis @ crops @ basis.T * radii
    spectra[:, 0] *= _AXIS_WEIGHT
    spectra[:, :, 0] *= _AXIS_WEIGHT
    return _synthesize_details(spectra, scale * _ROLL_OFF, 7, 0.05)


def _synthesize_details(spectra: Floats, roll_off: float, contrast_roll_off: float, floor_share: float) -> Floats:
    """Return the details of whitened `spectra`. Both roll-offs are the frequencies of Gaussian low-pass filters."""
    frequencies = np.arange(FREQUENCY_COUNT, dtype=np.float32)[:, None]
    basis = build_dct_basis(FREQUENCY_COUNT, DETAIL_SIDE)
    synthesis = basis * np.exp(-((frequencies / roll_off) ** 2))
    blur = basis.T @ (basis * np.exp(-((frequencies / contrast_roll_off) ** 2)))
    whitened = synthesis.T @ spectra @ synthesis
    energy = whitened**2
    floor = floor_share * energy.mean(axis=(1, 2), keepdims=True) + 1  # keeps quantization noise in flat areas small
    return np.asarray(whitened / np.sqrt(blur @ energy @ blur + floor), np.float32)


def compute_crop_spectra(details: Floats, intervals: tuple[Interval, ...]) -> Floats:
    """Return the unit-length coarse spectra (n, rows, columns, 100) of the crops to every pair of `intervals`."""
    basis = _build_crop_basis(intervals)
    half_transformed = (basis @ details).reshape(-1, DETAIL_SIDE)  # so that the second product is one BLAS call
    spectra = (half_transformed @ basis.T).reshape(len(details), *(len(intervals), COARSE_FREQUENCIES) * 2)
    return normalize_rows(spectra.swapaxes(2, 3).reshape(len(details), len(intervals), len(intervals), -1))


def compute_oriented_spectra(details: Floats, interval: Interval = (0.0, 1.0)) -> Floats:
    """Return the unit-length coarse spectra (n, 8, 100) of one crop in each of `ORIENTATIONS`."""
    spectra = compute_crop_spectra(details, (interval,)).reshape(-1, COARSE_FREQUENCIES, COARSE_FREQUENCIES)
    return orient_spectra(spectra).reshape(len(details), len(ORIENTATIONS), -1)


def build_crop(vertical: Interval, horizontal: Interval) -> Transform:
    """Return the transform from a crop to its image."""
    return np.array([[horizontal[1], 0, horizontal[0]], [0, vertical[1], vertical[0]], [0, 0, 1]])


def list_intervals(step: float, max_step_count: int) -> tuple[Interval, ...]:
    """Return every crop of one axis that removes at most `max_step_count` times `step` from its two ends together."""
    cuts = range(max_step_count + 1)
    return tuple(((start - cut / 2) * step, 1 - cut * step) for cut in cuts for start in range(cut + 1))


@cache
def _build_crop_basis(intervals: tuple[Interval, ...]) -> Floats:
    """Return the (len(intervals) · 10, 48) matrix that crops one axis of a detail and takes its coarse DCT."""
    samples = (np.arange(DETAIL_SIDE) + 0.5) / DETAIL_SIDE - 0.5
    positions = np.array([centre + size * samples for centre, size in intervals])
    interpolation = (1 - DETAIL_SIDE * np.abs(positions[..., None] - samples)).clip(0)
    return np.concatenate(build_dct_basis(COARSE_FREQUENCIES, DETAIL_SIDE) @ interpolation, dtype=np.float32)
