"""The same-photo matcher: it aligns the thumbnails of two fingerprints and correlates their detail.

A grid search over crops, angles and orientations proposes transforms, and Lucas-Kanade refines the best of them.
"""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from hashlens.images.alignment import (
    ORIENTATIONS,
    Transform,
    build_rotation,
    find_common_crop,
    refine_transform,
)
from hashlens.images.details import (
    DETAIL_SIDE,
    build_crop,
    compute_crop_spectra,
    compute_oriented_spectra,
    decode_common_details,
    decode_details,
    list_intervals,
)
from hashlens.images.fingerprint import (
    FINGERPRINT_VERSION,
    HASH_BYTES,
    MAX_COPY_DISTANCE,
    Fingerprints,
    Floats,
    decode_aspect_ratios,
    get_fingerprint_versions,
)
from hashlens.images.rotation import rotate_details
from hashlens.linalg import normalize_rows

Thresholds = tuple[tuple[float, float], ...]  # alternative pairs of minimum significance and minimum correlation

_SEARCH_ANGLES = (0, -7, 7, -14, 14)
_SEARCH_INTERVALS = list_intervals(step=1 / 12, max_step_count=5)
_TEMPLATE_INTERVALS = ((0.0, 1.0), (0.0, 0.7))  # the centre alone avoids the empty corners of a rotated image
_REFINED_COUNT = 3
_CUTOFFS = (14, 20, 24, 32, 32)
_MIN_OVERLAP = 0.2
_WINDOW = np.hanning(DETAIL_SIDE + 2)[1:-1].astype(np.float32) ** 0.25
_TAPER = np.outer(_WINDOW, _WINDOW)

# Unrelated photos reach a significance of about 6. A smooth image has few independent samples, so even its copy has a
# low significance, and needs a higher correlation instead.
_SAME: Thresholds = ((10, 0.8), (8, 0.85), (6.5, 0.95))
_UNCERTAIN: Thresholds = ((6.5, 0.5), (5.5, 0.55), (5, 0.8), (0, 0.95))
_SAME_VERSION_1: Thresholds = ((9, 0.45),)
# Simple shapes, such as two handwritten digits, have few independent samples too, and correlate above 0.9.
_COPY: Thresholds = ((12, 0.75), (10, 0.85), (8, 0.93), (0, 0.97))
_MIN_COPY_SEARCH_SCORE = 0.7
_COPY_CUTOFFS = (14, 24, 32)


class Match(Enum):
    """Whether two fingerprints are of the same photo."""

    SAME = "same"
    UNCERTAIN = "uncertain"
    DIFFERENT = "different"


class Alignment(NamedTuple):
    """A transform from the first image's content to the second's, and how well their detail then agrees."""

    significance: float  # Fisher's z: in standard deviations of the correlation of unrelated images
    correlation: float
    transform: Transform

    def meets_thresholds(self, thresholds: Thresholds) -> bool:
        """Return whether any one of `thresholds` is reached."""
        return any(self.significance >= z and self.correlation >= r for z, r in thresholds)


def match_fingerprints(old: Fingerprints, new: Fingerprints) -> Match:
    """Return whether `old` and `new` are of the same photo, allowing for the edits that a photo editor makes.

    A version 1 fingerprint, padded with zeros, holds too little to prove a difference: it is SAME or UNCERTAIN.
    """
    pair = np.stack([old, new])
    hashes = np.unpackbits(pair[:, :HASH_BYTES], axis=1)
    if get_fingerprint_versions(pair).min() < FINGERPRINT_VERSION:
        is_copy = hashes.any(axis=1).all() and np.count_nonzero(hashes[0] != hashes[1]) <= MAX_COPY_DISTANCE
        return (
            Match.SAME if is_copy or align_fingerprints(old, new).meets_thresholds(_SAME_VERSION_1) else Match.UNCERTAIN
        )
    if np.array_equal(old, new):  # only the metadata changed, unless both images are flat
        return Match.SAME if hashes.any() else Match.UNCERTAIN
    alignment = align_fingerprints(old, new)
    if alignment.meets_thresholds(_SAME):
        return Match.SAME
    return Match.UNCERTAIN if alignment.meets_thresholds(_UNCERTAIN) or not hashes.any() else Match.DIFFERENT


def may_be_copies(first: Fingerprints, second: Fingerprints) -> bool:
    """Return False if the fingerprints rule out that the images are copies. A version 1 fingerprint never does."""
    is_version_1 = get_fingerprint_versions(np.stack([first, second])).min() < FINGERPRINT_VERSION
    return bool(is_version_1) or find_copy_transform(first, second) is not None


def find_copy_transform(first: Fingerprints, second: Fingerprints) -> Transform | None:
    """Return the transform from the first image's content to the second's, or None if they differ too much for copies.

    The grid search ranks a copy's transform first, so unlike `align_fingerprints` this refines only one proposal.
    """
    pair = np.stack([first, second])
    details = decode_details(pair)
    score, transform = _propose_transforms(pair, details)[0]
    if score < _MIN_COPY_SEARCH_SCORE:
        return None
    alignment = _refine_alignment(pair, details, transform, _COPY_CUTOFFS)
    return alignment.transform if alignment.meets_thresholds(_COPY) else None


