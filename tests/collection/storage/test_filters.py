from datetime import date, datetime

import numpy as np
import pytest

from hashlens import Collection
from hashlens.collection import ItemFilter
from hashlens.collection.storage.items import get_items_at_rows
from tests.albums import FAST_SETTINGS, get_paths, write_file
from tests.images.scenes import draw_photo, encode_image, make_camera_exif

PATHS = ["a/1.jpg", "a/b/2.jpg", "ab/3.jpg", "cafe\u0301/4.jpg", "café/5.jpg", "copy/1.jpg"]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    root = tmp_path_factory.mktemp("filters")
    for index, path in enumerate(PATHS):
        seed = index % 5
        options = {"exif": make_camera_exif(f"{2019 + seed}:06:01 12:00:00")} if seed < 3 else {}
        write_file(root / path, encode_image(draw_photo(seed, (20 + 10 * seed, 10)), "JPEG", **options))
    collection = Collection.create(root, **FAST_SETTINGS)
    collection.update()
    return collection


def find_paths(collection, **conditions):
    """Return the matching paths, and check that all ways of applying the filter agree."""
    item_filter, snapshot = ItemFilter(**conditions), collection._get_snapshot()
    items = collection.browse(item_filter=item_filter)
    assert snapshot.get_filtered_rows(item_filter).tolist() == sorted({item.row for item in items})
    at_rows = get_items_at_rows(snapshot.catalog, np.arange(snapshot.table.row_count), item_filter)
    assert (sorted(get_paths(at_rows)), collection.count_items(item_filter)) == (get_paths(items), len(items))
    return get_paths(items)


@pytest.mark.parametrize(
    ("conditions", "expected_indices"),
    [
        ({"within": "./a/"}, [0, 1]),
        ({"within": ["a/b", "ab"]}, [1, 2]),
        ({"within": "café"}, [3, 4]),
        ({"within": "cafe\u0301"}, [3, 4]),
        ({"after": date(2020, 6, 1)}, [1, 2]),
        ({"after": "2019-06-02", "before": datetime(2021, 6, 1, 12)}, [1]),
        ({"where": {"camera": "x100v"}, "within": ["copy", "café"]}, [5]),
        ({"where": {"width": ["30", 40]}}, [1, 2]),
        ({"min_pixels": 500}, [3, 4]),
    ],
)
def test_image_filter(images, conditions, expected_indices):
    assert find_paths(images, **conditions) == [PATHS[index] for index in expected_indices]


def test_items_have_attributes(images):
    item = images.item("a/1.jpg")
    assert (item.width, item.height, item.capture_time, item.camera) == (20, 10, datetime(2019, 6, 1, 12), "X100V")
    assert images.attribute_values() == {"camera": ["X100V"]}
    assert get_paths(images.browse(within="café")) == PATHS[3:5]


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"within": ["a", "birds"]}, 'subdirectory "birds"'),
        ({"where": {"lens": "x"}}, 'No attribute "lens".*camera'),
        ({"after": "June"}, "after must be a date"),
        ({"after": date(2020, 1, 1), "before": date(2019, 1, 1)}, "earlier than before"),
        ({"min_pixels": -1}, "min_pixels"),
    ],
)
def test_invalid_filter_is_rejected(images, conditions, message):
    with pytest.raises(ValueError, match=message):
        images._get_snapshot().get_filtered_rows(ItemFilter(**conditions))


def test_attributes_of_external_vectors_match_typed_and_text_values(tmp_path):
    collection = Collection.create(tmp_path)
    attributes = {"year": [2019, 2020, None], "sku": ["007", "7", "x"], "sold": [True, False, True]}
    collection.add(list("abc"), np.eye(3), attributes=attributes | {"day": [date(2019, 6, day) for day in (1, 2, 3)]})
    for where, expected in [
        ({"year": "2019"}, "a"),
        ({"year": [2019.0, 2020]}, "ab"),
        ({"sku": "007"}, "a"),
        ({"sku": 7}, "b"),
        ({"sold": "True", "day": "2019-06-03"}, "c"),
    ]:
        assert find_paths(collection, where=where) == list(expected)
    with pytest.raises(ValueError, match="no capture times"):
        find_paths(collection, after=date(2019, 1, 1))
