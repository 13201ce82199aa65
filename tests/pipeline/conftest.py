from tests.encoders.conftest import isolate_cache  # noqa: F401
