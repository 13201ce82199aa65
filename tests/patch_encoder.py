"""An encoder with regions and text whose embeddings are known, and images for it.

An image is a 4 × 4 grid of cells. A cell's red level is the number of the object that it shows, and its other two
channels seed the noise of its embedding.
"""

import io
import zlib

import numpy as np
from PIL import Image

from hashlens.collection.learning.text_prior import NEUTRAL_PHRASES
from hashlens.encoders import Embeddings, InvalidTextError, TextEncoder
from hashlens.linalg import normalize_rows
from tests.albums import write_file

OBJECTS = ("kite", "boat", "lamp")
SIDE, CELL_PIXELS, DIM, LEVEL_STEP = 4, 32, 128, 8
BACKGROUND_COUNT = 24
BASIS = np.linalg.qr(np.random.default_rng(0).standard_normal((DIM, DIM), np.float32))[0]
SHARED_DIRECTION = BASIS[31]  # every region has some of it


def get_direction(word):
    """Objects and backgrounds have the first basis vectors, and any other word one of the rest."""
    if word in NEUTRAL_PHRASES:
        return SHARED_DIRECTION
    return BASIS[OBJECTS.index(word) if word in OBJECTS else 32 + zlib.crc32(word.encode()) % (DIM - 32)]


class PatchEncoder(TextEncoder):
    name, dim, signature, resolution = "patches", DIM, "patches-v1", SIDE * CELL_PIXELS
    logit_scale, logit_bias = 20.0, -5.0
    region_boxes = np.float32([(x, y, x + 1, y + 1) for y in range(SIDE) for x in range(SIDE)]) / SIDE

    def encode_batch(self, images):
        regions = []
        for image in images:
            cells = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.NEAREST)).reshape(-1, 3)
            noise = np.random.default_rng(cells.ravel().tolist()).standard_normal((len(cells), DIM), np.float32)
            regions.append(normalize_rows(BASIS[cells[:, 0] // LEVEL_STEP] + 0.25 * SHARED_DIRECTION + 0.03 * noise))
        return Embeddings(normalize_rows(np.mean(regions, axis=1)), np.array(regions))

    def encode_text(self, texts):
        if any(len(text) > 40 for text in texts):
            raise InvalidTextError("The phrase is too long.")
        return np.array([get_direction(text.lower()) for text in texts])


def write_scenes(directory, count=240):
    """Write images in which each object fills one cell with probability 0.15. Return {object: {path: its box}}."""
    random, truth = np.random.default_rng(0), {name: {} for name in OBJECTS}
    for index in range(count):
        path, cells = f"{index:03}.png", random.integers(256, size=(SIDE * SIDE, 3), dtype=np.uint8)
        backgrounds = len(OBJECTS) + random.choice(BACKGROUND_COUNT, 3)
        cells[:, 0] = LEVEL_STEP * random.choice(backgrounds, len(cells))
        for number, cell in enumerate(random.choice(len(cells), len(OBJECTS), replace=False)):
            if random.random() < 0.15:
                cells[cell, 0] = LEVEL_STEP * number
                truth[OBJECTS[number]][path] = tuple(PatchEncoder.region_boxes[cell].tolist())
        image = Image.fromarray(cells.reshape(SIDE, SIDE, 3)).resize(
            (SIDE * CELL_PIXELS,) * 2, Image.Resampling.NEAREST
        )
        image.save(file := io.BytesIO(), "PNG")
        write_file(directory / path, file.getvalue())
    return truth
