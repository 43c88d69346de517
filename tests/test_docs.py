"""Follows each how-to literally, in an empty folder."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import cv2
import pytest

from dermaflow.nodes.camera.simulator import SimulatedCamera
from dermaflow.runtime import Harness
from dermaflow.runtime.catalog import find_type

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?s)(.*?)^( *)```(\w*)\n(.*?)^\2```", re.MULTILINE)


def blocks(page):
    """Each code block's language and text, and the file that the words before it name last."""
    for words, _, language, text in BLOCK.findall(page.read_text()):
        names = re.findall(r"`(\w+\.(?:py|ya?ml))`", words)
        yield language, textwrap.dedent(text), names[-1] if names else None


def stand_in_for_hardware(folder):
    """A video in place of the camera, and simulated RF in place of the scanner's export."""
    if (profile := folder / "room.yaml").exists() and not (folder / "scope.avi").exists():
        video = cv2.VideoWriter(
            str(folder / "scope.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 480)
        )
        with Harness(SimulatedCamera, width=640, height=480, fps=200) as camera:
            for frame in camera.acquire(20)["frames"]:
                video.write(frame.pixels[..., ::-1])
        video.release()
        profile.write_text(re.sub(r"source: .*", "source: scope.avi", profile.read_text()))
    if (folder / "scanner.yaml").exists():
        with Harness(find_type("ultrasound.simulator"), fps=100) as probe:
            lines = [scan.samples.T.tobytes() for scan in probe.acquire(3)["scans"]]
        (folder / "export.bin").write_bytes(b"".join(lines))


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/how-to/*.md")), ids=lambda page: page.stem)
def test_a_how_to_works_as_written(page, tmp_path, run_dir):
    if "promtool" in page.read_text() and not shutil.which("promtool"):
        pytest.skip("needs Prometheus")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, text, name in blocks(page):
        if language != "sh":
            (tmp_path / name).write_text(text)
            continue
        stand_in_for_hardware(tmp_path)
        shell = ["bash", "-ec", f"trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{text}"]
        assert subprocess.run(shell, cwd=tmp_path, env=environment).returncode == 0, text
    results = [path.read_text() for path in tmp_path.glob("*/results.jsonl")]
    assert results
    assert all(text and '"status": "error"' not in text for text in results)


def test_the_python_examples_read_a_session(graph_file, dermaflow, tmp_path, monkeypatch, capsys):
    graph = graph_file(camera={"type": "Counter", "count": 2})
    assert dermaflow("run", graph, "--record", "demo.h5").returncode == 0
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, text, _ in blocks(ROOT / "docs/sessions.md"):
        if language == "python":
            exec(text, names)
    assert capsys.readouterr().out == "camera.frames 0\ncamera.frames 1\n"
    assert names["pixels"].shape == (256, 256, 3)


def test_every_link_between_pages_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    links = [
        (page, to)
        for page in pages
        for to in re.findall(r"\]\(([^):#]+\.\w+)[)#]", page.read_text())
    ]
    assert links
    assert [link for link in links if not (link[0].parent / link[1]).exists()] == []
