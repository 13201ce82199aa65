"""Labels as keywords in XMP sidecar files."""

import os
from pathlib import Path

from hashlens.collection.export.content import ExportContent
from hashlens.collection.storage.label_state import read_keyword_paths
from hashlens.images import choose_sidecar_names, is_own_sidecar, write_sidecar


def write_xmp(content: ExportContent, directory: Path) -> None:
    """Write a sidecar for each labelled image, and clear our earlier sidecars of images that have no label now."""
    sidecar_names = choose_sidecar_names([item.path for item in content.iterate_items()])
    keyword_paths = read_keyword_paths(content.snapshot.catalog)
    sidecars = {}
    for item in content.iterate_items():
        path, predictions = directory / sidecar_names[item.path], content.get_predictions(item)
        is_own = is_own_sidecar(path)
        if item.labels or predictions or is_own:
            if not is_own and os.path.lexists(path):  # checked for all before any is written
                raise FileExistsError(
                    f"{path} was written or edited by another program, and an export overwrites nothing of yours. "
                    "Export to another directory."
                )
            sidecars[path] = [keyword_paths.get(label, label) for label in item.labels], predictions
    for path, (keywords, predictions) in sidecars.items():
        write_sidecar(path, keywords, predictions)
