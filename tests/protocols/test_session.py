import json
import os
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest

from dermaflow.protocols import Origin, Scan
from dermaflow.protocols.session import Session, SessionError, SessionWriter
from dermaflow.protocols.session.layout import MOST_ROWS, Manifest, find_parts
from dermaflow.protocols.session.part import MOST_OPEN
from dermaflow.protocols.session.recovery import find_faults, recover_session
from dermaflow.protocols.session.summary import Summary

MANIFEST = Manifest(id="a", program_version="0", streams={"probe.scans": "Scan"}, graph={})


def scan(seq, lines=201):
    samples = np.random.default_rng(seq).integers(-999, 999, (300 + seq % 7, lines), np.int16)
    return Scan(origin=Origin(source="probe", seq=seq, time_ns=seq * 10**8), samples=samples)


def record(path, count, **options):
    with SessionWriter(path, MANIFEST, **options) as writer:
        for seq in range(count):
            writer.write("probe.scans", scan(seq))
    return path


def numbers(session, **selection):
    """The scans' numbers, each having been compared with what was written."""
    found = [message for _, message in session.messages(**selection)]
    assert all(np.array_equal(each.samples, scan(each.origin.seq).samples) for each in found)
    return [each.origin.seq for each in found]


def test_parts_read_as_one_and_a_range_is_half_open(tmp_path):
    with Session(record(tmp_path / "s[1].h5", 20, part_bytes=500_000)) as session:
        assert len(session.parts) == 5
        assert session.closed
        assert numbers(session) == list(range(20))
        assert numbers(session, from_s=0.3, to_s=0.6) == [3, 4, 5]


@pytest.mark.parametrize("lost", [2, 5])
def test_a_missing_part_is_noticed(tmp_path, lost):
    path = record(tmp_path / "s.h5", 20, part_bytes=500_000)
    (tmp_path / f"s.part{lost}.h5").unlink()
    with Session(path) as session:
        assert session.missing_parts == [lost]


def test_more_parts_than_a_process_may_open_read_as_one(tmp_path):
    path, before = record(tmp_path / "s.h5", 40, part_bytes=1), psutil.Process().num_fds()
    with Session(path) as session:
        assert numbers(session) == list(range(40))
        assert psutil.Process().num_fds() - before <= MOST_OPEN < len(session.parts)


def test_a_seek_opens_only_the_first_part_and_the_one_that_it_needs(tmp_path):
    with Session(record(tmp_path / "s.h5", 20, part_bytes=500_000)) as session:
        assert session.duration_s == 1.9
        assert next(session.messages(from_s=0.9))[1].origin.seq == 9
        opened = {Path(each.path).name for each in psutil.Process().open_files()}
        assert opened & {each.name for each in tmp_path.iterdir()} == {"s.h5", "s.part3.h5"}
    with pytest.raises(SessionError, match="has been closed"):
        session.require_whole()


@pytest.mark.parametrize("summarised", [True, False])
def test_parts_that_overlap_in_time_read_in_order_of_capture(tmp_path, summarised):
    with SessionWriter(path := tmp_path / "s.h5", MANIFEST, part_bytes=500_000) as writer:
        for seq in np.random.default_rng(0).permutation(20).tolist():
            writer.write("probe.scans", scan(seq))
    for part in [] if summarised else find_parts(path).values():
        os.truncate(part, part.stat().st_size - 1)
    with Session(path) as session:
        assert numbers(session, from_s=0.7, to_s=1.5) == list(range(7, 15))
        assert [session.entry(at).origin().seq for at in session.select()] == list(range(20))
        assert list(find_faults(session)) == []


@pytest.mark.parametrize(
    ("owner", "cause"), [("a", "under a wrong name"), ("b", "not from the same session")]
)
def test_a_stray_part_is_refused_on_opening(tmp_path, owner, cause):
    path = record(tmp_path / "s.h5", 8, part_bytes=500_000)
    with SessionWriter(tmp_path / "o.h5", MANIFEST.model_copy(update={"id": owner})):
        pass
    (tmp_path / "o.h5").rename(tmp_path / "s.part2.h5")
    with pytest.raises(SessionError, match=cause):
        Session(path)


@pytest.mark.parametrize("hit", ["heading", "index"])
def test_damage_behind_a_whole_summary_is_told(tmp_path, inline, hit):
    path, part = record(tmp_path / "s.h5", 12, part_bytes=500_000), tmp_path / "s.part2.h5"
    with h5py.File(part) as file:
        at = file["index"].id.get_chunk_info(0).byte_offset + 9
    content = bytearray(part.read_bytes())
    content[at if hit == "index" else content.index(b"OHDR") + 30] ^= 1
    part.write_bytes(content)
    assert Summary.read(part)
    with Session(path) as session:
        assert numbers(session) == [0, 1, 2, 3, *[5, 6, 7] * (hit == "index"), 8, 9, 10, 11]
    with Session(path) as session, pytest.raises(SessionError, match="session recover"):
        session.require_whole()
    assert ("DAMAGED" if hit == "index" else "MISSING") in inline("session", "info", path).stdout
    assert inline("session", "verify", path).returncode == 1


