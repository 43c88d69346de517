import shutil
import socket

from dermaflow.models.card import SHIPPED


def test_doctor_names_each_fault_with_its_fix(dermaflow):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        options = ["--set", "camera.source=No Such Scope", "--set", f"console.port={port}"]
        done = dermaflow("doctor", "--profile", "usb", *options)
    assert done.returncode == 1
    lines = done.stdout.splitlines()
    faults = {line.split()[1]: lines[n + 1] for n, line in enumerate(lines) if line[:4] == "FAIL"}
    assert "dermaflow devices" in faults.pop("camera:")
    assert "--set console.port" in faults.pop("console:")
    assert not faults
    for subject in ("shared memory:", "writes", "detector: loads"):
        assert subject in done.stdout


def test_doctor_finds_a_damaged_model(dermaflow, tmp_path):
    (shutil.copytree(SHIPPED, tmp_path / "model") / "finder.onnx").write_text("damaged")
    done = dermaflow("doctor", "--set", "detector.model=model")
    assert done.returncode == 1
    assert "finder.onnx is damaged" in done.stdout
