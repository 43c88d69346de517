import csv
import stat
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermaflow.clinic.outputs import write_table
from dermaflow.clinic.report import write_report
from dermaflow.protocols.exams import CorrectPatient, Patient

NAMES = [
    "Zoë Tëst-Ångström",
    "Тестовая Пациентка",
    "测试患者 テスト 환자",
    "مريض تجريبي",
    "=SUM(A1:A9)",
    '<script>alert("x")</script>',
    '#read("a") $x$ *b* ../c',
]


class Html(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def pages(program):
    def read(path):
        text = program("pdftotext", "-raw", "-enc", "UTF-8", path, "-")
        return [" ".join(page.split()) for page in text.split("\f")[:-1]]

    return read


def test_each_lesion_has_a_page_with_what_was_recorded(two_lesions, tmp_path, pages):
    write_report(two_lesions.path, tmp_path / "out")
    first, second = pages(tmp_path / "out/report.pdf")
    for page in (first, second):
        for text in ("Test Patient", "TEST-0001", "1970-01-31", "SIMULATED", "Not a certified"):
            assert text in page
    for text in ("Left forearm", "Refer: high risk", "90%", "4.0 mm", "Has grown", "Breslow 0.8"):
        assert text in first
        assert text in Html(tmp_path / "out/report.html").text
    assert "1540 m/s" in first
    assert "half malignant" in first
    assert "Capture 1" not in first  # It was retaken.
    assert "Overrules" in second
    assert "It bleeds." in second
    assert "Below the referral threshold" in second
    assert "Has grown" not in second


def test_the_table_keeps_the_operator_apart_from_the_software(two_lesions, tmp_path):
    write_report(two_lesions.path, tmp_path / "out")
    first, second = rows_of(tmp_path / "out/lesions.csv")
    assert (first["malignancy"], first["p_MEL"], first["histology"]) == ("0.9", "0.63", "MEL")
    assert float(first["thickness_mm"]) == pytest.approx(0.9, abs=0.1)
    assert (second["refer"], second["operator_refer"]) == ("false", "true")
    assert second["thickness_mm"] == ""
    assert first["simulated"] == second["simulated"] == "true"


def test_a_verdict_from_before_the_last_capture_is_not_shown(visit, tmp_path):
    exam = visit(simulated=False).lesion("Nose").picture(0.01).picture(0.9, scored=False)
    write_report(exam.lesion("Scalp").path, tmp_path / "out")
    text = Html(tmp_path / "out/report.html").text
    assert [row["refer"] for row in rows_of(tmp_path / "out/lesions.csv")] == ["", ""]
    assert "low risk" not in text
    assert "No capture was kept" in text
    assert "had not been ended" in text
    assert "SIMULATED" not in text


def test_a_corrected_patient_leaves_no_trace_of_the_wrong_one(two_lesions, tmp_path):
    two_lesions.amend(CorrectPatient, patient=Patient(id="TEST-0002", name="Other Example"))
    for path in write_report(two_lesions.path, tmp_path / "out", dicom=True):
        if path.suffix != ".pdf":
            assert b"TEST-0002" in path.read_bytes()
            assert b"TEST-0001" not in path.read_bytes()
    assert "Corrected the patient" in Html(tmp_path / "out/report.html").text


@pytest.mark.parametrize("name", NAMES)
def test_names_and_notes_stay_text(visit, tmp_path, pages, program, name):
    exam = visit(Patient(id=name, name=name), operator=name).lesion(name).note(name).end()
    html, pdf, table = write_report(exam.path, tmp_path / "out")
    assert Html(html).text.count(name) == 6
    assert "script" not in Html(html).tags
    [row] = rows_of(table)
    for column in ("patient_id", "patient_name", "operator", "body_site", "notes"):
        assert row[column] == (f"'{name}" if name[0] == "=" else name)
    [page] = pages(pdf)
    letters = set(name) - {" "}
    assert letters <= set(page)
    if name.isascii():
        assert name in page
    assert ("CJK" in program("pdffonts", pdf)) == ("患" in name)


@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
def test_any_text_is_one_cell_and_no_formula(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    write_table(path, [{"a": text, "b": f" ={text}", "c": -1.5}], "abc")
    [row] = rows_of(path)
    assert row["a"] in (text, f"'{text}")
    assert not row["a"].startswith(tuple("=+-@"))
    assert (row["b"], row["c"]) == (f"' ={text}", "-1.5")


def test_a_busy_lesion_keeps_to_one_page_and_long_notes_are_never_cut(visit, tmp_path, pages):
    exam = visit().lesion("Busy").scan()
    for _ in range(8):
        exam.picture(0.5).note("A short note.")
    exam.lesion("Wordy").picture(0.5)
    for number in range(3):
        exam.note(f"{'word ' * 790}end{number}")
    write_report(exam.end().path, tmp_path / "out")
    busy, *wordy = pages(tmp_path / "out/report.pdf")
    assert busy.count("A short note.") == 8
    assert "Wordy" in wordy[0]
    assert " ".join(wordy).count("word ") == 3 * 790
    assert all("Test Patient" in page and "SIMULATED" in page for page in wordy)


def test_an_exam_with_no_lesion_says_so(visit, tmp_path, pages):
    write_report(visit().end().path, tmp_path / "out", dicom=True)
    assert "No lesion was examined" in pages(tmp_path / "out/report.pdf")[0]
    assert rows_of(tmp_path / "out/lesions.csv") == []


def test_files_are_private_and_the_page_is_whole_in_itself(two_lesions, tmp_path):
    written = write_report(two_lesions.path, tmp_path / "out", dicom=True)
    assert set(written) == {path for path in (tmp_path / "out").rglob("*") if path.is_file()}
    assert {stat.S_IMODE(path.stat().st_mode) for path in written} == {0o600}
    sources = Html(written[0]).sources
    assert len(sources) == 8
    assert all(source.startswith("data:image/jpeg") for source in sources)


def test_nothing_is_overwritten_or_half_written(two_lesions, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/lesions.csv").write_text("mine")
    with pytest.raises(FileExistsError, match=r"lesions\.csv exists"):
        write_report(two_lesions.path, tmp_path / "out")
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["mine"]
