import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest
import yaml
from hypothesis import settings
from prometheus_client.parser import text_string_to_metric_families

# On cores that other tests are using, a library's threads spend their time waiting for each other.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keeps the tests' colour tables out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def data():
    """The folder of real pictures, RF files and spectra, which is no part of the project."""
    if not os.environ.get("DERMAFLOW_TEST_DATA"):
        pytest.skip("DERMAFLOW_TEST_DATA is not set")
    return Path(os.environ["DERMAFLOW_TEST_DATA"]).resolve()


@pytest.fixture
def dermaflow(tmp_path, run_dir):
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


@pytest.fixture
def inline(tmp_path, run_dir, monkeypatch, capsys):
    """As `dermaflow`, without the seconds of a new process. For commands that start no graph."""
    from dermaflow.cli.app import main

    def run(*arguments):
        capsys.readouterr()
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as ending:
            patch.chdir(tmp_path)
            patch.setenv("COLUMNS", "200")
            patch.setattr(sys, "argv", ["dermaflow", *map(str, arguments)])
            main()
        return subprocess.CompletedProcess(arguments, ending.value.code, *capsys.readouterr())

    return run


class Program:
    """The real command, left running."""

    def __init__(self, arguments, folder, prefix):
        self.folder = folder
        self._log = folder / f"output-{time.monotonic_ns()}.txt"
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                [*prefix, sys.executable, "-m", "dermaflow.cli", *map(str, arguments)],
                stdout=log,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=os.environ | {"COLUMNS": "200"},
                start_new_session=True,
            )

    @property
    def output(self):
        return self._log.read_text()

    def until(self, condition):
        """Waits for `condition()` to be true, and returns its value."""
        deadline = time.monotonic() + 90
        while not (value := condition()):
            assert time.monotonic() < deadline, self.output
            time.sleep(0.02)
        return value

    def metrics(self):
        address = self.until(lambda: re.search(r"http://\S+/metrics", self.output))[0]
        with urlopen(address) as response:
            families = text_string_to_metric_families(response.read().decode())
        return {
            (sample.name, *sample.labels.values()): sample.value
            for family in families
            for sample in family.samples
        }

    def family(self):
        """Every process that the program has started and that still lives."""
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                alive = process.status() != psutil.STATUS_ZOMBIE
                if alive and os.getsid(process.pid) == self.process.pid:
                    found.append(process)
        return found

    def interrupt(self):
        """Ctrl-C, as a terminal delivers it: to the whole group."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.wait()

    def wait(self):
        return self.process.wait(120)


@pytest.fixture
def run_dir(monkeypatch, tmp_path):
    """Where this test's graphs keep sockets and shared memory. It must be empty afterwards."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as path:
        monkeypatch.setenv("DERMAFLOW_RUN_DIR", path)
        monkeypatch.setenv("DERMAFLOW_RECORDINGS", str(tmp_path / "recordings"))
        yield Path(path)
        assert list(Path(path).iterdir()) == []


@pytest.fixture
def launch(tmp_path, run_dir):
    """Starts the real command. The test fails if it leaves a process behind."""
    programs = []

    def start(*arguments, prefix=()):
        programs.append(Program(arguments, tmp_path, prefix))
        return programs[-1]

    yield start
    left = [process for program in programs for process in program.family()]
    for process in left:
        process.kill()
    for program in programs:
        program.wait()
    assert left == []


@pytest.fixture
def graph_file(tmp_path):
    """Writes a graph whose capitalised types are classes of subjects.py."""

    def write(**nodes):
        for node in nodes.values():
            if node["type"][0].isupper():
                node["type"] = f"{Path(__file__).with_name('subjects.py')}:{node['type']}"
        path = tmp_path / "graph.yaml"
        path.write_text(yaml.safe_dump({"nodes": nodes}, sort_keys=False))
        return path

    return write
