"""Detection of a uniform border: a frame, a letterbox, or the plain background of a product photo or a page."""

from PIL import Image

PixelBox = tuple[int, int, int, int]

_EDGE_TOLERANCE = 12  # grey levels that an edge of a border may span, for JPEG noise
_CONTENT_CONTRAST = 28  # grey levels by which content differs from the border, above JPEG ringing
_MAX_NESTED_BORDERS = 3
_MIN_CONTENT_SIDE = 16


def find_content_box(grey: Image.Image) -> PixelBox:
    """Return the box of a mode L image that remains when its uniform borders are removed."""
    box = (0, 0, *grey.size)
    for _ in range(_MAX_NESTED_BORDERS):
        if (level := _find_border_level(grey, box)) is None:
            break
        mask = grey.crop(box).point([abs(value - level) > _CONTENT_CONTRAST for value in range(256)])
        left, top, right, bottom = mask.getbbox() or (0, 0, 0, 0)
        if min(right - left, bottom - top) < _MIN_CONTENT_SIDE:
            break
        box = (box[0] + left, box[1] + top, box[0] + right, box[1] + bottom)
    return box


def _find_border_level(grey: Image.Image, box: PixelBox) -> float | None:
    """Return the grey level of two opposite edges that are uniform and equal. One such edge alone is often the sky."""
    left, top, right, bottom = box
    rows = (left, top, right, top + 1), (left, bottom - 1, right, bottom)
    columns = (left, top, left + 1, bottom), (right - 1, top, right, bottom)
    for first, second in (rows, columns):
        values = set(grey.crop(first).tobytes() + grey.crop(second).tobytes())
        if max(values) - min(values) <= _EDGE_TOLERANCE:
            return (max(values) + min(values)) / 2
    return None
