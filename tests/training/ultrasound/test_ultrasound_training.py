import json
import shutil
from itertools import islice
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from scipy import fft, linalg, optimize

from dermaflow.imaging.ultrasound.bmode import to_bmode
from dermaflow.imaging.ultrasound.phantom import Skin, Tumour
from dermaflow.imaging.ultrasound.simulator import Probe, scan
from dermaflow.models.ultrasound import DinoFeatures, SingularValues
from dermaflow.models.ultrasound_card import UltrasoundCard
from dermaflow.nodes.ultrasound.sonogram import SonogramReader
from dermaflow.protocols import BMode, Origin, Scan
from dermaflow.protocols.session.layout import Manifest
from dermaflow.protocols.session.writer import SessionWriter
from dermaflow.protocols.ultrasound import Acquisition
from dermaflow.runtime import Harness, SettingError
from dermaflow.training.ultrasound import evaluate, train
from dermaflow.training.ultrasound.dataset import read_recordings
from dermaflow.training.ultrasound.encoders import write_encoder
from dermaflow.training.ultrasound.network import Examples, cross_entropy, scaled_conjugate_gradient

PROBE = Probe()
MADE = Acquisition(sample_mm=PROBE.sample_mm, line_mm=PROBE.line_mm, frequency_mhz=50)
TUMOURS = {
    "benign": Tumour(width_mm=2, thickness_mm=0.4, level_db=-13),
    "malignant": Tumour(width_mm=7, thickness_mm=1.3, level_db=-24),
}


def rf(label, seed):
    return scan(Skin(tumours=(TUMOURS[label],), seed=seed), PROBE, np.random.default_rng(seed))


def origin(simulated):
    return Origin(source="probe", seq=0, time_ns=0, simulated=simulated)


def finding(model, label, *, simulated=True, **changes):
    fields = {"pixels": to_bmode(rf(label, 999))[0], "acquisition": MADE, "range_db": 60}
    with Harness(SonogramReader, model=model) as harness:
        harness.feed("images", BMode(origin=origin(simulated), **fields | changes))
    return harness.sent["findings"][0]


def with_card(model, folder, **changes):
    card = shutil.copytree(model, folder / "edited") / "card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | changes))
    return card.parent


@pytest.fixture(scope="module")
def sessions(tmp_path_factory):
    root = tmp_path_factory.mktemp("sessions")
    for seed in range(30):
        label = [*TUMOURS][seed % 2]
        (root / label).mkdir(exist_ok=True)
        manifest = Manifest(
            id=str(seed), program_version="0", streams={"probe.scans": "Scan"}, graph={}
        )
        # Files are dealt into splits by their bytes, which hold the time of closing.
        with (
            patch("time.time_ns", int),
            SessionWriter(root / label / f"{seed}.h5", manifest) as writer,
        ):
            message = Scan(origin=origin(True), samples=rf(label, seed), acquisition=MADE)
            writer.write("probe.scans", message)
    return root


@pytest.fixture(scope="module")
def model(sessions, tmp_path_factory):
    train("ultrasound-svd", sessions, folder := tmp_path_factory.mktemp("model"), seed=0)
    return folder


@pytest.fixture
def pictures(tmp_path):
    (root := tmp_path / "pictures").mkdir()
    rng = np.random.default_rng(0)
    for number in range(12):
        pixels = rng.integers(0, 100 + 150 * (number % 2), (60, 80), dtype=np.uint8)
        cv2.imwrite(str(root / f"{number}.png"), pixels)
    return root


def test_the_short_cut_gives_the_singular_values_of_the_dct(model):
    pixels, _ = to_bmode(rf("malignant", 0))
    long_way = linalg.svdvals(fft.dctn(pixels.astype(float), norm="ortho"))
    np.testing.assert_allclose(SingularValues(model / "encoder.onnx")(pixels), long_way, rtol=5e-3)


def test_scaled_conjugate_gradient_finds_rosenbrocks_minimum():
    steps = scaled_conjugate_gradient(
        lambda x: (optimize.rosen(x), optimize.rosen_der(x)), np.array([-1.2, 1])
    )
    *_, last = islice(steps, 500)
    assert last == pytest.approx([1, 1], abs=1e-4)


def test_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    examples = Examples(rng.normal(size=(9, 4)), rng.integers(3, size=9), 3)

    def cost(flat):
        return cross_entropy([flat[:10].reshape(5, 2), flat[10:].reshape(3, 3)], examples, 0.1)

    flat = rng.normal(size=19)
    numeric = optimize.approx_fprime(flat, lambda at: cost(at)[0])
    np.testing.assert_allclose(np.concatenate(cost(flat)[1], axis=None), numeric, atol=1e-6)


def test_sessions_train_a_model_that_evaluate_confirms(model, sessions, dermaflow, tmp_path):
    card = UltrasoundCard.read(model)
    assert (card.classes, card.tissue, card.simulated) == (("BENIGN", "MALIGNANT"), "skin", True)
    done = dermaflow("evaluate", model, "--data", sessions, "--out", "scores")
    assert done.returncode == 0, done.stderr
    assert "SIMULATED" in done.stdout
    scores = json.loads((tmp_path / "scores/scores.json").read_text())
    assert scores["overall"]["malignancy_auc"][0] == 1
    with pytest.raises(ValueError, match="was trained on"):
        evaluate(model, sessions, tmp_path / "all", split="all")
    with pytest.raises(ValueError, match="not empty"):
        train("ultrasound-svd", sessions, model)


