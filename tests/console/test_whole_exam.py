"""A morning at the bedside: the real graph, on simulated devices, driven through Chromium."""

import csv
import json
import re
import zipfile

import pytest
from playwright.sync_api import expect

from dermaflow.clinic.store import ExamStore

LIGHT = {"width": 960, "height": 540, "fps": 6, "dwell_s": 1000}
NAME = "Test <b>Patient</b> 試験 اختبار"
NOTE = '=1+1 <img src=x> "Grown", θέρος'


class Operator:
    def __init__(self, page):
        self.page = page

    def press(self, name):
        place = self.page.locator("dialog") if self.page.locator("dialog").count() else self.page
        place.get_by_role("button", name=name, exact=True).click()

    def confirm(self, name):
        self.press(name)
        expect(self.page.locator("dialog")).to_have_count(0)

    def fill(self, fields):
        for label, value in fields.items():
            self.page.get_by_label(label, exact=True).locator("visible=true").fill(value)

    def start(self, patient, name):
        self.fill({"Operator": "Test Operator", "Patient ID": patient, "Patient name": name})
        self.fill({"Birth date": "1970-01-02"})
        self.press("Start exam")
        expect(self.page.locator("#whose")).to_contain_text(name)

    def add_lesion(self, site):
        self.fill({"Body site": site})
        self.press("Add lesion")
        expect(self.page.locator("#lesions [aria-pressed=true]")).to_contain_text(site)

    def capture(self, key, becomes):
        """Tries again, as a person would, if a busy machine had no fresh frame."""
        page = self.page
        expect(page.locator("#guidance")).to_contain_text("fit to capture")
        for pane in "#white", "#probe":
            expect(page.locator(f"{pane} .picture")).to_be_visible()
        for _ in range(10):
            with page.expect_response(re.compile("TakeCapture")) as answer:
                page.keyboard.press(key)
            if answer.value.ok:
                break
            page.wait_for_timeout(500)
        expect(page.get_by_role("button", name=f"{becomes}, saved")).to_be_visible()

    def end(self):
        self.press("End exam")
        self.confirm("End exam")
        expect(self.page.locator("#last-exam")).to_contain_text("is saved")

    def open(self, patient):
        self.page.get_by_role("link", name="Review").click()
        self.page.locator("#exam-rows tr", has_text=patient).first.get_by_role("link").click()
        expect(self.page.locator("#past-white .picture")).to_be_visible()

    def download(self, label):
        with self.page.expect_download(timeout=120_000) as download:
            self.press(f"Download {label}")
        return download.value.path()


@pytest.mark.timeout(400)
def test_two_lesions_then_a_second_patient_exported_and_replayed(launch, page, tmp_path, dermaflow):
    settings = [f"--set=camera.{key}={value}" for key, value in LIGHT.items()]
    program = launch("run", *settings, "--set=probe.fps=3", "--set=console.port=0")
    page.goto(program.until(lambda: re.search(r"http\S+token=\S+", program.output))[0])
    operator, store = Operator(page), ExamStore(tmp_path / "recordings/exams")

    first_patient(operator, page, program)
    second_patient(operator, page)
    second, first = map(store.record, store.ids())
    assert [[c.number for c in site.kept] for site in first.exam.lesions] == [[2, 3], [4]]
    assert [note.text for note in first.exam.lesions[0].notes] == [NOTE]
    assert [c.origin.subject.exam for c in second.exam.lesions[0].kept] == [second.exam.id]
    assert second.exam.lesions[0].notes == ()

    review(operator, page)
    export(operator)
    amend(operator, page, store)
    assert program.interrupt() == 0, program.output
    assert "Test" not in program.output

    assert dermaflow(
        "replay", store.session_path(first.exam.id), "--speed=max", "--out=again"
    ).stdout
    lines = map(json.loads, (tmp_path / "again/verdicts.jsonl").read_text().splitlines())
    replayed = {line["lesion"]: (line["refer"], line["probabilities"]) for line in lines}
    assert replayed == {n: (v.refer, v.probabilities) for n, v in first.verdicts.items()}


