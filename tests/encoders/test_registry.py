import pytest
from PIL import Image

from hashlens.encoders import ENCODERS, dump_encoder, get_encoder, load_encoder, select_encoder
from tests.encoders.own_encoder import MeanColorEncoder

RELEASED_SIGNATURES = {
    '["dinov2", 168, null]': "dinov2-ae1e99fcefd5-168px-int8-v1",
    '["dinov2", 98, null]': "dinov2-ae1e99fcefd5-98px-int8-v1",
    '["siglip", 224, null]': "siglip-2c63cb7d1f2e-224px-int8-v1",
    '["gist", 64, null]': "gist-64px-v1",
    '["pixels", 8, null]': "pixels-8px-v1",
}


@pytest.mark.parametrize(("saved", "signature"), RELEASED_SIGNATURES.items())
def test_released_stores_keep_their_encoder(saved, signature):
    encoder = load_encoder(saved)
    assert (encoder.signature, dump_encoder(encoder)) == (signature, saved)
    assert select_encoder(encoder.name, encoder.resolution, None, saved).signature == signature


def test_dinov2_embeds_the_whole_frame_unless_the_collection_has_cropped_embeddings():
    released = '["dinov2", 168, null]'
    assert select_encoder("dinov2", None, None, released).center_crop
    for resolution, saved in [(None, None), (98, released), (None, '["gist", 64, null]')]:
        encoder = select_encoder("dinov2", resolution, None, saved)
        assert not encoder.center_crop
        assert encoder.signature not in RELEASED_SIGNATURES.values()
        assert select_encoder("dinov2", resolution, None, dump_encoder(encoder)) == encoder


def test_a_user_registers_an_encoder(monkeypatch):
    monkeypatch.setitem(ENCODERS, "mean-color", MeanColorEncoder)
    encoder = load_encoder(dump_encoder(get_encoder("mean-color")))
    assert encoder.encode([Image.new("L", (4, 4), 7)]).tolist() == [[7, 7, 7]]
    with pytest.raises(ValueError, match="takes no resolution, got resolution=64"):
        get_encoder("mean-color", 64)


def test_a_package_declares_an_encoder_as_an_entry_point(tmp_path, monkeypatch):
    (metadata := tmp_path / "plugin-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: plugin\nVersion: 1.0\n")
    entry_point = "mean-color = tests.encoders.own_encoder:MeanColorEncoder"
    (metadata / "entry_points.txt").write_text(f"[hashlens.encoders]\n{entry_point}\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert get_encoder("mean-color").signature == "mean-color-v1"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["clip"], "one of siglip2, dinov2, siglip, gist, pixels"),
        (["os:getcwd"], "must be one of"),
        (["dinov2", 100], r"28, 42, \.\.\. 518 for the dinov2 encoder, got 100"),
        (["gist", None, "."], "takes no model_dir"),
    ],
)
def test_invalid_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        get_encoder(*arguments)
