"""The methods of `Collection` that edit, import and export annotations."""

import os
from collections.abc import Sequence
from typing import TextIO

from hashlens.collection.annotations import editing
from hashlens.collection.annotations.backup import write_backup
from hashlens.collection.annotations.backup_reader import read_backup
from hashlens.collection.annotations.formats.label_files import ImageLookup, read_label_file
from hashlens.collection.annotations.importing import ImportResult, import_records
from hashlens.collection.annotations.restore import restore_backup
from hashlens.collection.arguments import check_result_count
from hashlens.collection.facade.base import CollectionBase
from hashlens.collection.storage import items, label_state, log, log_writer
from hashlens.collection.storage.label_names import make_label_key
from hashlens.collection.storage.label_state import LabelCount
from hashlens.collection.storage.log_entries import Change
from hashlens.collection.storage.records import Box, Item, ItemReference, Region
from hashlens.collection.storage.reviews import Review, list_reviews
from hashlens.collection.storage.store import PathLike, resolve_path
from hashlens.columns import convert_to_list

type Targets = Sequence[ItemReference | Region]


class AnnotationMethods(CollectionBase):
    def label(self, names: Targets, label: str, present: bool = True, *, exclusive: bool = False) -> Change:
        """Annotate items or regions as positive or negative. An item is positive for at most one `exclusive` label."""
        boxes = self._resolve_targets(names)
        positives, negatives = (boxes, {}) if present else ({}, boxes)
        with self._catalog.write_transaction():
            return editing.annotate_contents(self._catalog, label, positives, negatives, exclusive=exclusive)

    def answer(self, label: str, yes: Targets = (), no: Targets = (), *, if_unannotated: Targets = ()) -> Change:
        """Annotate positives and negatives as one change.

        An item that is also in `if_unannotated` is skipped if it already has an annotation for `label`.
        """
        positives, negatives, conditional = map(self._resolve_targets, (yes, no, if_unannotated))
        with self._catalog.write_transaction():
            for content in editing.read_values(self._catalog, make_label_key(label), conditional, include_held=True):
                positives.pop(content, None)
                negatives.pop(content, None)
            return editing.annotate_contents(self._catalog, label, positives, negatives)

    def unlabel(self, names: Targets, label: str, *, only_negatives: bool = False) -> Change:
        """Remove the items' annotations for `label`. No import, directory or keyword brings them back."""
        contents = self._resolve_targets(names)
        with self._catalog.write_transaction():
            name = self._get_snapshot().require_label(label)
            return editing.remove_annotations(self._catalog, name, contents, only_negatives)

    def confirm(self, names: Targets, label: str) -> Change:
        """Keep the items' annotations for `label`: a held one counts again, and `doubts` omits them."""
        contents = list(self._resolve_targets(names))
        with self._catalog.write_transaction():
            return editing.confirm_annotations(self._catalog, self._get_snapshot().require_label(label), contents)

    def pending_reviews(self, n: int = 20, label: str | None = None) -> list[Review]:
        """Return annotations that do not count until confirmed, since their file may now be a different photo."""
        return list_reviews(self._catalog, check_result_count(n), label)

    def rename_label(self, old: str, new: str) -> Change:
        """Rename a label. If `new` exists, merge the positives of `old` into it and drop the negatives."""
        with self._catalog.write_transaction():
            return editing.rename_label(self._catalog, self._get_snapshot().require_label(old), new)

    def delete_label(self, label: str) -> Change:
        with self._catalog.write_transaction():
            return editing.delete_label(self._catalog, self._get_snapshot().require_label(label))

    def undo(self, change: int | Change | None = None) -> Change:
        """Revert `change`, given by itself or by its id, or the latest. Later changes stay in effect."""
        return log_writer.undo_batch(self._catalog, change.id if isinstance(change, Change) else change)

    def last_change(self) -> Change | None:
        return log.find_undoable_change(self._catalog)

    def labels(self) -> dict[str, LabelCount]:
        return dict(self._get_snapshot().label_counts)

    def keyword_paths(self) -> dict[str, tuple[str, ...]]:
        """Return the levels of each label that was read from a hierarchical keyword, such as ("Animals", "Dog")."""
        return label_state.read_keyword_paths(self._catalog)

    def import_labels(self, file: PathLike, *, partial: bool = False, exclusive: bool = False) -> ImportResult:
        """Import a label file or restore a backup, as one change that never overrides a manual annotation.

        Unless `partial`, each row is also a weak negative for the file's other labels.
        """
        path, root = resolve_path(file), self.image_directory
        if backup := read_backup(path):
            return restore_backup(self._catalog, root, path, backup, partial, exclusive)
        records = read_label_file(path, ImageLookup(root, lambda: items.iterate_paths(self._catalog)) if root else None)
        return import_records(self._catalog, root, path, records, partial, exclusive)

    def export_labels(self, file: TextIO) -> None:
        """Write a backup of all annotations and audits, which `import_labels` restores by content."""
        write_backup(self._catalog, file, self.image_directory)

    def _resolve_targets(self, targets: Targets) -> dict[bytes, list[Box]]:
        """Return the content of each target, with the boxes of the targets that are regions."""
        is_single = isinstance(targets, str | os.PathLike | Item | Region)
        targets = convert_to_list([targets] if is_single else () if targets is None else targets)
        references = [target.image if isinstance(target, Region) else target for target in targets]
        root = self.image_directory if targets else None
        if root is None and any(isinstance(target, Region) for target in targets):
            self._require_image_directory()
        boxes: dict[bytes, list[Box]] = {}
        for target, (content, _) in zip(
            targets, items.resolve_references(self._catalog, root, references), strict=True
        ):
            boxes.setdefault(content, []).extend([target.box] if isinstance(target, Region) else [])
        return boxes
