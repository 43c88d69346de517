import cv2
import numpy as np
import pydicom
import pytest
from highdicom.seg import segread
from highdicom.sr import srread
from hypothesis import given
from hypothesis import strategies as st
from pydicom.sr.codedict import codes

from dermaflow.clinic.dicom import text
from dermaflow.clinic.report import write_report
from dermaflow.imaging.ultrasound.formats.pictures import read_dicom
from dermaflow.protocols.exams import CorrectPatient, Patient


@pytest.fixture
def written(tmp_path):
    def write(exam):
        out = tmp_path / f"out{len(list(tmp_path.glob('out*')))}"
        return {p.stem: p for p in write_report(exam.path, out, dicom=True) if p.suffix == ".dcm"}

    return write


@pytest.fixture
def errors(program):
    def of(paths):
        lines = [line for path in paths for line in program("dciodvfy", path).splitlines()]
        return [line for line in lines if "Error" in line or "Abort" in line]

    return of


def test_every_object_is_valid_and_says_that_it_is_simulated(two_lesions, written, errors, program):
    files = written(two_lesions)
    objects = [pydicom.dcmread(path) for path in files.values()]
    assert [each.Modality for each in objects] == [
        *("DMS", "SEG", "DMS", "US", "SEG", "DMS", "SEG", "SR")
    ]
    assert all("SIMULATED" in each.SeriesDescription for each in objects)
    assert len({each.SOPInstanceUID for each in objects}) == len(objects)
    assert errors(files.values()) == []
    assert "Error" not in program("dcentvfy", *files.values())


def test_the_picture_is_lossless_and_the_outline_lies_on_it(two_lesions, written):
    files = written(two_lesions)
    image = pydicom.dcmread(files["lesion01-capture002-dermoscopy"])
    assert image.SOPClassUID == "1.2.840.10008.5.1.4.1.1.77.1.7"
    assert np.array_equal(image.pixel_array, two_lesions.frames[2])
    assert image.PixelSpacing == [0.02, 0.02]
    outline = segread(files["lesion01-capture002-segmentation"])
    mask = outline.get_pixels_by_source_instance([image.SOPInstanceUID])[0, ..., 0]
    assert mask.sum() == pytest.approx(np.pi * 100**2, rel=0.02)
    assert cv2.boundingRect(np.ascontiguousarray(mask)) == (220, 100, 201, 201)


def test_a_ruler_on_the_ultrasound_outline_gives_the_true_size(two_lesions, written):
    files = written(two_lesions)
    [scan] = read_dicom(files["lesion01-capture004-ultrasound"])
    mask = pydicom.dcmread(files["lesion01-capture004-segmentation"]).pixel_array
    assert scan.sample_mm == pytest.approx(scan.line_mm, rel=0.01)
    assert mask.sum(axis=0).max() * scan.sample_mm == pytest.approx(0.9, abs=0.1)
    assert mask.any(axis=0).sum() * scan.line_mm == pytest.approx(4.5, abs=0.3)


def test_the_measurement_report_reads_as_tid_1500(two_lesions, written):
    files = written(two_lesions)
    report = srread(files["measurements"])
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    first, second = report.content.get_image_measurement_groups()
    assert first.get_measurements(name=codes.SCT.LongAxis)[0].value == 4
    assert first.get_measurements(name=codes.DCM.ProbabilityOfCancer)[0].value == 90
    assert second.get_measurements(name=codes.DCM.ProbabilityOfCancer)[0].value == 5
    outlines = report.content.get_volumetric_roi_measurement_groups(tracking_uid=first.tracking_uid)
    assert len(outlines) == 2
    assert len(report.get_evidence()) == len(files) - 1
    for said in (b"It bleeds.", b"not Breslow depth", b"SIMULATED DATA", b"Has grown"):
        assert said in files["measurements"].read_bytes()


def test_the_same_exam_gives_the_same_bytes(two_lesions, written):
    first, second = written(two_lesions), written(two_lesions)
    assert [name for name in first if first[name].read_bytes() != second[name].read_bytes()] == []


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("Тестовая, Пациентка", "Тестовая^Пациентка"),
        ("Test, Patient / 試験, 患者", "Test^Patient=試験^患者"),
        ("مريض تجريبي", "مريض تجريبي^"),
        ("=1+1\\<b>", "\uff1d1+1\uff3c<b>^"),
        ("", ""),
    ],
)
def test_names_and_notes_stay_text(visit, written, errors, name, stored):
    exam = visit(Patient(id="A\\1", name=name), operator=name or "Test Operator")
    files = written(exam.lesion(f"x{name * 7}").picture(0.5).note(f"{name}\n\t\x1b注").end())
    for path in files.values():
        assert str(pydicom.dcmread(path).PatientName) == stored
        assert pydicom.dcmread(path).PatientID == "A\uff3c1"
    assert f"{name}\r\n  注".strip().encode() in files["measurements"].read_bytes()
    assert errors(files.values()) == []


@given(st.text(max_size=200))
def test_any_name_is_one_legal_value(name):
    stored = text.person_name(name)
    assert not set(stored) & set("\\\r\n\t\x1b")
    assert stored.count("=") <= 2
    assert all(len(each) <= 64 and each.count("^") <= 4 for each in stored.split("="))


def test_a_patient_id_is_never_cut_short(visit, written, tmp_path):
    with pytest.raises(ValueError, match="patient id of 64 characters"):
        written(visit(Patient(id="1" * 65)).lesion("Nose").picture(0.5).end())
    assert list((tmp_path / "out0").iterdir()) == []


def test_a_worklists_study_is_used_but_not_for_another_patient(visit, written):
    ordered = Patient(id="TEST-1", accession="A7", study_uid="2.25.7")
    exam = visit(ordered).lesion("Nose").picture(0.5).end()
    before = pydicom.dcmread(written(exam)["measurements"])
    exam.amend(CorrectPatient, patient=ordered.model_copy(update={"id": "TEST-2"}))
    after = pydicom.dcmread(written(exam)["measurements"])
    assert (before.StudyInstanceUID, before.AccessionNumber) == ("2.25.7", "A7")
    assert after.StudyInstanceUID != "2.25.7"
    assert after.AccessionNumber == ""
