import pytest

from jitstride._accelerate import tally


@pytest.fixture(autouse=True)
def routes_may_compile(monkeypatch):
    """So that these tests reach the routes even where nothing was compiled ahead."""
    monkeypatch.setattr(tally, "MAY_COMPILE", True)