def first_patient(operator, page, program):
    operator.start("TEST-1", NAME)
    operator.add_lesion("Left forearm")
    operator.capture("Space", "Picture 1")
    operator.press("Picture 1, saved")
    operator.confirm("Retake")
    expect(page.get_by_role("button", name="Retake picture 1")).to_be_focused()
    operator.capture("F9", "Picture 2")
    operator.capture("Shift+Space", "Scan 3")
    expect(page.locator("#verdict")).to_contain_text(re.compile(r"Ultrasound thickness\d\.\d\d mm"))
    operator.fill({"Note": NOTE})
    operator.press("Add note")
    page.get_by_role("button", name=re.compile("Overrule|Decide")).click()
    page.get_by_label("Do not refer").check()
    operator.fill({"Reason": "Unchanged for years"})
    operator.confirm("Save decision")

    with page.expect_websocket():  # The console's own node dies, and the page finds it again.
        for process in program.family():
            if any(f":{each.laddr.port}/" in page.url for each in process.net_connections()):
                process.kill()
    expect(page.get_by_role("alert")).not_to_contain_text("Connection")
    page.reload()
    expect(page.locator("#notes")).to_contain_text(NOTE)
    expect(page.locator("#decision")).to_contain_text("do not refer")
    expect(page.locator("#verdict")).to_contain_text("Rests on picture 2, scan 3")

    operator.add_lesion("Upper back")
    expect(page.locator("#verdict")).to_contain_text("No capture")
    page.get_by_label("Mode").select_option("melanin")
    expect(page.locator("#enhanced")).to_contain_text("Melanin")
    page.get_by_role("switch").click()
    expect(page.locator("#health")).to_contain_text("Recording everything")
    page.wait_for_timeout(1000)
    operator.capture("Space", "Picture 4")
    operator.end()


def second_patient(operator, page):
    expect(page.get_by_label("Patient name")).to_have_value("")
    operator.start("TEST-2", "Second Test Patient")
    expect(page.locator("#lesions button")).to_have_count(0)
    operator.add_lesion("Left forearm")
    assert "Grown" not in page.locator("#live").inner_text()
    operator.capture("F9", "Picture 1")
    operator.capture("F8", "Picture 2")
    operator.capture("F9", "Picture 3")
    operator.press("Picture 3, saved")
    operator.confirm("Discard")
    expect(page.locator("#verdict")).to_contain_text("Rests on picture 2.")
    operator.end()


def review(operator, page):
    operator.open("TEST-1")
    expect(page.locator("#past-probe .measure").first).to_contain_text("mm thick")
    page.locator("#past-white .picture").click()
    expect(page.get_by_role("img", name="Estimated reflectance")).to_be_visible()
    page.get_by_role("button", name="Upper back").click()
    expect(page.locator("#position")).to_contain_text("Picture 4")
    page.get_by_label("Position").fill("0")
    operator.press("Step forward")
    expect(page.locator("#position")).to_contain_text("2 of")
    operator.press("Play")
    expect(page.locator("#position")).to_have_text(re.compile(r" (\d+) of \1$"))
    operator.press("Run again")
    operator.press("Run")
    expect(page.get_by_text("No change")).to_have_count(2, timeout=120_000)
    operator.confirm("Close")


def export(operator):
    with operator.download("CSV").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [NAME in row.values() for row in rows] == [True, True]
    assert operator.download("PDF").read_bytes().startswith(b"%PDF")
    with zipfile.ZipFile(operator.download("DICOM")) as archive:
        assert [archive.read(name)[128:132] for name in archive.namelist()].count(b"DICM") >= 4


def amend(operator, page, store):
    operator.open("TEST-2")
    operator.press("Enter histology")
    page.get_by_label("Diagnosis").select_option("NV")
    operator.fill({"Your name": "Test Clerk"})
    operator.confirm("Save histology")
    operator.press("Correct patient")
    operator.fill({"Patient ID": "TEST-1"})
    operator.confirm("Save correction")
    expect(page.locator("#past-details")).to_contain_text(
        re.compile(r"Diameter [\d.]+ → [\d.]+ mm")
    )
    expect(page.locator("#past-other")).to_contain_text("Earlier visit")
    exam = store.record(store.ids()[0]).exam
    assert exam.lesions[0].histology.label == "NV"
    assert [change.by for change in exam.changes] == ["Test Clerk"] * 2
    operator.press("Delete exam")
    operator.fill({"Type your name to confirm": "Test Clerk"})
    operator.confirm("Delete for good")
    expect(page.locator("#exam-rows tr")).to_have_count(1)
    assert store.is_deleted(exam.id)