def test_too_few_cancers_for_a_threshold_means_that_nothing_is_cleared(model):
    benign, malignant = finding(model, "benign"), finding(model, "malignant")
    assert benign.malignancy < 0.2 < 0.8 < malignant.malignancy
    assert (benign.refer, malignant.refer) == (True, True)


@pytest.mark.parametrize(
    ("classes", "refer"), [(["NV", "MALIGNANT"], False), (["NV", "BCC"], None)]
)
def test_only_a_model_that_knows_every_cancer_clears(model, tmp_path, classes, refer):
    edited = with_card(model, tmp_path, classes=classes, threshold=0.5)
    assert finding(edited, "benign").refer is refer


@pytest.mark.parametrize(
    ("card", "scan", "why"),
    [
        ({}, {"simulated": False}, "trained on simulated"),
        ({"tissue": "breast", "simulated": False}, {"simulated": False}, "trained on breast"),
        ({"tissue": None}, {}, "not stated"),
        ({}, {"gain_db": 10}, "gain_db"),
        ({}, {"acquisition": Acquisition(sample_mm=0.02, frequency_mhz=10)}, "10 MHz"),
    ],
)
def test_a_model_scores_only_what_it_was_trained_for(model, tmp_path, card, scan, why):
    found = finding(with_card(model, tmp_path, **card), "malignant", **scan)
    assert (found.probabilities, found.malignancy, found.refer) == (None, None, None)
    assert why in found.reason


@pytest.mark.parametrize("card", [{"version": 2}, {"modality": "dermoscopy"}, {"sha256": {}}])
def test_a_wrong_or_altered_model_is_refused(model, tmp_path, card):
    with pytest.raises(SettingError, match="model"):
        finding(with_card(model, tmp_path, **card), "benign")


@pytest.mark.parametrize(
    ("labels", "tissue", "expected"),
    [
        ("benign malignant", "", None),
        ("benign malignant", "Skin", "skin"),
        ("Naevus BCC", "", "skin"),
    ],
)
def test_pictures_count_as_skin_only_if_something_says_so(
    pictures, tmp_path, labels, tissue, expected
):
    rows = [f"{n}.png;{labels.split()[n % 2]};{tissue}" for n in range(12)]
    (pictures / "Labels.CSV").write_text("\n".join(["Our scans", "", "Image;Label;Tissue", *rows]))
    train("ultrasound-svd", pictures, tmp_path / "model")
    assert UltrasoundCard.read(tmp_path / "model").tissue == expected


def test_a_skin_diagnosis_does_not_make_a_low_frequency_scan_skin(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (12, 64, 64), np.uint8)
    for number, picture in enumerate(pictures):
        (folder := tmp_path / "neck" / ["benign", "SCC"][number % 2]).mkdir(0o700, True, True)
        np.savez(folder / f"{number}.npz", picture=picture, sample_mm=0.1, frequency_mhz=9)
    train("ultrasound-svd", tmp_path / "neck", tmp_path / "model")
    assert UltrasoundCard.read(tmp_path / "model").tissue is None


def test_a_patient_stays_in_one_split(pictures):
    rows = [f"{n}.png,{['NV', 'MEL'][n % 2]},p{n // 3}" for n in range(12)]
    (pictures / "labels.csv").write_text("\n".join(["file,label,patient_id", *rows]))
    recordings = read_recordings(pictures)
    assert len({(each.patient, each.split) for each in recordings}) == 4
    assert len({each.split for each in recordings}) > 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("0.png,NV,p1,train\n1.png,MEL,p1,test", "leaks"),
        ("0.png,NV,p1,train\n77.png,MEL,p2,train", "line 3: file '77.png' is not a file"),
        ("0.png,NV,p1,train\n1.png,Basaliom,p2,train", "'BASALIOM', which is known neither"),
        ("0.png,NV,p1,train\n0.png,MEL,p2,train", "is MEL, but is NV"),
        ("0.png,NV,p1,train\n1.png,SK,p2,train\n2.png,NV,p3,val", "needs a malignant class"),
    ],
)
def test_bad_tables(pictures, tmp_path, rows, cause):
    (pictures / "labels.csv").write_text(f"file,label,patient,split\n{rows}")
    with pytest.raises(ValueError, match=cause):
        train("ultrasound-svd", pictures, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_the_dinov2_encoder_matches_torch(tmp_path, monkeypatch):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    body = timm.create_model("vit_small_patch14_dinov2", img_size=224, depth=1).eval()
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: body)  # No download.
    write_encoder("ultrasound-dinov2", tmp_path / "encoder.onnx")
    pixels = cv2.resize(to_bmode(rf("benign", 0))[0], (224, 224))
    mean, deviation = (
        torch.tensor(body.pretrained_cfg[key])[:, None, None] for key in ("mean", "std")
    )
    with torch.no_grad():
        [tokens] = body.forward_features(
            (torch.tensor(pixels)[None, None] / 255 - mean) / deviation
        )
    features = DinoFeatures(tmp_path / "encoder.onnx")(pixels)
    np.testing.assert_allclose(features[:768], np.r_[tokens[0], tokens[1:].mean(0)], atol=0.01)
