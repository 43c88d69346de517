"""`analyze --ray`. A task is `analyze` itself on a batch of files, so the results are the same."""

import itertools
import logging
import os
import subprocess
import sys
import tempfile
from collections import deque
from pathlib import Path

from rich.progress import track

from dermaflow.nodes.sinks.pictures import new_picture
from dermaflow.nodes.sinks.results import UNFINISHED

MOST_IN_BATCH = 64


def analyze_on_cluster(address: str, files: list[Path], arguments: list[str], out: Path) -> bool:
    """Appends to the results in the files' order. Returns whether no file had an error."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.umask(0o077)
    try:
        import ray
    except ImportError as error:
        raise ValueError("--ray needs the extra: pip install '.[ray]' in the checkout") from error

    ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
    cores = int(ray.cluster_resources().get("CPU", 1))
    size = max(1, min(MOST_IN_BATCH, len(files) // (2 * cores)))
    batches = [files[at : at + size] for at in range(0, len(files), size)]
    task = ray.remote(num_cpus=1, max_retries=3, retry_exceptions=True)(_analyze)
    unsent = (task.remote(batch, arguments, Path.cwd()) for batch in batches)
    running = deque(itertools.islice(unsent, 2 * cores))
    flawless = True
    with (out / "results.jsonl").open("ab", buffering=0) as results:
        for _ in track(batches, "Batches"):
            try:
                lines, pictures, whole = ray.get(running.popleft())
            except ray.exceptions.RayError as error:
                raise OSError(f"a batch failed: {str(error).splitlines()[-1]}") from error
            running.extend(itertools.islice(unsent, 1))
            for name, content in pictures.items():
                with new_picture(out / "pictures", Path(name).stem) as file:
                    file.write(content)
            results.write(lines)
            flawless &= whole
    return flawless


def _analyze(
    files: list[Path], arguments: list[str], folder: Path
) -> tuple[bytes, dict[str, bytes], bool]:
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        command = [sys.executable, "-m", "dermaflow.cli", "analyze", "--out", scratch, *arguments]
        done = subprocess.run([*command, "--", *files], cwd=folder, capture_output=True, text=True)
        if done.returncode not in (0, 1) or (out / UNFINISHED).exists():
            raise ChildProcessError(done.stderr.strip() or "it was interrupted")
        pictures = {path.name: path.read_bytes() for path in sorted(out.glob("pictures/*"))}
        return (out / "results.jsonl").read_bytes(), pictures, done.returncode == 0
