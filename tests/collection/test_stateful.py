"""Any sequence of changes to files and annotations, by two clients, against a simple model."""

import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from hashlens import Collection
from tests.albums import FAST_SETTINGS, export_text, import_text, make_photo_bytes, write_file

PATHS = st.sampled_from(["a.png", "b.png", "é/c.png", "z.png"])
LABELS = st.sampled_from(["sky", "sea", "sun"])
CLIENTS = st.sampled_from([0, 1])
MANUAL = "manual"


@dataclass
class Claim:
    photo: int
    source: str
    written_label: str
    label: str | None
    value: bool | None


class Model:
    """A photo is a number that survives moves and edits. The history is a list of events for each change."""

    def __init__(self):
        self.history = {}

    def replay_history(self):
        """Return the claims in order, and each label file's rows as {(file, path): (photo, values, is_retained)}."""
        claims, rows = [], {}
        for kind, *arguments in itertools.chain(*self.history.values()):
            if kind == "row":
                rows[arguments[0]] = arguments[1]
            elif kind == "retain":
                rows |= {key: (*row[:2], True) for key, row in rows.items() if row and key[0] == arguments[0]}
            elif kind == "claim":
                photo, source, label, value = arguments
                claims = [c for c in claims if (c.photo, c.source, c.written_label) != (photo, source, label)]
                claims.append(Claim(photo, source, label, label, value))
            else:
                claims = self.move_label(claims, kind, *arguments)
        return claims, {key: row for key, row in rows.items() if row}

    def move_label(self, claims, kind, old, new):
        winners = self.select_winners(claims)
        for claim in claims:
            winner = winners.get((claim.photo, old))
            is_carried = winner and (kind == "rename" or (kind == "merge" and winner.value))
            if claim.label == new and is_carried and not claim.value:
                is_beaten = kind == "rename" or claim.source != MANUAL or winner.source == MANUAL
                claim.label = None if is_beaten else new
            elif claim.label == old:
                claim.label = new if is_carried and (kind == "rename" or claim.value) else None
            claim.written_label = claim.label if claim.source == MANUAL else claim.written_label
        return claims

    def select_winners(self, claims):
        effective = [claim for claim in claims if claim.label and (claim.value is not None or claim.source == MANUAL)]
        return {(claim.photo, claim.label): claim for claim in sorted(effective, key=lambda c: c.source == MANUAL)}

    def get_values(self, photo):
        winners = self.select_winners(self.replay_history()[0]).values()
        return {claim.label: claim.value for claim in winners if claim.photo == photo and claim.value is not None}

    def plan_import(self, file, table, photos):
        claims, rows = self.replay_history()
        previous = {path: row[:2] for (source, path), row in rows.items() if source == file}
        current = {}
        for path, values in table.items():
            if path in previous and (previous[path][1] == values or path not in photos):
                current[path] = previous[path][0], values
            elif path in photos:
                current[path] = photos[path], values
        listed = {photo for photo, _ in current.values()}
        last = {path: row[0] for (source, path), row in rows.items() if source == file and not row[2]}
        is_revision = 2 * len(listed & {*last.values()}) >= len(listed | {*last.values()})
        deleted = [p for p in previous if p not in table and (previous[p][0] in listed or (is_revision and p in last))]
        events = [("row", (file, path), (*row, False)) for path, row in current.items() if previous.get(path) != row]
        events += [("row", (file, path), None) for path in deleted]
        if events and not is_revision and previous.keys() - table.keys() and {*last.values()} - listed:
            events.insert(0, ("retain", file))
        for photo in {previous[path][0] for path in deleted} | listed:
            pairs = sorted(pair for owner, values in current.values() if owner == photo for pair in values.items())
            old = {c.written_label: c.value for c in claims if (c.photo, c.source) == (photo, file)}
            new = dict(pairs)
            events += [("claim", photo, file, key, new.get(key)) for key in new | old if old.get(key) != new.get(key)]
        return events


class CollectionMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.temporary_directory = tempfile.TemporaryDirectory()
        self.scratch = Path(self.temporary_directory.name)
        self.root, self.model, self.counter = self.scratch / "photos", Model(), itertools.count()
        self.photos, self.numbers, self.changes = {}, {}, ([], [])
        self.root.mkdir()
        self.clients = [Collection.create(self.root, **FAST_SETTINGS), Collection.open(self.root)]
        for path in ("a.png", "b.png"):
            self.add_or_replace(path)

    def teardown(self):
        assert self.clients[0].verify() == []
        for client in self.clients:
            client.close()
        self.temporary_directory.cleanup()

    def draw_path(self, data):
        return data.draw(st.sampled_from(sorted(self.photos)))

    def record_change(self, client, change, events):
        self.model.history[change.id] = events
        self.changes[client].append(change.id)

    def list_labels(self):
        return sorted({label for photo in self.photos.values() for label in self.model.get_values(photo)})

    @rule(path=PATHS)
    def add_or_replace(self, path):
        self.photos[path] = photo = next(self.counter)
        write_file(self.root / path, make_photo_bytes(photo))
        assert self.clients[0].update().embedded == 1

    @rule(data=st.data(), brightness=st.sampled_from([0.8, 0.9, 1.0]))
    def edit_photo(self, data, brightness):
        path = self.draw_path(data)
        write_file(self.root / path, make_photo_bytes(self.photos[path], brightness))
        self.clients[1].update()

    @rule(data=st.data(), destination=PATHS)
    def move_or_swap(self, data, destination):
        source = self.draw_path(data)
        files = {path: (self.root / path).read_bytes() for path in {source, destination} & self.photos.keys()}
        photos = {path: self.photos.pop(path) for path in files}
        (self.root / source).unlink()
        for old, new in {source: destination, destination: source}.items():
            if old in files:
                write_file(self.root / new, files[old])
                self.photos[new] = photos[old]
        assert self.clients[0].update().embedded == 0

    @rule(data=st.data(), client=CLIENTS, label=LABELS, value=st.booleans())
    def annotate_item(self, data, client, label, value):
        path = self.draw_path(data)
        change = self.clients[client].label([path], label, value)
        self.record_change(client, change, [("claim", self.photos[path], MANUAL, label, value)])

    @precondition(list_labels)
    @rule(data=st.data(), client=CLIENTS)
    def remove_annotation(self, data, client):
        path, label = self.draw_path(data), data.draw(st.sampled_from(self.list_labels()))
        has_value = label in self.model.get_values(self.photos[path])
        change = self.clients[client].unlabel([path], label)
        self.record_change(client, change, [("claim", self.photos[path], MANUAL, label, None)] * has_value)

    @precondition(list_labels)
    @rule(data=st.data(), client=CLIENTS, new=LABELS)
    def rename_merge_or_delete(self, data, client, new):
        old = data.draw(st.sampled_from(self.list_labels()))
        exists = any(new in self.model.get_values(photo) for photo in self.numbers)
        if old == new:
            self.record_change(client, self.clients[client].delete_label(old), [("delete", old, "")])
        else:
            change = self.clients[client].rename_label(old, new)
            self.record_change(client, change, [("merge" if exists else "rename", old, new)])

    @rule(data=st.data(), client=CLIENTS, file=st.sampled_from(["1.csv", "2.csv"]), is_repeated=st.booleans())
    def import_file(self, data, client, file, is_repeated):
        table = {path: row[1] for (source, path), row in self.model.replay_history()[1].items() if source == file}
        if not (is_repeated and table):
            table.pop(data.draw(PATHS), None)
            table[self.draw_path(data)] = data.draw(st.dictionaries(LABELS, st.booleans()))
        cells = {
            p: [";".join(k for k in row if row[k] is value) for value in (True, False)] for p, row in table.items()
        }
        text = "path,tags,without\n" + "".join(f"{path},{tags},{without}\n" for path, (tags, without) in cells.items())
        events = self.model.plan_import(file, table, self.photos)
        change = import_text(self.clients[client], self.scratch / file, text, partial=True).change
        assert bool(change) == bool(events)
        if change:
            self.record_change(client, change, events)

    @rule(client=CLIENTS)
    def undo_own_change(self, client):
        if self.changes[client]:
            del self.model.history[self.clients[client].undo(self.changes[client].pop()).id]

    @precondition(list_labels)
    @rule()
    def export_and_restore(self):
        with Collection.create(self.root, self.scratch / f"store {next(self.counter)}", **FAST_SETTINGS) as restored:
            restored.update()
            import_text(restored, self.scratch / "backup.csv", export_text(self.clients[1]))
            self.check_annotations(restored)

    @invariant()
    def check_clients(self):
        for client in self.clients:
            self.check_annotations(client)
        for item in self.clients[1].browse():
            assert self.numbers.setdefault(self.photos[item.path], item.number) == item.number

    def check_annotations(self, collection):
        expected = {path: self.model.get_values(photo) for path, photo in self.photos.items()}
        items = collection.browse()
        assert {i.path: dict.fromkeys(i.labels, True) | dict.fromkeys(i.without, False) for i in items} == expected
        for label in self.list_labels():
            positive_rows = sorted(item.row for item in items if expected[item.path].get(label))
            assert collection._get_snapshot().get_annotated_rows(label).positives.tolist() == positive_rows


TestCollection = CollectionMachine.TestCase
TestCollection.settings = settings(
    max_examples=6, stateful_step_count=40, deadline=None, derandomize=True, database=None
)
