import pytest

from support.models import ModelServer


@pytest.fixture(autouse=True)
def model(monkeypatch):
    monkeypatch.setattr("brierlab.research.caller.BACKOFF_SECONDS", 0.001)
    with ModelServer(lambda body: "Because of the polls.") as server:
        yield server.connect(monkeypatch)
