"""Nothing connects to the outside, and no patient reaches a log or a metric."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import pydicom
import pytest
from PIL import Image

from dermaflow.clinic.store import ExamStore
from dermaflow.training.recipes import RECIPES

# In a network of its own, where every address leads back in. /run has the system's resolvers.
SEAL = """ip link set lo up && ip route add local default dev lo && mount -t tmpfs none /run &&
{ [ ! -e /proc/net/if_inet6 ] || ip -6 route add local default dev lo; } && exec "$@"
"""
SEALED = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", SEAL, "sh"]
DERMAFLOW = [sys.executable, "-m", "dermaflow.cli"]
BACKBONE = RECIPES["mobilenet"].backbone
PATIENT = {"id": "ZQX-4471", "name": "Zqx Testpatient", "birth_date": "1961-07-23"}
TRACES = re.compile("zqx|testpatient|1961-?07-?23", re.IGNORECASE)


@pytest.fixture
def attempts(tmp_path, run_dir):
    """Runs a command to its end, and gives the outside addresses that it tried."""
    if not shutil.which("unshare") or subprocess.call([*SEALED, "true"]):
        pytest.skip("this needs `ip` and network namespaces")
    # No proxy may hide an attempt, and no variable of this machine's may prevent one.
    kept = ("PATH", "PYTHON", "LD_", "LANG", "DERMAFLOW_", "XDG_CACHE", "OMP_", "OPENBLAS_")
    usual = {name: value for name, value in os.environ.items() if name.startswith(kept)}

    def run(*command, **variables):
        watcher = [sys.executable, Path(__file__).with_name("eavesdrop.py"), "attempts.json"]
        done = subprocess.run(
            [*SEALED, *watcher, *command],
            cwd=tmp_path,
            env=usual | {"HOME": str(tmp_path)} | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return json.loads((tmp_path / "attempts.json").read_text())

    return run


@pytest.fixture
def spots(tmp_path):
    rng = np.random.default_rng(0)
    radius = np.hypot(*np.mgrid[-120:120, -160:160])[..., None]
    (tmp_path / "spots/masks").mkdir(parents=True)
    for name, colour in (("melanoma", (70, 40, 40)), ("nevus", (130, 90, 60))):
        (tmp_path / "spots" / name).mkdir(parents=True)
        for number in range(4):
            inside = radius < 50 + 5 * number
            Image.fromarray(inside[..., 0]).save(tmp_path / f"spots/masks/{name}{number}.png")
            spot = np.where(inside, colour, (220, 175, 160))
            noisy = (spot + rng.normal(0, 4, spot.shape)).astype(np.uint8)
            Image.fromarray(noisy).save(tmp_path / f"spots/{name}/{name}{number}.png")
    return tmp_path / "spots"


@pytest.fixture
def weights(tmp_path):
    import timm
    from safetensors.torch import save_file

    save_file(timm.create_model(BACKBONE).state_dict(), tmp_path / f"{BACKBONE}.safetensors")
    return tmp_path / f"{BACKBONE}.safetensors"


def test_an_attempt_by_a_native_program_would_be_seen(attempts):
    ours = "192.0.2.1"  # Set aside for examples, and served here inside the namespace.
    script = (
        "import socket, subprocess\n"
        f"with socket.create_server(('{ours}', 443)):\n"
        f"    subprocess.run(['bash', '-c', ': </dev/tcp/{ours}/443'], check=True)"
    )
    assert f"{ours} 443" in attempts(sys.executable, "-c", script)


def test_the_demo_stays_inside(attempts, full):
    assert attempts(*DERMAFLOW, "run", "--duration", "30" if full else "1", "--record=a.h5") == []


def test_analyze_stays_inside(attempts, spots, tmp_path):
    np.save(tmp_path / "scan.npy", np.zeros((64, 64), np.uint8))
    files = spots / "nevus/nevus0.png", "scan.npy"
    assert attempts(*DERMAFLOW, "analyze", *files, "--out=out", "--pictures") == []


def test_a_cached_backbone_is_loaded_without_asking_the_hub(attempts, weights, tmp_path):
    repository, revision = tmp_path / f"hub/models--timm--{BACKBONE}", "0" * 40
    for folder in ("refs", f"snapshots/{revision}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(revision)
    weights.rename(repository / f"snapshots/{revision}/model.safetensors")
    script = f"from dermaflow.training.backbones import *; create_backbone({BACKBONE!r}, True)"
    assert attempts(sys.executable, "-c", script, HF_HOME=str(tmp_path)) == []


def test_an_epoch_from_local_weights_stays_inside(attempts, spots, weights):
    """Up to the export, which takes most of the next test's time."""
    script = """if True:
        from pathlib import Path
        from dermaflow.training import examples, loop, pipeline, runs, survey
        from dermaflow.training.detectors import pipeline as detectors, task

        plan = runs.Plan("mobilenet", epochs=1, only="mobilenet")
        pipeline.train(plan, Path("spots"), Path("model"), print)
        plan = runs.Plan("yolov8", side=64)
        pool = examples.Pool(detectors.usable(Path("spots"), plan, print))
        yolo = task.Detecting(detectors.recipe_for(plan), pool, survey.renderer("rgb"))
        loop.fit(yolo, Path("yolo.pt"), epochs=1, seed=0, device="cpu")
    """
    assert attempts(sys.executable, "-c", script, DERMAFLOW_BACKBONES=str(weights.parent)) == []
    assert (spots.parent / "yolo.pt").exists()