@pytest.mark.parametrize(
    "lie", [{"rows": 2}, {"rows": 99}, {"streams": frozenset()}, {"first_ns": 0}, {"last_ns": 0}]
)
def test_a_forged_summary_is_found_out(tmp_path, lie):
    path, part = record(tmp_path / "s.h5", 12, part_bytes=500_000), tmp_path / "s.part2.h5"
    part.write_bytes(part.read_bytes() + Summary.read(part).model_copy(update=lie).as_stored())
    with Session(path) as session:
        assert numbers(session) == [0, 1, 2, 3, 8, 9, 10, 11]
        assert session.missing_parts == [2]
        [fault] = find_faults(session)
    assert fault == f"{part} is damaged: its summary does not match its rows"
    assert recover_session(path, tmp_path / "whole.h5") == (12, 0)


def test_a_part_that_goes_after_opening_is_an_error_until_it_is_back(tmp_path, monkeypatch):
    record(tmp_path / "s.h5", 12, part_bytes=500_000)
    monkeypatch.chdir(tmp_path)
    with Session("s.h5") as session:
        monkeypatch.chdir(tmp_path.parent)
        away = (tmp_path / "s.part2.h5").rename(tmp_path / "away")
        with pytest.raises(SessionError, match=r"s\.part2\.h5: No such file"):
            numbers(session)
        away.rename(tmp_path / "s.part2.h5")
        assert numbers(session) == list(range(12))


@pytest.mark.parametrize("harm", ["none", "a bit", "a false length"])
def test_large_frames_play_whole_and_checked(tmp_path, harm):
    sent = [scan(seq, lines=2001) for seq in range(10)]
    with SessionWriter(path := tmp_path / "s.h5", MANIFEST) as writer:
        for each in sent:
            writer.write("probe.scans", each)
    if harm == "a bit":
        content = bytearray(path.read_bytes())
        content[content.index(sent[7].samples.tobytes()[:64])] ^= 1
        path.write_bytes(content)
    elif harm == "a false length":
        with h5py.File(path, "r+") as file:
            file["arrays"].resize((2**40,))
    with Session(path) as session:
        assert list(find_faults(session)) == [f"{path}: row 7 is damaged"] * (harm == "a bit")
        for seq in {*range(10)} - {7}:
            assert np.array_equal(session.entry(seq).message().samples, sent[seq].samples)


def test_a_ruined_first_part_costs_only_itself(tmp_path):
    (path := record(tmp_path / "s.h5", 8, part_bytes=500_000)).write_bytes(bytes(4096))
    with Session(path) as session:
        assert (session.missing_parts, numbers(session)) == ([1], [4, 5, 6, 7])


def test_a_restarted_writer_does_not_repeat_what_was_in_hand(tmp_path):
    with Session(path := record(tmp_path / "s.h5", 3)) as session:
        written = session.last_rows()
    with SessionWriter(path, MANIFEST, resume=True, written=written) as writer:
        for seq in 2, 3:
            writer.write("probe.scans", scan(seq))
    with Session(path) as session:
        assert numbers(session) == [0, 1, 2, 3]


def test_a_writer_stops_before_the_session_is_too_long_to_read(tmp_path):
    with SessionWriter(tmp_path / "s.h5", MANIFEST, rows=MOST_ROWS * 95 // 100 - 1) as writer:
        writer.write("probe.scans", scan(0))
        with pytest.raises(OSError, match="as long as one can be"):
            writer.write("probe.scans", scan(1))


def test_an_existing_file_is_never_touched(tmp_path):
    (path := tmp_path / "s.h5").write_text("precious")
    with pytest.raises(FileExistsError):
        record(path, 1)
    assert path.read_text() == "precious"


def test_plain_h5py_reads_it_as_the_manual_says_and_only_its_owner_may(tmp_path):
    path = record(tmp_path / "s.h5", 3)
    assert path.stat().st_mode & 0o077 == 0
    with h5py.File(path) as file:
        row = file["index"][2]
        text = file["json"][row["json_at"] :][: row["json_size"]].tobytes()
        contents, message = map(json.loads, text.splitlines())
        [layout] = contents["arrays"]
        data = file["arrays"][row["arrays_at"] : row["arrays_at"] + row["arrays_size"]]
    assert message["origin"]["seq"] == 2
    assert np.array_equal(data.view(layout["dtype"]).reshape(layout["shape"]), scan(2).samples)


def test_one_flipped_bit_is_found_and_costs_one_message(tmp_path, inline):
    path = record(tmp_path / "s.h5", 4)
    assert inline("session", "verify", path).returncode == 0
    content = bytearray(path.read_bytes())
    content[content.index(scan(2).samples.tobytes()[:64]) + 99] ^= 4
    path.write_bytes(content)
    verified = inline("session", "verify", path)
    assert (verified.returncode, verified.stdout) == (1, f"{path}: row 2 is damaged\n")
    assert inline("session", "recover", path, "--out", "r.h5").returncode == 0
    with Session(tmp_path / "r.h5") as session:
        assert (numbers(session), session.dropped("probe.scans")) == ([0, 1, 3], 1)


def test_other_files_are_refused_by_name(tmp_path):
    (tmp_path / "text.h5").write_text("hello")
    h5py.File(tmp_path / "other.h5", "w").close()
    with h5py.File(record(tmp_path / "newer.h5", 1), "r+") as file:
        file.attrs["version"] = 99
    causes = {"text": "not an HDF5", "other": "not a dermaflow", "newer": "99", "no": "no file"}
    for name, cause in causes.items():
        with pytest.raises(SessionError, match=cause):
            Session(tmp_path / f"{name}.h5")
