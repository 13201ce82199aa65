"""A 400-byte summary of an image's pixels, from which the same photo is recognised after an edit.

Version 2 layout:

    0..31     perceptual hash: the signs of the lowest 16 × 16 DCT frequencies. This is all of version 1.
    32        the version; 0 in a version 1 fingerprint that was padded with zeros
    33        log2 of the content's aspect ratio, in 32nds, offset by 128
    34..45    for each of 12 frequency bands, log2 of its largest coefficient, in 8ths
    46..399   the lowest 708 DCT coefficients of the content's luma, 4 bits each: a thumbnail of about 30 × 30 pixels

The content is the image without its uniform borders. Nothing here depends on an encoder.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hashlens.images.borders import find_content_box

Fingerprints = NDArray[np.uint8]  # (..., FINGERPRINT_BYTES)
Floats = NDArray[np.float32]

FINGERPRINT_VERSION = 2
FINGERPRINT_BYTES = 400
FINGERPRINT_MIN_SIDE = 128
HASH_BYTES = 32
MAX_COPY_DISTANCE = 28  # in bits of the hash, for a resized or recompressed copy; unrelated images differ in about 128
FREQUENCY_COUNT = 32

_SIDE = 64
_BANDS = (12, 59)
_VERSION, _ASPECT, _SCALES, _LEVELS = 32, 33, slice(34, 46), slice(46, 400)
_COMPANDING = 1.5  # DCT coefficients are heavy-tailed, so the quantizer's steps are finer near zero

_HASH_BASIS = np.cos(np.pi * np.outer(np.arange(1, 17), np.arange(_SIDE) + 0.5) / _SIDE)
_HASH_ORDER = np.argsort(np.add.outer(np.arange(16), np.arange(16)).ravel(), kind="stable")
_HASHED = (_HASH_ORDER // 16 + 1) * FREQUENCY_COUNT + _HASH_ORDER % 16 + 1
_SQUARED_RADII = np.add.outer(np.arange(FREQUENCY_COUNT) ** 2, np.arange(FREQUENCY_COUNT) ** 2).ravel()
_LOWEST = np.argsort(_SQUARED_RADII, kind="stable")[1 : 1 + _BANDS[0] * _BANDS[1]]
# Horizons and verticals make the coefficients on the two axes much larger, so those share the first band's scale.
_STORED = _LOWEST[np.argsort((_LOWEST >= FREQUENCY_COUNT) & (_LOWEST % FREQUENCY_COUNT > 0), kind="stable")]
_WHITENING = np.sqrt(_SQUARED_RADII[_STORED], dtype=np.float32)  # a photo's amplitudes fall as 1 / frequency


@cache
def build_dct_basis(frequency_count: int, side: int) -> Floats:
    """Return the first `frequency_count` rows of the orthonormal DCT-II matrix for `side` samples."""
    basis = np.cos(np.pi * np.outer(np.arange(frequency_count), np.arange(side) + 0.5) / side)
    return np.asarray(basis / np.linalg.norm(basis, axis=1, keepdims=True), np.float32)


def compute_fingerprint(image: Image.Image) -> Fingerprints:
    """Return the fingerprint of an upright image, decoded with a `min_side` of at least `FINGERPRINT_MIN_SIDE`."""
    grey = image.convert("L")
    left, top, right, bottom = box = find_content_box(grey)
    frame = _resize_to_array(grey)
    content = frame if box == (0, 0, *grey.size) else _resize_to_array(grey.crop(box))
    basis = build_dct_basis(FREQUENCY_COUNT, _SIDE)
    bands = ((basis @ (content - content.mean()) @ basis.T).ravel()[_STORED] * _WHITENING).reshape(_BANDS)
    exponents = np.ceil(8 * np.log2(np.abs(bands).max(axis=1, keepdims=True).clip(1)))
    magnitudes = np.rint(7 * (np.abs(bands) / 2 ** (exponents / 8)) ** (1 / _COMPANDING))
    levels = (7 + np.sign(bands) * magnitudes).astype(np.uint8).ravel()

    fingerprint = np.empty(FINGERPRINT_BYTES, np.uint8)
    fingerprint[:HASH_BYTES] = _compute_perceptual_hash(frame)
    fingerprint[_VERSION] = FINGERPRINT_VERSION
    fingerprint[_ASPECT] = np.clip(round(128 + 32 * np.log2((right - left) / (bottom - top))), 0, 255)
    fingerprint[_SCALES] = exponents.ravel()
    fingerprint[_LEVELS] = levels[::2] | levels[1::2] << 4
    return fingerprint


def get_fingerprint_versions(fingerprints: Fingerprints) -> NDArray[np.uint8]:
    """Return the version of each fingerprint."""
    return np.maximum(fingerprints[..., _VERSION], 1)


def decode_aspect_ratios(fingerprints: Fingerprints) -> Floats:
    """Return the content's width over its height. Version 1 does not store it, and gets 1."""
    return np.exp2((fingerprints[..., _ASPECT].astype(np.float32) - 128) / 32 * (fingerprints[..., _VERSION] > 0))


def decode_spectra(fingerprints: Fingerprints) -> Floats:
    """Return the whitened DCT spectra (n, 32, 32) of (n, 400) fingerprints."""
    packed = fingerprints[:, _LEVELS]
    levels = np.stack([packed & 15, packed >> 4], axis=-1).reshape(-1, *_BANDS)
    steps = np.arange(-7, 9, dtype=np.float32) / 7
    scales = np.exp2(fingerprints[:, _SCALES, None].astype(np.float32) / 8)
    bands = (np.sign(steps) * np.abs(steps) ** _COMPANDING)[levels] * scales
    spectra = np.zeros((len(fingerprints), FREQUENCY_COUNT**2), np.float32)
    spectra[:, _STORED] = bands.reshape(-1, len(_STORED))
    if (rows := np.flatnonzero(fingerprints[:, _VERSION] == 0)).size:
        # A whitened spectrum is nearly flat, so the signs of version 1 approximate it, at any amplitude.
        bits = np.unpackbits(fingerprints[rows, :HASH_BYTES], axis=1, bitorder="little")
        spectra[rows] = 0
        spectra[np.ix_(rows, _HASHED)] = np.where(bits, 1000, -1000) * bits.any(axis=1, keepdims=True)
    return spectra.reshape(-1, FREQUENCY_COUNT, FREQUENCY_COUNT)


def _resize_to_array(grey: Image.Image) -> NDArray[np.float64]:
    return np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR), np.float64)


def _compute_perceptual_hash(frame: NDArray[np.float64]) -> NDArray[np.uint8]:
    """Return all zeros for a flat or striped image, whose signs would be rounding noise."""
    spectrum = (_HASH_BASIS @ frame @ _HASH_BASIS.T).ravel()[_HASH_ORDER]
    return np.packbits((spectrum > 0) & (np.median(np.abs(spectrum)) > 1e-3), bitorder="little")
