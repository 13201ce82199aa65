"""Whether two decoded images are copies: the strict form of the same-photo matcher.

Fingerprints cannot tell a copy from a colour variant, from another invoice on the same template, or from the next frame
of a burst. Here the images are aligned to a fraction of a pixel, and no region of their overlap may differ.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFilter

from hashlens.images.alignment import Transform, refine_transform, warp_image
from hashlens.images.borders import PixelBox, find_content_box
from hashlens.images.decoding import open_picture
from hashlens.images.details import build_crop
from hashlens.images.fingerprint import Fingerprints, Floats, compute_fingerprint
from hashlens.images.formats import Source
from hashlens.images.matching import find_copy_transform

_MAX_SIDE = 1024  # enough to read the digits on a page
_PREVIEW_SIDE = 192
_MAX_PREVIEW_DIFFERENCE = 1.25
_REFINEMENT_SIDE = 128
_BLUR_SHARE = 1 / 80  # of the longer side, within the next limits: a larger radius would erase the detail of an icon
_MIN_BLUR_RADIUS, _MAX_BLUR_RADIUS = 0.4, 1.2
_BLOCK_SIDE = 3  # differences are measured in overlapping windows of 2 × 2 blocks
_MARGIN = 4  # pixels at the edge of the overlap, where resampling and a border's ringing differ
_LUMA_NOISE, _CHROMA_NOISE = 10, 12  # RMS levels of 255 that compression may add
_CONTRAST_SHARE = 0.35  # of a window's standard deviation, which resampling may add


@dataclass(frozen=True)
class ComparableImage:
    """A decoded image, with what every comparison needs of it."""

    image: Image.Image
    content_box: PixelBox
    fingerprint: Fingerprints
    is_plain: bool  # a third of it has one grey level, as in a page, a logo or a product photo

    @property
    def border_level(self) -> int | None:
        """The grey level of the border, if there is one."""
        has_border = self.content_box != (0, 0, *self.image.size)
        return self.image.crop((0, 0, 1, 1)).convert("L").tobytes()[0] if has_border else None


def open_comparable_image(source: Source) -> ComparableImage:
    """Decode `source` for `are_copies`. Raises `UnreadableImageError` as `open_picture` does."""
    image = open_picture(source, _MAX_SIDE * 2 // 3)
    image.thumbnail((_MAX_SIDE, _MAX_SIDE), Image.Resampling.LANCZOS)
    grey = image.convert("L")
    is_plain = np.convolve(grey.histogram(), np.ones(5)).max() > grey.width * grey.height / 3
    return ComparableImage(image, find_content_box(grey), compute_fingerprint(image), bool(is_plain))


def are_copies(first: ComparableImage, second: ComparableImage) -> bool:
    """Return whether the images differ only by geometry, a border, compression, or a photo's exposure or greyscale."""
    if (transform := find_copy_transform(first.fingerprint, second.fingerprint)) is None:
        return False
    levels = first.border_level, second.border_level
    if levels[0] is not None and levels[1] is not None and abs(levels[0] - levels[1]) <= _LUMA_NOISE:
        # Both have the same background, so content that only one has there, such as a last line, is a difference.
        images = first.image, second.image
        transform = _map_content_to_frame(second) @ transform @ np.linalg.inv(_map_content_to_frame(first))
    else:
        images = first.image.crop(first.content_box), second.image.crop(second.content_box)
    transform = refine_transform(_extract_detail(images[0]), _extract_detail(images[1]), transform, (48, 80, 80))
    is_plain = first.is_plain and second.is_plain
    # Most lookalikes already differ in a preview. That of a narrow strip has too few pixels to compare.
    if all(max(image.size) >= 2 * _PREVIEW_SIDE and max(image.size) <= 4 * min(image.size) for image in images):
        template, source = map(_reduce_to_preview, images)
        if _measure_difference(template, source, transform, is_plain) > _MAX_PREVIEW_DIFFERENCE:
            return False
    return _measure_difference(*images, transform, is_plain) <= 1


def _reduce_to_preview(image: Image.Image) -> Image.Image:
    width, height = (max(1, round(side * _PREVIEW_SIDE / max(image.size))) for side in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1.5)


def _measure_difference(template: Image.Image, source: Image.Image, transform: Transform, is_plain: bool) -> float:
    """Return the largest local difference of the aligned images, relative to what is allowed for copies."""
    *aligned, overlap = _align_images(template, source, transform)
    if not overlap.any():
        return np.inf
    if is_plain:  # a tone curve would turn a black product into a grey one
        return _measure_local_difference(aligned[0], aligned[1], overlap)
    if any(_is_greyscale(image) for image in aligned):
        aligned = [image.convert("L").convert("RGB") for image in aligned]
    darker, brighter = sorted(aligned, key=lambda image: np.asarray(image)[::4, ::4][overlap[::4, ::4]].sum())
    return _measure_local_difference(_match_exposure(darker, brighter, overlap), brighter, overlap)


