"""Small generated image directories, and helpers that read a collection."""

import io

import numpy as np
from PIL import Image

from tests.images.scenes import draw_photo, encode_image

CLASSES = ("cat", "dog", "fox")
FAST_SETTINGS = {"encoder": "pixels", "resolution": 8}


def make_image_bytes(kind, seed, size=32, file_format="PNG"):
    """Return an image file's bytes. Images of one `kind` share a pattern, and each seed has its own noise."""
    pattern = np.random.default_rng(1000 + kind).uniform(0, 255, (8, 8, 1))
    pixels = pattern + np.random.default_rng([kind, seed]).normal(0, 45, (8, 8, 1))
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8).repeat(3, axis=2))
    image.resize((size, size), Image.Resampling.NEAREST).save(file := io.BytesIO(), file_format)
    return file.getvalue()


def write_file(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def write_album(directory, per_class=20):
    """Write cat/0.png, cat/1.png, ... dog/0.png, ..."""
    for kind, name in enumerate(CLASSES):
        for seed in range(per_class):
            write_file(directory / name / f"{seed}.png", make_image_bytes(kind, seed))
    return directory


def annotate_album(collection):
    """Make the first five images of each class positives of its label, and negatives of the two others."""
    for label in CLASSES:
        for directory in CLASSES:
            collection.label([f"{directory}/{seed}.png" for seed in range(5)], label, present=directory == label)


def get_paths(items):
    return [item.path for item in items]


def get_annotations(collection):
    """Return (positives, negatives) for each searchable path that has any."""
    return {item.path: (item.labels, item.without) for item in collection.browse(10**6) if item.labels or item.without}


def make_photo_bytes(seed, brightness=1.0):
    """Return a PNG with enough detail for the same-photo matcher. Another `brightness` is an edit of the same photo."""
    return encode_image(draw_photo(seed, (96, 64)).point(lambda value: value * brightness))


def import_text(collection, path, text, **options):
    path.write_text(text, "utf-8")
    return collection.import_labels(path, **options)


def export_text(collection):
    collection.export_labels(text := io.StringIO())
    return text.getvalue()


def get_training_values(collection):
    """Return what a hasher is fitted on, for a small collection: {(path, label): 1, 0 or "weak"}."""
    labels = collection.training_set()[1]
    paths = [path for _, path in sorted({item.row: item.path for item in collection.browse(1000)}.items())]
    is_weak = np.zeros_like(labels.matrix) if labels.weak is None else labels.weak
    return {
        (paths[labels.rows[i]], str(labels.classes[j])): "weak" if is_weak[i, j] else int(labels.matrix[i, j])
        for i, j in np.argwhere(labels.matrix >= 0)
    }
