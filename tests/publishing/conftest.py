import pytest
import time_machine

from tests.publishing.helpers import EVENTS
from tests.support import itemcf, write


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store"


@pytest.fixture
def go(tmp_path, store):
    """Runs `itemcf run` on ratings.csv, which starts with ten days of events from 2026-01-01."""
    ratings = write(tmp_path / "ratings.csv", EVENTS)
    return lambda *flags, ok=True: itemcf("run", ratings, "-o", store, *flags, ok=ok)


@pytest.fixture
def clock():
    """Starts at noon on the day after the last event, and keeps ticking."""
    with time_machine.travel("2026-01-11T12:00:00+00:00") as traveller:
        yield traveller