def _map_content_to_frame(comparable: ComparableImage) -> Transform:
    left, top, right, bottom = np.divide(comparable.content_box, comparable.image.size * 2)
    return build_crop(((top + bottom - 1) / 2, bottom - top), ((left + right - 1) / 2, right - left))


def _align_images(
    template: Image.Image, source: Image.Image, transform: Transform
) -> tuple[Image.Image, Image.Image, np.ndarray]:
    """Return both images on one pixel grid, at the lower of their resolutions, and the overlap's mask."""
    # The source pixels that one template pixel spans, along each axis of the template.
    steps = np.linalg.norm(np.array(source.size)[:, None] * transform[:2, :2], axis=0) / template.size
    width, height = np.rint(template.size * steps.clip(max=1)).astype(int).clip(1).tolist()
    template = template.resize((width, height), Image.Resampling.LANCZOS)
    extent = np.linalg.norm(np.array([width, height])[:, None] * np.linalg.inv(transform[:2, :2]), axis=0)
    source = source.resize(np.minimum(source.size, np.ceil(extent)).astype(int).tolist(), Image.Resampling.LANCZOS)

    interior = Image.new("L", source.size)
    interior.paste(255, (_MARGIN, _MARGIN, source.width - _MARGIN, source.height - _MARGIN))
    overlap = np.zeros((height, width), bool)
    inner = (slice(_MARGIN, -_MARGIN),) * 2
    overlap[inner] = np.asarray(warp_image(interior, transform, template.size))[inner] == 255
    return template, warp_image(source, transform, template.size), overlap


def _extract_detail(image: Image.Image) -> Floats:
    grey = image.convert("L").resize((_REFINEMENT_SIDE,) * 2, Image.Resampling.BILINEAR)
    difference = np.asarray(grey, np.float32) - np.asarray(grey.filter(ImageFilter.GaussianBlur(2)))
    return np.asarray(np.tanh(difference / 16), np.float32)  # so that an edge that only one image has weighs little


def _is_greyscale(image: Image.Image) -> bool:
    return bool(np.ptp(np.asarray(image)[::8, ::8], axis=-1).max() <= 3)


def _match_exposure(darker: Image.Image, brighter: Image.Image, overlap: np.ndarray) -> Image.Image:
    """Return `darker` after the smooth tone curve, the same for all channels, that best predicts `brighter`."""
    inputs, outputs = (np.asarray(image.reduce(4))[overlap[::4, ::4]].ravel() for image in (darker, brighter))
    is_unclipped = outputs < 245
    counts, sums = (np.bincount(inputs[is_unclipped], weights, 256) for weights in (None, outputs[is_unclipped]))
    levels = np.arange(256)
    basis = (levels[:, None] / 255) ** np.array([0, 0.5, 1, 2])
    curve = basis @ np.linalg.lstsq(basis.T @ (basis * counts[:, None]), basis.T @ sums)[0]
    curve = np.maximum.accumulate(curve.clip(levels / 2 - 25, 2 * levels + 25))  # about one stop either way
    return darker.point(np.rint(curve).clip(0, 255).astype(int).tolist() * 3)


def _measure_local_difference(first: Image.Image, second: Image.Image, overlap: np.ndarray) -> float:
    radius = min(max(_BLUR_SHARE * max(first.size), _MIN_BLUR_RADIUS), _MAX_BLUR_RADIUS)
    blurred = (image.filter(ImageFilter.GaussianBlur(radius)).convert("YCbCr") for image in (first, second))
    ours, theirs = (np.array(image.split(), np.float32) for image in blurred)
    is_inside = _average_windows(overlap, _BLOCK_SIDE) > 0.999
    if not is_inside.any():
        return np.inf
    mean = (ours + theirs) / 2  # chroma edges count too: where subsampled chroma bleeds, RGB clips and luma changes
    variance = _average_windows((mean**2).sum(axis=0), _BLOCK_SIDE)
    variance = variance - sum(_average_windows(plane, _BLOCK_SIDE) ** 2 for plane in mean)
    luma_error = _average_windows((ours[0] - theirs[0]) ** 2, _BLOCK_SIDE)
    luma = np.sqrt(luma_error / (_LUMA_NOISE**2 + _CONTRAST_SHARE**2 * variance))[is_inside].max()
    # JPEG stores chroma coarsely, so it is compared as the mean of larger windows.
    chroma = np.hypot(*(_average_windows((ours[i] - theirs[i]) * overlap, 4 * _BLOCK_SIDE) for i in (1, 2)))
    return float(max(luma, chroma.max(initial=0) / _CHROMA_NOISE))


def _average_windows(values: np.ndarray, block_side: int) -> Floats:
    """Return the mean of each window of 2 × 2 blocks, at a stride of one block."""
    blocks = np.asarray(Image.fromarray(values.astype(np.float32)).reduce(block_side))
    return np.asarray((blocks[:-1, :-1] + blocks[:-1, 1:] + blocks[1:, :-1] + blocks[1:, 1:]) / 4, np.float32)
