"""Search results as a contact sheet."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

from PIL import Image

from hashlens.collection.storage.records import Hit
from hashlens.files import write_atomically
from hashlens.images import UnreadableImageError

MAX_SHEET_IMAGES = 400
TILE_SIDE, CAPTION_HEIGHT, MARGIN = 200, 18, 8
SIGNATURE = "hashlens contact sheet"


def draw_sheet(hits: Sequence[Hit], get_thumbnail: Callable[[Hit, int], bytes], path: Path) -> None:
    """Draw the first `MAX_SHEET_IMAGES` hits with their boxes. Only an earlier sheet is overwritten."""
    from PIL import ImageDraw, PngImagePlugin

    if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise ValueError(f"A contact sheet must be a .png or .jpg file, got {path.name}.")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if SIGNATURE.encode() not in file.read(1024):
                raise FileExistsError(f"{path} exists, and is not an earlier sheet. Choose another name.")
    hits = hits[:MAX_SHEET_IMAGES]
    column_count = max(1, min(len(hits), 5 if len(hits) <= 40 else 10))
    row_count = max(1, -(-len(hits) // column_count))
    cell_width, cell_height = TILE_SIDE + MARGIN, TILE_SIDE + CAPTION_HEIGHT + MARGIN
    sheet = Image.new("RGB", (column_count * cell_width + MARGIN, row_count * cell_height + MARGIN), "white")
    draw = ImageDraw.Draw(sheet)
    for rank, hit in enumerate(hits):
        left, top = MARGIN + rank % column_count * cell_width, MARGIN + rank // column_count * cell_height
        try:
            image = Image.open(io.BytesIO(get_thumbnail(hit, TILE_SIDE)))
            if hit.box:
                corners = [value * (side - 1) for value, side in zip(hit.box, image.size * 2, strict=True)]
                ImageDraw.Draw(image).rectangle(corners, outline="yellow", width=2)
            sheet.paste(image, (left + (TILE_SIDE - image.width) // 2, top + (TILE_SIDE - image.height) // 2))
        except OSError, UnreadableImageError:
            draw.text((left, top + TILE_SIDE // 2), "unreadable", "grey")
        draw.text((left, top + TILE_SIDE + 3), f"{rank + 1}. {ascii(hit.path[-32:])[1:-1][-32:]}", "black")
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Software", SIGNATURE)
    with write_atomically(path) as output:
        image_format = "PNG" if path.suffix.lower() == ".png" else "JPEG"
        sheet.save(output, image_format, pnginfo=png_info, comment=SIGNATURE, quality=90)
