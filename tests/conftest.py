import pytest


@pytest.fixture(autouse=True)
def seed_audits(monkeypatch):
    monkeypatch.setattr("hashlens.collection.curation.audits.RANDOM_SEED", 0)
