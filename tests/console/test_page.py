"""The page in Chromium, with the test in place of the graph."""

from datetime import date

from playwright.sync_api import expect
from pydicom import Dataset
from pynetdicom import AE, evt

from dermaflow.clinic.records import ExamRecord
from dermaflow.clinic.store import ExamStore
from dermaflow.clinic.worklist import WORKLIST_FIND
from dermaflow.protocols.exams import Capture, LiveReading, Patient, Site, Verdict
from dermaflow.protocols.messages import Subject


def keep_showing(rig, page, locator):
    for _ in range(300):
        rig.show(origin := rig.origin(simulated=True))
        rig.feed("readings", LiveReading(origin=origin, status="ok", refer=True))
        rig.report_store()
        page.wait_for_timeout(100)
        if locator.is_visible():
            return
    raise AssertionError(f"{locator} never showed")


def next_command(rig, page):
    for _ in range(600):
        if rig.harness.sent["commands"]:
            return rig.harness.sent["commands"].pop(0)
        page.wait_for_timeout(50)
    raise AssertionError("no command was sent")


def test_a_lost_camera_is_marked_and_its_findings_go(rig, page):
    page.goto(rig.address)
    keep_showing(rig, page, page.locator("#reading").get_by_text("Refer"))
    keep_showing(rig, page, page.locator("#white .outline"))
    expect(page.get_by_text("Simulated data")).to_be_visible()
    expect(page.locator("#probe")).to_be_hidden()

    expect(page.get_by_role("alert")).to_contain_text("Dermatoscope: no signal")
    assert "No signal" in page.locator("#white").inner_text()
    assert not page.locator("#white .outline").is_visible()
    assert "Refer" not in page.locator("#reading").inner_text()
    keep_showing(rig, page, page.locator("#white .outline"))

    rig.stack.close()
    expect(page.get_by_role("alert")).to_contain_text("Nothing on this page is current")
    assert not page.locator("#white .outline").is_visible()


def test_a_pedal_captures_once_and_never_presses_the_last_button_clicked(rig, page):
    rig.set_exam(exam := rig.exam())
    page.goto(rig.address)
    page.get_by_role("button", name="Keys").click()
    page.get_by_role("button", name="Pedal: F9").click()
    page.keyboard.press("b")
    page.get_by_role("button", name="Close").click()
    expect(page.locator("dialog")).to_have_count(0)
    for key in "b", "Space":
        for _ in range(3):
            page.keyboard.down(key)
        page.keyboard.up(key)
        command = next_command(rig, page)
        assert (command.of, command.exam, command.lesion) == ("dermoscopy", exam.id, 1)
        rig.set_exam(exam, answers=command.origin)
        expect(page.locator("#capture-dermoscopy")).to_have_attribute("aria-busy", "false")
    page.keyboard.type("Upper back")
    page.get_by_label("Note").press_sequentially("a b c")
    expect(page.get_by_label("Note")).to_have_value("a b c")
    assert (page.locator("dialog").count(), rig.harness.sent["commands"]) == (0, [])


def test_a_capture_is_saved_only_once_on_disk_and_unfit_only_once_judged(rig, page):
    captures = [Capture(number=n, modality="dermoscopy", origin=rig.origin()) for n in (1, 2, 3)]
    site = Site(number=1, body_site="Back", captures=captures)
    rig.set_exam(exam := rig.exam().model_copy(update={"lesions": (site,)}))
    (rig.folder / exam.id).mkdir()

    def judge(rests_on, considered):
        origin = rig.origin(subject=Subject(exam=exam.id, lesion=1))
        basis = {"rests_on": rests_on, "considered": considered}
        rig.feed("verdicts", Verdict(origin=origin, status="ok", refer=True, **basis))

    def save(*numbers):
        ExamStore(rig.folder).save_summary(ExamRecord(exam=exam, saved=numbers))
        rig.report_store(changed=exam.id)

    def shows(*states):
        words = [f"Picture {number} {state}" for number, state in enumerate(states, 1)]
        expect(page.locator("#captures button > span")).to_have_text(words)

    page.goto(rig.address)
    shows("saving…", "saving…", "saving…")
    expect(page.locator("#verdict")).to_contain_text("Being scored")
    judge(rests_on=[1], considered=[1, 2])
    expect(page.locator("#verdict")).to_contain_text("unfit: picture 2. Not scored yet: picture 3.")
    shows("saving…", "saving…", "saving…")
    save(1, 2)
    shows("saved", "unfit", "saving…")
    save(1, 2, 3)
    shows("saved", "unfit", "saved")
    judge(rests_on=[1, 3], considered=[1, 2, 3])
    expect(page.locator("#verdict")).to_contain_text("Rests on picture 1, picture 3.")
    expect(page.locator("#verdict")).not_to_contain_text("Not scored")


def test_a_half_written_note_stays_with_its_lesion_through_a_reload(rig, page):
    rig.set_exam(rig.exam(2, current=1))
    page.goto(rig.address)
    page.get_by_label("Note").fill("Itches")
    rig.set_exam(rig.exam(2, current=2))
    expect(page.get_by_label("Note")).to_have_value("")
    rig.set_exam(rig.exam(2, current=1))
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("Itches")


def test_a_patient_is_picked_from_a_worklist(make_rig, page):
    entry = Dataset()
    entry.PatientID, entry.PatientName, entry.PatientBirthDate = (
        "TEST-7",
        "Test^Patient",
        "19700102",
    )
    entry.AccessionNumber = "A7"
    worklist = AE()
    worklist.add_supported_context(WORKLIST_FIND)
    handlers = [(evt.EVT_C_FIND, lambda _: iter([(0xFF00, entry)]))]
    server = worklist.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    rig = make_rig(worklist={"host": "127.0.0.1", "port": server.server_address[1]})
    rig.stack.callback(server.shutdown)
    page.goto(rig.address)
    page.get_by_role("button", name="Pick from worklist").click()
    page.get_by_role("button", name="Test, Patient").click()
    page.get_by_label("Operator").fill("Test Operator")
    page.get_by_role("button", name="Start exam").click()
    command = next_command(rig, page)
    expected = Patient(
        id="TEST-7", name="Test, Patient", birth_date=date(1970, 1, 2), accession="A7"
    )
    assert command.patient == expected
    rig.set_exam(None, answers=command.origin, refusal="Not now.")
    expect(page.get_by_text("Not now.")).to_be_visible()
    expect(page.get_by_label("Patient ID")).to_have_value("TEST-7")
