"""A session from someone else runs no code, reads no other file, and is refused in words."""

import json
import os
import random
import tarfile
from collections import Counter
from pathlib import Path
from typing import get_args

import h5py
import numpy as np
import pytest

from dermaflow.cli.recorded_graph import read_recorded_graph, vet_files
from dermaflow.clinic.cases import cases_in
from dermaflow.clinic.dicom.objects import objects_of
from dermaflow.clinic.export.exporting import Request, export_sessions
from dermaflow.clinic.report.content import compose
from dermaflow.clinic.report.rendering import as_html
from dermaflow.clinic.report.table import write_lesions
from dermaflow.clinic.store import ExamStore
from dermaflow.clinic.views import enhancer_of
from dermaflow.console import views
from dermaflow.console.footage import Footage
from dermaflow.console.shelf import Shelf
from dermaflow.imaging.save import Enhancer
from dermaflow.imaging.save.rendering import Rendering
from dermaflow.models.card import SHIPPED, Card, ShippedName
from dermaflow.nodes.session.archive import Archive
from dermaflow.protocols import ExamState, Failure, Origin
from dermaflow.protocols.messages import Event
from dermaflow.protocols.session import Session, SessionError, SessionWriter
from dermaflow.protocols.session.layout import MOST_ROWS, ROW, Manifest, digest_of, find_parts
from dermaflow.protocols.session.recovery import recover_session
from dermaflow.protocols.session.summary import Summary
from dermaflow.runtime import Harness


@pytest.fixture
def exam(tmp_path):
    """An exam's session as one file, in a folder of exams."""
    with tarfile.open(Path(__file__).parents[1] / "formats/exam-v2.tar.xz") as stored:
        stored.extractall(tmp_path / "exams", filter="data")
    [path] = tmp_path.glob("exams/*/exam.h5")
    recover_session(path, whole := tmp_path / "whole.h5")
    for each in [*find_parts(path).values(), path.with_suffix(".json")]:
        each.unlink()
    return whole.rename(path)


@pytest.fixture
def trap(tmp_path):
    """Makes a file of the user's. Whatever opens it waits for ever, and so fails the test."""

    def make(name):
        (path := tmp_path / "private" / name).parent.mkdir(exist_ok=True)
        os.mkfifo(path)
        return str(path)

    return make


def virtual(file, target):
    layout = h5py.VirtualLayout((8,), np.uint8, maxshape=(None,))
    source = h5py.VirtualSource(target, "arrays", (8,), np.uint8, maxshape=(None,))
    layout[: h5py.h5s.UNLIMITED] = source[: h5py.h5s.UNLIMITED]
    file.create_virtual_dataset("arrays", layout)


def by_a_soft_link(file, target):
    file["door"] = h5py.ExternalLink(target, "/")
    file["arrays"] = h5py.SoftLink("/door/arrays")


def heap(**options):
    return lambda file, _: file.create_dataset("arrays", (1024,), np.uint8, **options)


REACHES = {
    "external link": lambda file, to: file.update(arrays=h5py.ExternalLink(to, "arrays")),
    "soft link": by_a_soft_link,
    "external storage": lambda file, to: heap(external=[(to, 0, 1024)])(file, to),
    "virtual dataset": virtual,
    "filter": heap(compression="gzip"),
    "plug-in": heap(compression=32999, allow_unknown_filter=True),
    "tiny chunks": heap(chunks=(1,)),
    "a group": lambda file, _: file.create_group("arrays"),
}


@pytest.mark.parametrize("reach", REACHES)
def test_hdf5s_ways_into_other_files_are_refused(exam, trap, tmp_path, reach):
    with h5py.File(exam, "r+") as file:
        del file["arrays"]
        REACHES[reach](file, str(tmp_path / "private/other.h5"))
    trap("other.h5")
    with pytest.raises(SessionError, match="is damaged"):
        Session(exam)
    with (
        pytest.raises(SessionError, match="is damaged"),
        Shelf().footage(ExamStore(exam.parents[1]), exam.parent.name),
    ):
        pass
    [failure] = Harness(Archive, paths=[exam]).acquire()["frames"]
    assert (type(failure), "is damaged" in failure.reason) == (Failure, True)


@pytest.mark.parametrize("reach", REACHES)
def test_a_summary_spares_a_part_no_vetting(exam, trap, tmp_path, reach):
    with Session(exam) as session, SessionWriter(exam, session.manifest, resume=True) as writer:
        writer.write(*next(session.messages()))
        count = len(session.select())
    summary = Summary.read(part := exam.with_name("exam.part2.h5"))
    with h5py.File(part, "r+") as file:
        del file["arrays"]
        REACHES[reach](file, str(tmp_path / "private/other.h5"))
    part.write_bytes(part.read_bytes() + summary.as_stored())
    trap("other.h5")
    with Session(exam) as session:
        assert len(list(session.messages())) == count
        assert "is damaged" in str(session.ruined[2])


