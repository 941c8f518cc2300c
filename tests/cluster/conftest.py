import fsspec
import pytest
from cluster.mock_store import MockStore

from zeromean.publish import leasing
from zeromean.system import retrying


@pytest.fixture
def store(monkeypatch):
    """An empty store at mock://, with every wait cut short."""
    own = type("Store", (MockStore,), {"objects": {}})
    fsspec.register_implementation("mock", own, clobber=True)
    monkeypatch.setattr(retrying, "PATIENCE", 0)
    monkeypatch.setattr(retrying, "FIRST_PATIENCE", 0)
    monkeypatch.setattr(leasing, "LAPSE", 0)
    monkeypatch.setattr(leasing, "HEARTBEAT", 0.02)
    return own
