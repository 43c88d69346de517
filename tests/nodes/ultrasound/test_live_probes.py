"""Each against a real server on loopback, or a real folder."""

import signal
import socket
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pyigtl
import pytest

from dermaflow.nodes.ultrasound.igtlink import OpenIgtLink
from dermaflow.nodes.ultrasound.tcp import Digitiser
from dermaflow.nodes.ultrasound.watch import Watch
from dermaflow.protocols import Failure
from dermaflow.runtime import Harness, SettingError
from dermaflow.runtime.catalog import find_type

LAYOUT = {"samples": 512, "lines": 128, "dtype": "int16"}


@contextmanager
def in_background(job):
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    yield
    thread.join(10)


@contextmanager
def serving(*payloads, late_s=0, linger_s=0):
    """A server that sends each payload over one connection, in pieces, and then hangs up."""

    def serve():
        time.sleep(late_s)
        listener.listen()
        for payload in payloads:
            with listener.accept()[0] as connection, suppress(ConnectionError):
                for start in range(0, len(payload), 7001):
                    connection.sendall(payload[start : start + 7001])
                time.sleep(linger_s)

    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        with in_background(serve):
            yield listener.getsockname()[1]


def acquire(node, count, seconds=15, **settings):
    with Harness(node, **settings) as harness:
        return harness.acquire(count, seconds)["scans"]


def image(frame, device="RF", version=1):
    message = pyigtl.ImageMessage(frame.T[None], np.diag([0.004, 0.03, 1, 1]), device_name=device)
    message.header_version = version
    message.metadata = {"Status": "OK"} if version == 2 else {}
    return message


def same(scans, frames):
    return np.array_equal([scan.samples for scan in scans], frames)


@pytest.mark.parametrize("kind", ["simulator", "file", "watch", "tcp", "igtlink"])
def test_what_every_probe_promises(kind, frames, tmp_path):
    np.save(tmp_path / "sweep.npy", frames)
    payloads = {
        "tcp": b"".join(frame.T.tobytes() for frame in frames),
        "igtlink": b"".join(image(frame).pack() for frame in frames),
    }
    with ExitStack() as servers:
        port = servers.enter_context(serving(payloads[kind])) if kind in payloads else None
        settings = {
            "simulator": {},
            "file": {"path": tmp_path},
            "watch": {"path": tmp_path, "existing": True, "settle_s": 0.1},
            "tcp": {"host": "127.0.0.1", "port": port, **LAYOUT},
            "igtlink": {"host": "127.0.0.1", "port": port},
        }
        scans = acquire(find_type(f"ultrasound.{kind}"), 3, **settings[kind])

    assert [scan.origin.seq for scan in scans] == [0, 1, 2]
    assert np.all(np.diff([scan.origin.time_ns for scan in scans]) > 0)
    assert {scan.origin.simulated for scan in scans} == {kind == "simulator"}
    assert kind == "simulator" or same(scans, frames), "whole, and with the probe at the top"
    assert kind in ("simulator", "igtlink") or scans[0].acquisition.sample_mm is None


def test_pyigtls_server(frames, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # It would take over Ctrl-C.
    server = pyigtl.OpenIGTLinkServer(port=0, local_server=True)
    try:
        for message in (
            pyigtl.StringMessage("hello", device_name="Text"),
            image(frames[0]),
            image(frames[2], "Other"),
            image(frames[1], version=2),
        ):
            server.send_message(message, wait=False)
        scans = acquire(OpenIgtLink, 2, port=server.server_address[1])
    finally:
        server.stop()
    assert same(scans, frames[:2])
    made = scans[0].acquisition
    assert (scans[0].signal, made.sample_mm, made.line_mm) == pytest.approx(("rf", 0.004, 0.03))


def test_openigtlink_reports_damage_and_reconnects(frames):
    first, second, third = (image(frame).pack() for frame in frames)
    with serving(first[:-1] + b"?" + first + second[:5000], b"HTTP/1.1 400" * 9, third) as port:
        damaged, one, half, stranger, three = acquire(OpenIgtLink, 5, port=port)
    assert "checksum" in damaged.reason
    assert "in the middle of a frame" in half.reason
    assert "not OpenIGTLink" in stranger.reason
    assert same([one, three], frames[::2])


def test_a_digitiser_that_starts_late_and_breaks_off_in_a_frame(frames):
    first, second, third = (b"##" + frame.T.tobytes() for frame in frames)
    with serving(b"hello" + first + second[:999], b"hello" + third, late_s=0.3) as port:
        sent = acquire(Digitiser, 3, port=port, header_bytes=5, frame_header_bytes=2, **LAYOUT)
    assert same(sent[::2], frames[::2])
    assert "in the middle of a frame" in sent[1].reason


def test_a_silent_connection_is_made_afresh(frames, caplog):
    with serving(b"", frames[0].T.tobytes(), linger_s=0.7) as port:
        scans = acquire(Digitiser, 1, port=port, stall_s=0.2, **LAYOUT)
    assert same(scans, frames[:1])
    assert "nothing has come" in caplog.text


def test_a_digitiser_with_a_wrong_layout(frames):
    with serving(frames[0].tobytes()) as port:
        [failure] = acquire(Digitiser, 1, port=port, **LAYOUT)
    assert "order: rows" in failure.reason
    with pytest.raises(SettingError, match="samples"):
        Digitiser.check(Digitiser.Config(port=port), {})


def watch(folder, write, count, seconds=15, **settings):
    harness = Harness(Watch, path=folder, settle_s=0.1, fps=1000, **settings)
    with harness, in_background(write):
        return harness.acquire(count, seconds)["scans"]


def test_a_file_is_not_read_while_its_writer_pauses(frames, tmp_path):
    np.save(tmp_path / "earlier.npy", frames[::-1])

    def write():
        np.save(part := tmp_path / "new.npy", frames)
        whole = part.read_bytes()
        part.write_bytes(whole[: len(whole) // 2])
        (tmp_path / "notes.txt").write_text("not a scan")
        time.sleep(0.8)
        part.write_bytes(whole)

    assert same(watch(tmp_path, write, 4, seconds=2.5), frames)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of open files")
def test_an_open_file_is_not_read_even_if_it_looks_whole(frames, tmp_path):
    def write():
        with (tmp_path / "new.bin").open("wb", buffering=0) as file:
            file.write(frames[0].T.tobytes())
            time.sleep(0.8)
            file.write(frames[1].T.tobytes())

    assert same(watch(tmp_path, write, 2, **LAYOUT), frames[:2])


def test_a_file_that_stays_broken_is_reported_once(tmp_path):
    def write():
        (tmp_path / "cut.rf").write_bytes(bytes(30))

    [failure] = watch(tmp_path, write, 2, seconds=1.5, give_up_s=0.4)
    assert isinstance(failure, Failure) and "truncated" in failure.reason


def test_a_folder_that_goes_away_and_comes_back(frames, tmp_path):
    (folder := tmp_path / "share").mkdir()
    np.save(folder / "earlier.npy", frames[0])

    def write():
        folder.rename(tmp_path / "away")
        time.sleep(0.4)
        np.save(tmp_path / "away/new.npy", frames[1])
        (tmp_path / "away").rename(folder)

    assert same(watch(folder, write, 1), frames[1:2])
    assert same(watch(folder, lambda: None, 2, existing=True), frames[:2])