def test_every_command_refuses_in_one_line(exam, trap, tmp_path, dermaflow, full):
    with h5py.File(exam, "r+") as file:
        del file["arrays"]
        virtual(file, str(tmp_path / "private/other.h5"))
    trap("other.h5")
    commands = ["replay --out a", "report --out b", "session export --out c", "session recover"]
    for command in commands if full else commands[:1]:
        done = dermaflow(*command.split(), exam)
        cause = f"error: {exam} is damaged: /arrays is not as dermaflow writes it\n"
        assert (done.returncode, done.stderr) == (2, cause)


def test_what_lies_beside_a_session_is_not_trusted(exam, trap):
    for name in "exam.json", "exam.part2.h5", "exam.part99999999999999.h5":
        exam.with_name(name).symlink_to(trap(name))
    assert ExamStore(exam.parents[1]).record(exam.parent.name).settled
    with pytest.raises(ValueError, match="taken for a part"):
        recover_session(exam, exam.with_name("exam.part7.h5"))


@pytest.mark.parametrize(("rows", "cause"), [(10**6, "longer than"), (MOST_ROWS + 1, "at most")])
def test_an_index_past_the_limits_is_not_read(exam, rows, cause):
    with h5py.File(exam, "r+") as file:
        file["index"].resize((rows,))
        assert file["index"].dtype == ROW
    with pytest.raises(SessionError, match=cause):
        Session(exam)


def with_graph(path, nodes, **facts):
    graph = {"nodes": nodes, "live_only": [], "removed": []}
    with SessionWriter(path, Manifest(id="a", streams={}, graph=graph)) as writer:
        writer.note(Event(time_ns=0, node="a", kind="facts", facts=facts))
    return path


def settings_for_replay(path, *assignments):
    with Session(path) as session:
        draft = read_recorded_graph(session)
        for assignment in assignments:
            draft.assign(assignment)
        list(vet_files(draft, session, path.parent))
    return {key: entry.value for key, entry in draft.nodes["a"].settings.items()}


@pytest.mark.parametrize(
    "node", [{"type": "evil.py:Evil"}, {"type": "plugins.program", "command": ["touch", "owned"]}]
)
def test_a_recorded_graph_names_no_code(tmp_path, node):
    with pytest.raises(ValueError, match="Code is never run"):
        settings_for_replay(with_graph(tmp_path / "s.h5", {"a": node}))


def test_a_nodes_name_cannot_become_an_option_of_the_consoles_rerun(exam):
    with h5py.File(exam, "r+") as file:
        manifest = json.loads(file.attrs["manifest"])
        manifest["graph"]["nodes"]["x.type=evil.py:Evil"] = {"type": "dermoscopy.detector"}
        file.attrs["manifest"] = text = json.dumps(manifest)
        file.attrs["manifest_digest"] = np.uint64(digest_of(text.encode()))
    with pytest.raises(SessionError, match="manifest is not as dermaflow writes it"):
        Session(exam)


@pytest.mark.parametrize(
    ("kind", "key"),
    [
        ("dermoscopy.save", "calibration"),
        ("dermoscopy.save", "mode"),
        ("dermoscopy.detector", "model"),
        ("ultrasound.sonogram", "model"),
    ],
)
def test_a_recorded_graph_picks_no_file(tmp_path, trap, kind, key):
    named = trap("card.json").removesuffix("/card.json" * (key == "model"))
    facts = {"model": "other", "rendering": f"{named}-0"}
    path = with_graph(tmp_path / "s.h5", {"a": {"type": kind, key: named}}, **facts)
    with pytest.raises(ValueError, match=f"name one with --set a.{key}="):
        settings_for_replay(path)
    assert settings_for_replay(path, f"a.{key}=mine.json") == {key: "mine.json"}
    with Session(path) as session:
        assert enhancer_of(session) is None


def test_ones_own_model_calibration_and_rendering_still_replay(tmp_path):
    node, card = {"type": "dermoscopy.detector", "model": str(SHIPPED)}, Card.read(SHIPPED)
    same = with_graph(tmp_path / "same.h5", {"a": node}, model=card.name("live"))
    assert settings_for_replay(same) == {"model": str(SHIPPED)}
    with pytest.raises(ValueError, match="not here as it was"):
        settings_for_replay(with_graph(tmp_path / "other.h5", {"a": node}, model="other"))

    (mode := tmp_path / "mode.json").write_text(Rendering.shipped("paper").to_json())
    node = {"type": "dermoscopy.save", "mode": str(mode), "calibration": "gone.json"}
    facts = {"rendering": f"{Enhancer(str(mode)).rendering}+abc", "calibration": {"version": 1}}
    settings = settings_for_replay(with_graph(tmp_path / "save.h5", {"a": node}, **facts))
    assert settings["mode"] == str(mode)
    assert json.loads(settings["calibration"].read_text()) == facts["calibration"]