def align_fingerprints(first: Fingerprints, second: Fingerprints) -> Alignment:
    """Return the best alignment of two fingerprints. Either image may be the cropped one."""
    pair = np.stack([first, second])
    details = decode_details(pair)
    proposals = _propose_transforms(pair, details)[:_REFINED_COUNT]
    alignments = (_refine_alignment(pair, details, transform, _CUTOFFS) for _, transform in proposals)
    best = max(alignments, key=lambda alignment: alignment.significance)
    if best.correlation > 0.5 and not best.meets_thresholds(_SAME):
        best = _refine_on_overlap(pair, _refine_on_overlap(pair, best))
    return best


def _propose_transforms(pair: Fingerprints, details: Floats) -> list[tuple[float, Transform]]:
    """Return the grid search's correlations and transforms, with each image as the template, the best first."""
    aspect_ratios = decode_aspect_ratios(pair)
    rotated = rotate_details(details, aspect_ratios, _SEARCH_ANGLES)
    proposals = [
        (score, transform if template == 0 else np.linalg.inv(transform))
        for template in (0, 1)
        for score, transform in _search_crops(details[template], rotated[1 - template], aspect_ratios[1 - template])
    ]
    return sorted(proposals, key=lambda proposal: -proposal[0])


def _refine_alignment(pair: Fingerprints, details: Floats, transform: Transform, cutoffs: tuple[int, ...]) -> Alignment:
    """Return the alignment that is nearest to `transform`."""
    if abs(np.linalg.det(transform)) <= 1:
        transform = refine_transform(details[0], details[1], transform, cutoffs)
    else:  # the template must be the cropped image, so that the source covers it
        transform = np.linalg.inv(refine_transform(details[1], details[0], np.linalg.inv(transform), cutoffs))
    return _score_alignment(pair, transform)


def _refine_on_overlap(pair: Fingerprints, alignment: Alignment) -> Alignment:
    """Refine again on the details of the overlap alone, which content outside it does not bias."""
    common = find_common_crop(alignment.transform)
    template, source = decode_common_details(pair, (common, alignment.transform @ common))
    step = refine_transform(template, source, np.eye(3), _CUTOFFS)
    refined = _score_alignment(pair, alignment.transform @ common @ step @ np.linalg.inv(common))
    return refined if refined.significance > alignment.significance else alignment


def _score_alignment(pair: Fingerprints, transform: Transform) -> Alignment:
    """Correlate the details of a rectangle that both images cover."""
    common = find_common_crop(transform)
    transforms = common, transform @ common
    if min(abs(np.linalg.det(crop)) for crop in transforms) < _MIN_OVERLAP:
        return Alignment(0, 0, transform)
    common_details = decode_common_details(pair, transforms) * _TAPER
    correlation = float(np.vdot(*normalize_rows(common_details.reshape(2, -1))))
    # Bartlett's formula for the number of independent samples, which is small for a smooth or striped image.
    powers = normalize_rows(np.abs(np.fft.fft2(common_details)).reshape(2, -1)) ** 2
    sample_count = 1 / max(powers[0] @ powers[1], 1 / DETAIL_SIDE**2)
    return Alignment(float(np.arctanh(np.clip(correlation, 0, 0.999)) * np.sqrt(sample_count)), correlation, transform)


def _search_crops(template: Floats, rotated: Floats, aspect_ratio: float) -> Iterator[tuple[float, Transform]]:
    """Yield the correlation and transform of the source's crop that best fits each template interval.

    `rotated` is the source at each of `_SEARCH_ANGLES`.
    """
    targets = np.concatenate([compute_oriented_spectra(template[None], span)[0] for span in _TEMPLATE_INTERVALS])
    # One angle at a time, the spectra fit in the CPU cache.
    scores = np.stack(
        [
            targets @ compute_crop_spectra(source[None], _SEARCH_INTERVALS).reshape(-1, targets.shape[1]).T
            for source in rotated
        ],
        axis=1,
    ).reshape(len(_TEMPLATE_INTERVALS), len(ORIENTATIONS), len(rotated), len(_SEARCH_INTERVALS), -1)
    for interval, grid in zip(_TEMPLATE_INTERVALS, scores, strict=True):
        orientation, angle, row, column = np.unravel_index(grid.argmax(), grid.shape)
        rotation = build_rotation(_SEARCH_ANGLES[angle], aspect_ratio)
        to_source = rotation @ build_crop(_SEARCH_INTERVALS[row], _SEARCH_INTERVALS[column])
        yield float(grid.max()), to_source @ ORIENTATIONS[orientation] @ np.linalg.inv(build_crop(interval, interval))
