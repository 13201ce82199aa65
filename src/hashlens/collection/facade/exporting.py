"""The methods of `Collection` that write files for other programs."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext

from hashlens.collection.export import arrays, sheet
from hashlens.collection.export.coco import write_coco
from hashlens.collection.export.content import ExportContent, check_absent
from hashlens.collection.export.copies import copy_files
from hashlens.collection.export.image_folder import check_empty, write_image_folder
from hashlens.collection.export.xmp import write_xmp
from hashlens.collection.facade.base import CollectionBase
from hashlens.collection.storage.records import Hit, Item
from hashlens.collection.storage.store import PathLike, resolve_path
from hashlens.collection.thumbnails import get_thumbnail

DEFAULT_MIN_PROBABILITY = 0.5


class ExportMethods(CollectionBase):
    tag: Callable[[float], Iterable[tuple[Item, dict[str, float]]]]  # implemented by the search part

    def copy_to(self, items: Sequence[Item], folder: PathLike) -> int:
        """Copy images into the directory `folder`, overwriting nothing, and return how many were not there yet."""
        root = self._require_image_directory()
        return copy_files((root / item.path for item in items), resolve_path(folder))

    def draw_sheet(self, hits: Sequence[Hit], file: PathLike) -> None:
        """Draw hits as a contact sheet, in PNG or JPEG."""
        root, path = self._require_image_directory(), resolve_path(file)
        sheet.draw_sheet(hits, lambda hit, side: get_thumbnail(self._store, hit, root / hit.path, side), path)
        if len(hits) > sheet.MAX_SHEET_IMAGES:
            logging.getLogger("hashlens").info(f"The sheet shows the first {sheet.MAX_SHEET_IMAGES} hits.")

    def export(
        self,
        *,
        npy: PathLike | None = None,
        parquet: PathLike | None = None,
        faiss: PathLike | None = None,
        xmp: PathLike | None = None,
        coco: PathLike | None = None,
        imagefolder: PathLike | None = None,
        predicted: bool = False,
        min_probability: float | None = None,
    ) -> None:
        """Write each format that is given a path: `npy`, `xmp` and `imagefolder` to directories, the others to files.

        `predicted` adds the labels that `tag(min_probability)` predicts, marked as such, to all but `npy` and `faiss`.
        """
        # Formats that can still be refused come first, so that an error leaves as little output as possible.
        writers = write_xmp, arrays.write_faiss, write_image_folder, write_coco, arrays.write_npy, arrays.write_parquet
        outputs = [
            (writer, resolve_path(path))
            for writer, path in zip(writers, (xmp, faiss, imagefolder, coco, npy, parquet), strict=True)
            if path
        ]
        if not outputs:
            raise ValueError("export needs at least one of npy, parquet, faiss, xmp, coco or imagefolder.")
        if len({path for _, path in outputs}) < len(outputs):
            raise ValueError("Two export formats have the same output path.")
        if predicted and not (parquet or xmp or coco or imagefolder):
            raise ValueError("predicted has no effect without parquet, xmp, coco or imagefolder.")
        if min_probability is not None and not predicted:
            raise ValueError("min_probability has no effect without predicted.")
        if xmp or coco or imagefolder:
            self._require_image_directory()
        for file in (parquet, faiss, coco, *(os.path.join(npy, name) for name in arrays.NPY_FILE_NAMES if npy)):
            if file:
                check_absent(resolve_path(file))
        if imagefolder:
            check_empty(resolve_path(imagefolder))
        with self._store.lock_job("index") if os.access(self._store.path, os.W_OK) else nullcontext():
            threshold = DEFAULT_MIN_PROBABILITY if min_probability is None else min_probability
            content = ExportContent(self._get_snapshot(), self._predict_unannotated(threshold) if predicted else None)
            if npy or faiss:
                arrays.require_codes(content)
            for writer, path in outputs:
                path.parent.mkdir(parents=True, exist_ok=True)
                writer(content, path)

    def _predict_unannotated(self, min_probability: float) -> dict[int, dict[str, float]]:
        """Return the predicted labels of each item that has any, without those that it is annotated for."""
        predictions = {}
        for item, probabilities in self.tag(min_probability):
            if labels := [label for label in probabilities if label not in item.labels and label not in item.without]:
                predictions[item.number] = {label: probabilities[label] for label in labels}
        return predictions
