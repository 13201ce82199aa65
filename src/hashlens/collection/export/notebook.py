"""Search results that a Jupyter notebook displays as thumbnails."""

from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hashlens.collection.export.content import encode_as_utf8
from hashlens.collection.storage.records import Hit
from hashlens.collection.storage.store import Store
from hashlens.collection.thumbnails import THUMBNAIL_SIDE, get_thumbnail
from hashlens.images import UnreadableImageError

MAX_DISPLAYED_HITS = 60

_TEMPLATE = """\
<div style="display:flex;flex-wrap:wrap;gap:8px">
{% for hit, path, image in tiles %}
<figure style="margin:0;width:160px;font-size:12px;overflow-wrap:anywhere">
  {% if image %}
  <div style="position:relative;width:fit-content">
    <img src="data:image/jpeg;base64,{{ image }}" style="display:block;margin:0;max-width:160px;max-height:160px">
    {% if hit.box %}
    {% set left, top, right, bottom = hit.box %}
    <div style="position:absolute;border:2px solid #fd0;inset:
      {%- for offset in (top, 1 - right, 1 - bottom, left) %} {{ (100 * offset) | round(1) }}%{% endfor %}"></div>
    {% endif %}
  </div>
  {% endif %}
  <figcaption class="tex2jax_ignore mathjax_ignore">{{ path }}<br>
    {{ 'score %.3f' % hit.score if hit.probability is none else 'probability %.2f' % hit.probability }}<br>
    {{ hit.labels | join(', ') }}</figcaption>
</figure>
{% endfor %}
</div>
<p>{{ tiles | length }} of {{ hit_count }} hits</p>"""


class HitList(list[Hit]):
    """A list of hits. A slice of it displays as thumbnails too; a copy or pickle is a plain list."""

    def __init__(self, hits: Iterable[Hit], store: Store, image_directory: Path | None) -> None:
        super().__init__(hits)
        self._store, self._image_directory = store, image_directory

    def __getitem__(self, index: Any) -> Any:
        value = super().__getitem__(index)
        return HitList(value, self._store, self._image_directory) if isinstance(index, slice) else value

    def __reduce__(self) -> tuple[type, tuple[list[Hit]]]:
        return list, (list(self),)

    def _repr_html_(self) -> str:
        from jinja2 import Template

        tiles = [(hit, encode_as_utf8(hit.path), self._encode_thumbnail(hit)) for hit in self[:MAX_DISPLAYED_HITS]]
        return str(Template(_TEMPLATE, autoescape=True).render(tiles=tiles, hit_count=len(self)))

    def _encode_thumbnail(self, hit: Hit) -> str | None:
        if self._image_directory is None:
            return None
        try:
            return b64encode(get_thumbnail(self._store, hit, self._image_directory / hit.path, THUMBNAIL_SIDE)).decode()
        except OSError, UnreadableImageError:
            return None