@pytest.mark.parametrize("architecture", ["mobilenet", "yolov8 --side=64"])
def test_training_from_local_weights_stays_inside(attempts, spots, request, full, architecture):
    if not full:
        pytest.skip("its exports take half a minute each")
    folder = str(request.getfixturevalue("weights").parent)
    train = "train", *architecture.split(), "--data", spots, "--out=model", "--epochs=1"
    assert attempts(*DERMAFLOW, *train, DERMAFLOW_BACKBONES=folder) == []
    assert attempts(*DERMAFLOW, "evaluate", "model", "--data", spots, "--split=val") == []


def test_a_missing_backbone_is_named_with_the_fix(tmp_path, monkeypatch):
    from dermaflow.training.backbones import create_backbone

    monkeypatch.setenv("DERMAFLOW_BACKBONES", str(tmp_path))
    with pytest.raises(ValueError, match=f"there is no .*{BACKBONE}.safetensors: save"):
        create_backbone(BACKBONE, pretrained=True)
    (tmp_path / f"{BACKBONE}.safetensors").write_text("<html>Please sign in</html>")
    with pytest.raises(ValueError, match="is damaged"):
        create_backbone(BACKBONE, pretrained=True)


@pytest.fixture
def named_files(spots, tmp_path):
    """Files that carry the patient in their names and headers, some of them faulty."""
    (folder := tmp_path / "incoming" / PATIENT["name"]).mkdir(parents=True)
    shutil.copy(spots / "nevus/nevus0.png", folder / f"{PATIENT['id']}.png")
    for suffix in (".jpg", ".mp4", ".mha", ".docx", ""):
        (folder / f"{PATIENT['id']} broken{suffix}").write_text(PATIENT["name"])
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.DermoscopicPhotographyImageStorage
    dataset.PatientID, dataset.SpecificCharacterSet = PATIENT["id"], "ISO_IR 100"
    dataset.set_pixel_data(np.array(Image.open(spots / "nevus/nevus1.png")), "RGB", 8)
    dataset.save_as(path := folder / "misplaced id.dcm", enforce_file_format=True)
    path.write_bytes(path.read_bytes().replace(b"ISO_IR 100", PATIENT["id"].encode().ljust(10)))
    return folder.parent


def test_analyze_names_no_file(dermaflow, named_files, tmp_path):
    done = dermaflow("analyze", named_files, "--out=out")
    assert done.returncode == 1
    assert not TRACES.search(done.stdout + done.stderr), done.stdout + done.stderr
    assert TRACES.search((tmp_path / "out/results.jsonl").read_text())


def test_an_exam_leaves_no_patient_in_the_log_or_the_metrics(launch, named_files, tmp_path):
    with socket.socket() as archive:  # Ours, and not listening: sending the exam fails.
        archive.bind(("127.0.0.1", 0))
        settings = {"camera.path": named_files, "camera.loop": True, "camera.fps": 5}
        settings |= {"pacs.host": "127.0.0.1", "pacs.port": archive.getsockname()[1]}
        program = launch(
            *("run", "--profile=folder", "--profile=pacs", "--log=json", "--metrics-port=0"),
            *(f"--set={key}={value}" for key, value in (settings | {"console.port": 0}).items()),
        )
        address, token = program.until(
            lambda: re.search(r"(http\S+)/\?token=([\w-]+)", program.output)
        ).groups()
        with httpx.Client(
            base_url=f"{address}/api",
            headers={"Authorization": f"Bearer {token}"},
            timeout=60,
            trust_env=False,
        ) as console:
            examine(console, program, ExamStore(tmp_path / "recordings/exams"))
        program.until(lambda: "ANY-SCP" in program.output)
        labels = [key[1:] for key in program.metrics()]
        program.interrupt()
    assert ("camera",) in labels
    assert not TRACES.search(str(labels))
    assert not TRACES.search(program.output), program.output


def examine(console, program, store):
    def send(kind, **fields):
        return console.post(f"/commands/{kind}", json=fields).status_code

    program.until(lambda: send("StartExam", operator="Test", patient=PATIENT) == 200)
    [exam] = program.until(store.ids)
    assert send("StartExam", operator="Test", patient=PATIENT) == 409
    assert send("StartExam", operator="Test", patient=PATIENT | {"sex": PATIENT["id"]}) >= 400
    assert send("AddLesion", exam=exam, body_site="Back") == 200
    assert send("AddNote", exam=exam, lesion=1, text=PATIENT["name"]) == 200
    assert send("AddNote", exam=exam, lesion=9, text=PATIENT["name"]) == 409
    program.until(lambda: send("TakeCapture", exam=exam, lesion=1) == 200)
    assert send("EndExam", exam=exam) == 200
    program.until(lambda: TRACES.search(console.get("/exams?query=ZQX").text))
    assert console.get(f"/exams/{PATIENT['id']}").status_code >= 400
    assert console.post("/commands/StartExam", content=PATIENT["id"]).status_code >= 400
