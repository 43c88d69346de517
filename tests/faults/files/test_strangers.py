"""A model, calibration, graph or scan from someone else runs no code and reads no other file."""

import json
import os
import shutil

import h5py
import numpy as np
import onnx
import pytest

from dermaflow.imaging.npz import read_npz
from dermaflow.models.card import CARD, SHIPPED, Card, sha256
from dermaflow.models.lesions import LesionModel
from dermaflow.models.ultrasound import UltrasoundModel
from dermaflow.models.ultrasound_card import ENCODER, WEIGHTS, UltrasoundCard
from dermaflow.training.ultrasound.encoders import write_encoder


class Trap:
    """Makes a folder if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.fixture
def sprung(tmp_path):
    yield tmp_path / "sprung"
    assert not (tmp_path / "sprung").exists()


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "model")


def edit_card(folder, change=lambda card: None):
    """As the model's author could, which keeps the hashes right."""
    card = json.loads((folder / CARD).read_text())
    card["sha256"] = {name: sha256(folder / name) for name in card["sha256"]}
    change(card)
    (folder / CARD).write_text(json.dumps(card))


@pytest.mark.parametrize("location", ["../private", "beside", "link", "absolute"])
def test_a_network_takes_no_weights_from_another_file(model, tmp_path, monkeypatch, location):
    monkeypatch.chdir(model)
    for path in (tmp_path / "private", model / "beside"):
        path.write_bytes(bytes(4096))
    (model / "link").symlink_to(tmp_path / "private")
    network = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 17]> leak () => (uint8[4096] out) {out = Identity(w)}'
    )
    weights = network.graph.initializer.add(name="w", data_type=onnx.TensorProto.UINT8, dims=[4096])
    weights.data_location = onnx.TensorProto.EXTERNAL
    where = str(tmp_path / "private") if location == "absolute" else location
    weights.external_data.add(key="location", value=where)
    (model / Card.read(model).finder.file).write_bytes(network.SerializeToString())
    edit_card(model)
    with pytest.raises(ValueError, match=r"(?i)whole in itself.*external"):
        LesionModel(model)


@pytest.mark.parametrize("name", ["../private.onnx", "/private.onnx", "a/b.onnx", "..", "a.onnx\n"])
def test_a_card_names_only_files_beside_it(tmp_path, name):
    card = json.loads((SHIPPED / CARD).read_text())
    card["sha256"][name] = card["sha256"][card["finder"]["file"]]
    card["finder"]["file"] = name
    (tmp_path / CARD).write_text(json.dumps(card))
    with pytest.raises(ValueError, match="should match pattern"):
        Card.read(tmp_path)


@pytest.mark.parametrize("kind", ["file", "pipe", "huge"])
def test_a_link_leads_only_to_the_bytes_that_the_card_knows(model, tmp_path, kind):
    private = tmp_path / "private"
    if kind == "pipe":
        os.mkfifo(private)
    else:
        private.write_text("secret")
        os.truncate(private, 10**11 if kind == "huge" else 6)
    (link := model / Card.read(model).finder.file).unlink()
    link.symlink_to(private)
    with pytest.raises(ValueError, match=r"not the file that its card names|missing|limit"):
        LesionModel(model)


def test_a_card_cannot_ask_for_a_huge_picture(model):
    edit_card(model, lambda card: card["finder"].update(width=10**6))
    with pytest.raises(ValueError, match=r"width: .* 4096"):
        Card.read(model)


def test_a_models_arrays_are_never_unpickled(model, sprung):
    np.savez(model / Card.read(model).novelty.file, whitening=[Trap(sprung)], centres=[0])
    edit_card(model)
    with pytest.raises(ValueError, match="Object arrays"):
        LesionModel(model)


@pytest.mark.parametrize("flaw", ["pickled", "not finite", "other classes"])
def test_an_ultrasound_models_weights_are_checked(tmp_path, sprung, flaw):
    write_encoder("ultrasound-svd", tmp_path / ENCODER)
    layers = {"pickled": [Trap(sprung)], "not finite": np.full((385, 2), np.nan)}
    np.savez(tmp_path / WEIGHTS, layers.get(flaw, np.zeros((385, 3))))
    card = UltrasoundCard(
        architecture="ultrasound-svd",
        classes=("BENIGN", "BCC"),
        tissue="skin",
        simulated=False,
        range_db=60,
        threshold=0.5,
        counts={},
        seed=0,
        trained_on=(),
        sha256={name: sha256(tmp_path / name) for name in (ENCODER, WEIGHTS)},
    )
    (tmp_path / CARD).write_text(card.model_dump_json())
    with pytest.raises(ValueError, match=WEIGHTS):
        UltrasoundModel(tmp_path)


def test_scans_and_calibrations_are_never_unpickled(capped, tmp_path, sprung):
    trap = np.full((64, 24), Trap(sprung))
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "a.npz", rf=trap)
    trap.dump(tmp_path / "pickle.npz")
    for path in tmp_path.iterdir():
        assert {capped(reader, path).end for reader in ("scan", "calibration")} == {"refused"}
    with pytest.raises(ValueError, match="Object arrays"):
        read_npz(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["graph/room.yaml", "data set.yolo/data.yaml"])
def test_yaml_calls_nothing(capped, specimen, sprung, name):
    call = f"!!python/object/apply:os.mkdir ['{sprung}']"
    path = specimen(name)
    path.write_text(path.read_text().replace("55.5", call).replace("nv", call))
    assert capped(path.parent.stem, path).end == "refused"


@pytest.mark.parametrize("way", ["link", "external", "virtual"])
def test_an_hdf5_scan_holds_its_own_samples(capped, specimen, tmp_path, way):
    other, path = specimen("scan/array.h5"), tmp_path / "stranger.h5"
    with h5py.File(path, "w") as file:
        if way == "link":
            file["rf"] = h5py.ExternalLink(other, "scan/rf")
        elif way == "external":
            file.create_dataset("rf", (64, 24), "u1", external=other)
        else:
            layout = h5py.VirtualLayout((2, 24, 64), "i2")
            layout[:] = h5py.VirtualSource(other, "scan/rf", layout.shape)
            file.create_virtual_dataset("rf", layout)
    assert "holds no array" in capped("scan", path).words


def test_an_hdf5_scan_holds_its_own_spacing(capped, specimen, tmp_path):
    (tmp_path / "private").write_bytes(b"secret")
    with h5py.File(path := specimen("scan/array.h5"), "a") as file:
        file.create_dataset("sample_mm", (1,), "S6", external=tmp_path / "private")
    assert capped("scan", path)[:2] == ("read", "")


def test_a_header_reaches_into_no_other_folder(capped, specimen):
    path = specimen("scan/apart.mhd")
    path.write_text(path.read_text().replace("apart.raw", "../scan/apart.raw"))
    assert "not beside it" in capped("scan", path).words


def test_a_playlist_is_no_video(capped, specimen):
    path = specimen("picture/clip.avi").with_name("list.mp4")
    path.write_text("ffconcat version 1.0\nfile clip.avi\n")
    assert "not a video" in capped("picture", path).words
