"""Generated images that look alike and are not copies."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tests.images.scenes import draw_photo


def draw_invoice(total="1,280.00", size=(850, 1100)):
    page = Image.new("RGB", (850, 1100), "white")
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(15)
    draw.rectangle((60, 60, 790, 170), "navy")
    draw.text((80, 90), "INVOICE", "white", ImageFont.load_default(48))
    for line in range(12):
        draw.text((70, 240 + 50 * line), f"Item {line}: " + "parts and labour " * (1 + line % 3), "black", font)
        draw.line((60, 270 + 50 * line, 790, 270 + 50 * line), "grey")
    draw.text((640, 900), f"Total {total}", "black", font)
    return page.resize(size, Image.Resampling.LANCZOS)


def draw_product(colour, on_photo=False):
    image = draw_photo(7, (300, 300)) if on_photo else Image.new("RGB", (300, 300), "white")
    draw = ImageDraw.Draw(image)
    draw.ellipse((170, 110, 250, 190), outline=colour, width=14)
    draw.rounded_rectangle((60, 70, 200, 240), 20, colour)
    draw.rectangle((80, 110, 140, 140), "white", "black")
    return image


def draw_white_logo(text):
    logo = Image.new("RGBA", (300, 120), (255, 255, 255, 0))
    draw = ImageDraw.Draw(logo)
    draw.ellipse((10, 30, 70, 90), "orange")
    draw.text((85, 30), text, "white", ImageFont.load_default(50))
    return logo


def draw_glyph(seed):
    """Return a 28 × 28 ring with randomly displaced vertices, like a handwritten zero."""
    angles = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    vertices = 56 + np.column_stack([26 * np.cos(angles), 36 * np.sin(angles)])
    vertices += np.random.default_rng(seed).uniform(-7, 7, vertices.shape)
    image = Image.new("RGB", (112, 112))
    ImageDraw.Draw(image).line([*vertices.ravel(), *vertices[:2].ravel()], "white", 10, "curve")
    return image.reduce(4)