@pytest.mark.parametrize("kind", ["dermoscopy.detector", "dermoscopy.melanoma"])
def test_a_shipped_model_needs_no_fingerprint(tmp_path, kind):
    name = "shipped:gabor-cnn" if kind == "dermoscopy.melanoma" else get_args(ShippedName)[0]
    path = with_graph(tmp_path / "s.h5", {"a": {"type": kind, "model": name}})
    assert settings_for_replay(path) == {"model": name}


def test_after_a_swap_the_calibration_is_the_one_that_the_session_began_with(tmp_path):
    node = {"type": "dermoscopy.save", "calibration": "gone.json"}
    graph = {"nodes": {"a": node}, "live_only": [], "removed": []}
    manifest = Manifest(id="a", streams={"exam.states": "ExamState"}, graph=graph)
    with SessionWriter(path := tmp_path / "s.h5", manifest) as writer:
        writer.write(
            "exam.states", ExamState(origin=Origin(source="", seq=0, time_ns=5), exam=None)
        )
        for time_ns in 1, 4, 9:
            facts = {"calibration": {"from": time_ns}}
            writer.note(Event(time_ns=time_ns, node="a", kind="facts", facts=facts))
    assert json.loads(settings_for_replay(path)["calibration"].read_text()) == {"from": 4}


ODD_VALUES = [
    *(None, True, 0, -1, 7, 2**31, -(2**40), 10**30, 1e-300, 1e300, -0.5),
    *("", "../../x", "\x1b[2J", "9" * 300, [], {}, [[0, 0]], [0, 0, 0, 0]),
]


def places(value):
    """Each container in a JSON value, with each of its keys. Of a long list, the first few."""
    keys = value if isinstance(value, dict) else range(len(value))[:4]
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def forge(original, path, chance):
    """A copy, with right checksums, in which a value of one of the rows that count is odd."""
    with Session(original) as session, SessionWriter(path, session.manifest) as writer:
        entries = list(session.entries())
        last = {entry.stream: entry for entry in sorted(entries, key=lambda each: each.time_ns)}
        victim = chance.choice(list(last.values()))
        for entry in entries:
            text, data = entry.stored()
            if entry == victim:
                lines = [json.loads(line) for line in text.splitlines()]
                holder, key = chance.choice(list(places(lines)))
                holder[key] = chance.choice(ODD_VALUES)
                change = f"{key}={holder[key]!r:.30} in stream {entry.stream}"
                text = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
            writer.append(entry.stream, entry.time_ns, text, [data])
    return change


@pytest.mark.parametrize("odd", [{"box": (0, 0, 9, 2**40)}, {"outline": ((1, 1),) * 10**4}])
def test_an_outline_that_cannot_be_drawn_is_refused(exam, tmp_path, odd):
    with Session(exam) as session, SessionWriter(tmp_path / "s.h5", session.manifest) as writer:
        for stream, message in session.messages():
            if stream == "detector.findings":
                lesion = message.detections[0].model_copy(update=odd)
                message = message.model_copy(update={"detections": (lesion,)})
            writer.write(stream, message)
    with pytest.raises(ValueError, match="capture 1 has impossible coordinates"):
        report(tmp_path / "s.h5")


def report(path):
    with Session(path) as session:
        for case in cases_in(session):
            as_html(compose(case))
            write_lesions(path.with_suffix(".csv"), case)
            list(objects_of(case))


def review(path):
    with Session(path) as session:
        for case in cases_in(session):
            json.dumps(views.exam_view(case.record))
            footage = Footage(session, case.exam)
            for moment in footage.moments(1):
                footage.packet(footage.at(moment["modality"], moment["at"]), 640, None)


def export(path):
    export_sessions(path, path.with_suffix(".out"), Request())


@pytest.mark.filterwarnings("ignore")
def test_forged_messages_are_used_or_refused_in_words(exam, tmp_path, full, seed, figure):
    chance, outcomes, crashes = random.Random(seed), Counter(), []
    for number in range(cases := 400 if full else 6):
        change = forge(exam, path := tmp_path / f"{number}.h5", chance)
        for use in report, review, export:
            try:
                use(path)
                outcomes["used"] += 1
            except (ValueError, OSError):
                outcomes["refused"] += 1
            except Exception as error:
                crashes.append(f"{use.__name__}, {change}: {error!r:.150}")
        path.unlink()
    assert not crashes, "\n".join(crashes)
    figure(f"{cases} forged exams through report, review and export: {dict(outcomes)}")
