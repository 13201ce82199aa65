"""Conversions between boxes and the regions of an encoder."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hashlens.collection.learning.features import Floats
from hashlens.collection.storage.records import Box

PEAK_FRACTION = 0.55  # a region adds to a box if its score is this far from its image's median toward the maximum
CHUNK_ROWS = 4096


def compute_region_shares(region_boxes: Floats, boxes: Sequence[Box]) -> Floats:
    """Return weights that sum to 1, proportional to the area of each region that `boxes` cover."""
    corners = np.array(boxes)[:, None]
    sides = np.minimum(corners[..., 2:], region_boxes[:, 2:]) - np.maximum(corners[..., :2], region_boxes[:, :2])
    areas = sides.clip(min=0).prod(axis=2).max(axis=0) + 1e-30  # uniform if the boxes meet no region
    return np.asarray(areas / areas.sum(), np.float32)


def locate_boxes(region_boxes: Floats, region_scores: Floats) -> list[Box]:
    """Return for each image the rectangle of regions with the largest sum of thresholded scores."""
    rectangles, is_inside = _enumerate_rectangles(region_boxes)
    medians, peaks = np.median(region_scores, axis=1), region_scores.max(axis=1)
    gains = region_scores - (medians + PEAK_FRACTION * (peaks - medians))[:, None]
    choices = [(gains[start : start + CHUNK_ROWS] @ is_inside).argmax(1) for start in range(0, len(gains), CHUNK_ROWS)]
    return [(left, top, right, bottom) for chunk in choices for left, top, right, bottom in rectangles[chunk].tolist()]


def _enumerate_rectangles(region_boxes: Floats) -> tuple[NDArray[np.float64], Floats]:
    """Return each rectangle from one region's top left to another's bottom right, and which regions it contains."""
    boxes = region_boxes.astype(np.float64).round(4)
    first, second = np.nonzero((boxes[:, None] <= boxes).all(axis=2))
    rectangles = np.hstack([boxes[first, :2], boxes[second, 2:]])
    is_inside = (boxes[:, None, :2] >= rectangles[:, :2]) & (boxes[:, None, 2:] <= rectangles[:, 2:])
    return rectangles, is_inside.all(axis=2).astype(np.float32)
