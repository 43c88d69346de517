"""The real commands, on what real graphs have recorded."""

from pathlib import Path

import pydicom

CAMERA = {"type": "camera.simulator", "width": 640, "height": 480, "fps": 5}
DETECTOR = {"type": "dermoscopy.detector", "inputs": {"frames": "camera.frames"}}


def test_two_exams_reach_the_archive_and_their_reports_agree_with_it(
    graph_file, launch, inline, server, port, tmp_path
):
    (archive := tmp_path / "archive").mkdir()
    server("storescp", "--unique-filenames", "-od", archive)
    kept = ["exam.states", "exam.frames", "diagnosis.verdicts", "detector.findings"]
    graph = graph_file(
        camera=CAMERA,
        operator={
            "type": f"{Path(__file__).with_name('scripted_operator.py')}:Operator",
            "inputs": {"states": "exam.states"},
        },
        exam={
            "type": "clinic.exam",
            "inputs": {"commands": "operator.commands", "frames": "camera.frames"},
        },
        detector=DETECTOR | {"inputs": {"frames": "exam.frames"}},
        diagnosis={
            "type": "clinic.diagnosis",
            "inputs": {"states": "exam.states", "findings": "detector.findings"},
        },
        keeper={"type": "clinic.keeper", "inputs": {"streams": kept}},
    )
    pacs = ["--profile", "pacs", "--set", "pacs.host=127.0.0.1", "--set", f"pacs.port={port}"]
    run = launch("run", graph, *pacs, "--record", "run.h5")
    run.until(lambda: len(list(archive.glob("SR*"))) == 2)
    assert run.interrupt() == 0, run.output
    assert "TEST-" not in run.output

    def objects(paths):
        return {(each.PatientID, each.SOPInstanceUID) for each in map(pydicom.dcmread, paths)}

    first, second = sorted((tmp_path / "recordings/exams").iterdir())
    assert inline("report", "run.h5", "--out", "both", "--dicom").returncode == 0
    assert objects(tmp_path.glob("both/*/dicom/*")) == objects(archive.iterdir())
    assert {path.name for path in (tmp_path / "both").iterdir()} == {first.name, second.name}
    page = (tmp_path / "both" / first.name / "report.html").read_text()
    assert ("TEST-1" in page) != ("TEST-2" in page)
    assert "only in the exam&#39;s own session" in page
    assert inline("report", first, "--out", "one").returncode == 0
    assert "2 file(s)" in inline("session", "export", first.parent, "--out", "all").stdout


def test_a_recording_with_no_exam_is_reported_and_exported(
    graph_file, dermaflow, inline, program, tmp_path
):
    graph = graph_file(camera=CAMERA, detector=DETECTOR)
    assert dermaflow("run", graph, "--record", "run.h5", "--duration", 1).returncode == 0

    assert inline("report", "run.h5", "--out", "out", "--dicom").returncode == 0
    assert "holds no exam" in (tmp_path / "out/report.html").read_text()
    objects = list(tmp_path.glob("out/dicom/*"))
    assert pydicom.dcmread(objects[0]).PatientID.startswith("UNASSIGNED")
    assert not any("Error" in program("dciodvfy", path) for path in objects)

    for kind in ("pictures", "video"):
        assert inline("session", "export", "run.h5", "--as", kind, "-o", "out").returncode == 0
    assert len(list(tmp_path.glob("out/pictures/*_SIMULATED.png"))) >= 2
    refused = inline("session", "export", "run.h5", "--as", "training", "--out", "out")
    assert refused.returncode == 2
    assert "not captured in an exam" in refused.stderr


def test_a_file_that_is_no_session_is_refused(inline, tmp_path):
    (tmp_path / "notes.h5").write_text("not HDF5")
    for command in (["report"], ["session", "export"]):
        refused = inline(*command, "notes.h5", "--out", "out")
        assert refused.returncode == 2
        assert "not a dermaflow session" in refused.stderr
