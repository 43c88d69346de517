import csv
import stat

import numpy as np
import pytest
from PIL import Image

from dermaflow.clinic.export.exporting import Request, export_sessions
from dermaflow.imaging.pictures import load_picture
from dermaflow.imaging.video import Video
from dermaflow.protocols.exams import CorrectPatient, DeleteExam, EnterHistology, Patient
from dermaflow.training.datasets.folders import read_dataset
from dermaflow.training.ultrasound.dataset import read_recordings


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_pictures_are_the_kept_captures_exactly(two_lesions, tmp_path):
    outcome = export_sessions(two_lesions.path, tmp_path / "out", Request())
    rows = rows_of(outcome.table)
    assert [row["file"].removeprefix(f"pictures/{two_lesions.id}") for row in rows] == [
        "_dermoscopy_lesion01_capture002_SIMULATED.png",
        "_dermoscopy_lesion01_capture003_SIMULATED.png",
        "_dermoscopy_lesion02_capture005_SIMULATED.png",
        "_ultrasound_lesion01_capture004_SIMULATED.png",
    ]
    assert np.array_equal(load_picture(tmp_path / "out" / rows[0]["file"]), two_lesions.frames[2])
    assert (rows[0]["patient_name"], rows[0]["mm_per_pixel"]) == ("Test Patient", "0.02")
    files = [outcome.table, *outcome.folder.iterdir()]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
    with pytest.raises(FileExistsError):
        export_sessions(two_lesions.path, tmp_path / "out", Request())


@pytest.mark.parametrize("deidentified", [False, True])
def test_training_reads_the_histology_and_keeps_a_patient_together(visit, tmp_path, deidentified):
    def seen(patient_id, label):
        exam = visit(Patient(id=patient_id, name="=Тест/試験"), simulated=False)
        exam.lesion("Nose").picture(0.9).picture(0.8).picture(None).scan()
        exam.lesion("No biopsy").picture(0.9).end()
        return exam.amend(EnterHistology, lesion=1, label=label)

    seen("TEST-1", "MEL")
    seen("TEST-9", "NV").amend(CorrectPatient, patient=Patient(id="TEST-1"))
    seen("TEST-2", "SK").amend(EnterHistology, lesion=1, label="BCC")
    seen("TEST-3", "DF").amend(DeleteExam)
    visit().lesion("Nose").picture(0.9).end().amend(EnterHistology, lesion=1, label="AK")

    outcome = export_sessions(
        tmp_path / "exams", tmp_path / "out", Request("training", deidentified)
    )
    samples = read_dataset(tmp_path / "out", pytest.fail)
    assert sorted(sample.label for sample in samples) == ["BCC", "BCC", "MEL", "MEL", "NV", "NV"]
    assert len({sample.lesion for sample in samples}) == 3
    groups = {sample.label: sample.group for sample in samples}
    assert groups["MEL"] == groups["NV"] != groups["BCC"]
    assert sorted(outcome.left_out.values()) == [1, 3, 3]


@pytest.mark.parametrize("kind", ["pictures", "video", "training"])
def test_deidentified_holds_no_name_date_or_free_text(two_lesions, tmp_path, kind):
    request = Request(kind, deidentified=True, train_on_simulated=True)
    first, second = (export_sessions(two_lesions.path, tmp_path / out, request) for out in "ab")
    day = two_lesions.id[:8]
    secrets = ["Test ", "TEST-0001", "1970-01", "forearm", "spring", "Breslow", day]
    for path in [first.table, *first.folder.iterdir()]:
        for secret in [*secrets, f"{day[:4]}-{day[4:6]}"]:
            assert secret.encode() not in path.read_bytes() + path.name.encode()
    assert rows_of(first.table)[0]["patient_id"] != rows_of(second.table)[0]["patient_id"]


def test_training_on_ultrasound_gets_the_rf_with_its_scale(two_lesions, tmp_path):
    request = Request("training", modality="ultrasound", train_on_simulated=True)
    export_sessions(two_lesions.path, tmp_path / "out", request)
    [recording] = read_recordings(tmp_path / "out")
    [frame] = recording.frames()
    assert (recording.label, recording.patient, recording.simulated) == ("MEL", "TEST-0001", True)
    assert frame.high_frequency
    assert frame.has_lesion


def test_an_empty_training_set_says_why(two_lesions, tmp_path):
    with pytest.raises(ValueError, match=r"2 simulated .* 1 with no histology"):
        export_sessions(two_lesions.path, tmp_path / "out", Request("training"))
    assert list((tmp_path / "out").iterdir()) == []


def test_video_keeps_the_colours_and_the_clock_across_a_gap(visit, tmp_path):
    exam = visit().lesion("Nose").picture(0.5)
    times_s = [*np.arange(0, 1, 0.1), *np.arange(1.5, 2, 0.1)]
    outcome = export_sessions(exam.record(times_s).path, tmp_path / "out", Request("video"))
    [path] = outcome.folder.iterdir()
    with Video(path) as video:
        frames = [frame.rgb() for frame in video]
        assert len(frames) / video.fps == pytest.approx(2)
    assert np.abs(frames[0][100:].astype(int) - exam.frames[1][100:]).mean() < 4
    assert tuple(frames[0][12, 560]) == pytest.approx((255, 196, 61), abs=40)  # The label's plate.


def test_the_continuous_recording_is_exported_on_request(visit, tmp_path):
    exam = visit().lesion("Nose").picture(0.5).record([0, 0.1, 0.2])
    assert export_sessions(exam.path, tmp_path / "a", Request()).files == 1
    outcome = export_sessions(exam.path.parent, tmp_path / "b", Request(all_frames=True))
    assert [row["patient_id"] for row in rows_of(outcome.table)] == ["TEST-0001"] * 4
    with Image.open(next(outcome.folder.iterdir())) as picture:
        assert "SIMULATED" in picture.info["Comment"]


def test_a_lost_part_is_refused_since_it_may_hold_a_correction(two_lesions, tmp_path):
    two_lesions.path.with_name("exam.part3.h5").unlink()
    with pytest.raises(ValueError, match="lacks part 3"):
        export_sessions(two_lesions.path, tmp_path / "out", Request())
