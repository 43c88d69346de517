import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real pictures, RF files and spectra, which is no part of the project."""
    if not os.environ.get("DERMAFLOW_TEST_DATA"):
        pytest.skip("DERMAFLOW_TEST_DATA is not set")
    return Path(os.environ["DERMAFLOW_TEST_DATA"]).resolve()


@pytest.fixture
def dermaflow(tmp_path):
    """Runs the real command in a scratch folder."""

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "dermaflow.cli", *map(str, arguments)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | {"COLUMNS": "200"},
            check=False,
        )

    return run
