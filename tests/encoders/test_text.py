import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hashlens.encoders import InvalidTextError, get_encoder
from hashlens.encoders.tokenization import load_tokenizer, tokenize_bpe
from tests.encoders.tiny_models import MODEL_WRITERS, WORDS, write_siglip2


@pytest.fixture
def model_directory(tmp_path):
    return write_siglip2(tmp_path / "model")


@given(pieces=st.lists(st.sampled_from([*WORDS, " ", "re", "do"]) | st.text(max_size=3), max_size=12))
@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_the_pruned_tokenizer_equals_the_complete_one(model_directory, pieces):
    path, text = model_directory / "tokenizer.json", "".join(pieces)
    assert [*tokenize_bpe(path, text), 1] == list(load_tokenizer(path).encode(text).ids)


def test_case_spacing_and_unicode_form_do_not_affect_a_phrase(model_directory):
    encoder = get_encoder("siglip2", model_dir=model_directory)
    variants = ["red café", "RED CAFÉ", "\ufeff red\u00a0\tcafe\u0301\n"]
    vectors = encoder.encode_text([*variants, "red cafe", "red caf\udce9"])
    assert (vectors[:3] == vectors[0]).all()
    assert len(np.unique(vectors, axis=0)) == 3


@pytest.mark.parametrize("name", ["siglip", "siglip2"])
@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ([""], "is empty"),
        ([" \u200b\n"], "is empty"),
        (["dusk " * 64], "too long: it has 64 tokens, and the limit is 63"),
        (["x" * 10**6], "too long: it has 1,000,000 characters"),
        ("a boat", "must be a list"),
    ],
)
def test_invalid_phrases_are_refused(tmp_path, name, texts, message):
    with pytest.raises(ValueError if isinstance(texts, str) else InvalidTextError, match=message):
        get_encoder(name, model_dir=MODEL_WRITERS[name](tmp_path)).encode_text(texts)


def test_an_encoder_without_text_names_the_alternative():
    with pytest.raises(ValueError, match="--encoder siglip2"):
        get_encoder("dinov2").encode_text(["a boat"])


def test_a_query_after_prepare_builds_nothing(model_directory, tmp_path):
    get_encoder("siglip2", model_dir=model_directory).prepare()
    cached_paths = set((tmp_path / "cache").rglob("*"))
    code = """
import sys
from hashlens.encoders import InvalidTextError, get_encoder
print(get_encoder("siglip2", model_dir=sys.argv[1]).encode_text(["dog"]).size, {"onnx", "torch"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code, model_directory], text=True).split() == ["32", "set()"]
    assert set((tmp_path / "cache").rglob("*")) == cached_paths


def test_a_corrupt_tokenizer_is_named(model_directory):
    shutil.copy(model_directory / "config.json", model_directory / "tokenizer.json")
    with pytest.raises(ValueError, match=r"tokenizer\.json does not define a BPE tokenizer"):
        get_encoder("siglip2", model_dir=model_directory).prepare()
