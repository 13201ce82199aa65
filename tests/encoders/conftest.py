import pytest

from hashlens.encoders.backends import onnx_runtime


@pytest.fixture(autouse=True)
def isolate_cache(tmp_path, monkeypatch):
    """Start each test with no cached or loaded graph. The hub's cache, located at import, stays shared."""
    import huggingface_hub.constants  # noqa: F401

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(onnx_runtime, "_sessions", {})
