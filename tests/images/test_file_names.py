import pytest

from hashlens.images import choose_sidecar_names, find_edited_pairs, is_derivative_directory, select_images


@pytest.mark.parametrize(
    ("rendered", "raw"),
    [
        ("IMG_1.JPG", "img_1.cr2"),
        ("a.b.heic", "a.b.NEF"),
        ("PXL_1.RAW-01.COVER.jpg", "PXL_1.RAW-02.ORIGINAL.dng"),
        ("PXL_1.RAW-01.MP.COVER.jpg", "PXL_1.RAW-02.ORIGINAL.dng"),
        ("PXL_1.NIGHT.RAW-01.COVER.jpg", "PXL_1.NIGHT.RAW-02.ORIGINAL.dng"),
    ],
)
def test_raw_pair_counts_once_and_shares_sidecars(rendered, raw):
    sidecars = tuple(sorted([f"{raw}.xmp", f"{raw[:-4]}.XMP"]))
    assert select_images([raw, rendered, *sidecars, "other.jpg"]).images == {rendered: sidecars, "other.jpg": ()}
    assert select_images([raw, *sidecars]).images == {raw: sidecars}


def test_unsupported_media_are_counted_by_extension():
    selection = select_images(["a.JXL", "a.mp4", "b.MP4", "c.psd", "labels.csv", "jpg"])
    assert selection.images == {"a.JXL": ()}
    assert selection.unsupported == {".mp4": 2, ".psd": 1}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/p/Photos Library.photoslibrary", False),
        ("/p/Photos Library.photoslibrary/originals", False),
        ("/p/Photos Library.photoslibrary/originals/A", False),
        ("/p/Photos Library.photoslibrary/resources/", True),
        ("/p/iPhoto.photolibrary/Masters", False),
        ("/p/iPhoto.photolibrary/Thumbnails", True),
        ("/p/Catalog Previews.lrdata", True),
        ("/p/resources", False),
    ],
)
def test_only_originals_of_a_photo_library_are_scanned(path, expected):
    assert is_derivative_directory(path) == expected


def test_takeout_edit_is_paired_with_its_original_only():
    paths = ["d/a-edited.jpg", "d/a.HEIC", "d/a(1).jpg", "d/a-bearbeitet(1).jpg", "e/a.jpg", "e/a.png"]
    assert find_edited_pairs(paths) == [(1, 0), (2, 3)]


def test_sidecar_name_applies_to_one_image_only():
    images = ["a.jpg", "b.jpg", "B.png", "c.jpg", "c.jpg.png"]
    sidecars = choose_sidecar_names(images)
    assert [sidecars[image] for image in images[:3]] == ["a.xmp", "b.jpg.xmp", "B.png.xmp"]
    assert len(set(sidecars.values())) == len(images)


def test_every_edit_of_one_original_is_paired():
    assert find_edited_pairs(["a.heic", "a-edited.jpg", "a-edited.heic"]) == [(0, 1), (0, 2)]
