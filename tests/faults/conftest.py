"""The fault harness: quick by default, and at full length with DERMAFLOW_FAULTS=full."""

import os

import pytest

FULL = os.environ.get("DERMAFLOW_FAULTS") == "full"


def pytest_collection_modifyitems(config, items):
    if FULL:
        for item in items:
            if item.path.parent.name == "faults":
                item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture(scope="session")
def full():
    """Whether to inject as many faults as docs/faults.md states, and hold to its times."""
    return FULL


@pytest.fixture(scope="session")
def seed():
    """What every random choice of a fault follows from."""
    return int(os.environ.get("DERMAFLOW_SEED", "0"))


@pytest.fixture
def figure(capsys, full):
    """Prints a measured figure, past pytest's capture. The quick run's are not worth quoting."""

    def show(text):
        if full:
            with capsys.disabled():
                print(f"\n    {text}")

    return show
