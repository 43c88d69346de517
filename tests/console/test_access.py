import select
import shutil
import socket
import ssl
import subprocess

import httpx
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from dermaflow.console import listening
from dermaflow.nodes.sinks.console import Console
from dermaflow.protocols import crowd
from dermaflow.runtime import SettingError
from dermaflow.runtime.node import Run

EXAM = "20270101-120000-abcdef"


def test_it_listens_on_loopback_with_a_new_token_each_run(make_rig):
    one, other = make_rig(), make_rig()
    assert one.base.startswith("http://127.0.0.1:")
    assert one.token != other.token
    page = httpx.get(one.address, trust_env=False)
    assert "<title>dermaflow</title>" in page.text
    assert page.headers["content-security-policy"].startswith("default-src 'none'")
    assert page.headers["cache-control"] == "no-store"
    assert "set-cookie" not in page.headers


@pytest.mark.parametrize("query", ["", "?token=", "?token=wrong", "?token=é"])
def test_nothing_but_the_pages_code_is_served_without_the_token(rig, query):
    del rig.http.headers["Authorization"]
    for path in "/", "/api/station", "/api/exams", f"/api/exams/{EXAM}/files/report.pdf":
        assert rig.http.get(path + query).status_code == 401
    assert rig.http.post("/api/capture" + query).status_code == 401
    assert rig.http.get("/static/js/main.js").status_code == 200
    assert rig.http.get("/static/%2e%2e/access.py").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "[::1"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_token(rig, headers):
    answer = rig.http.post("/api/commands/SetMode", headers=headers, json={"mode": "save"})
    assert answer.status_code == 403
    assert not rig.harness.sent


def test_the_websocket_is_guarded_in_the_same_way(rig):
    assert rig.socket(origin=rig.base).recv(30)
    for options in {"token": "wrong"}, {"origin": "http://other.example"}:
        with pytest.raises(InvalidStatus, match="403"):
            rig.socket(**options)
    direct = socket.create_connection(("127.0.0.1", int(rig.base.rpartition(":")[2])))
    rig.base = "http://other.example"  # Only the Host header: the socket is already ours.
    with direct, pytest.raises(InvalidStatus, match="403"):
        rig.socket(sock=direct)


def test_a_page_that_talks_nonsense_is_dropped_and_harms_no_other(rig, caplog):
    viewer, babbler = rig.viewer(), rig.socket()
    babbler.send(b"\xff")
    with pytest.raises(ConnectionClosed):
        while True:
            babbler.recv(30)
    assert viewer.next("status")
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_crowd_without_the_token_is_thinned_and_locks_nobody_out(rig, monkeypatch):
    monkeypatch.setattr(crowd, "MOST_CONNECTIONS", 8)
    viewer, address = rig.viewer(), ("127.0.0.1", rig.http.base_url.port)
    idle = [
        rig.stack.enter_context(socket.create_connection(address, timeout=30)) for _ in range(12)
    ]
    assert [each.recv(1) for each in idle[:5]] == [b""] * 5
    assert select.select(idle[5:], [], [], 0)[0] == []
    assert rig.http.get("/api/station").status_code == 200
    assert viewer.next("status")


def test_the_token_does_not_lift_the_limit_on_connections(rig, monkeypatch):
    monkeypatch.setattr(crowd, "MOST_CONNECTIONS", 2)
    first, second = rig.viewer(), rig.viewer()
    with pytest.raises(httpx.TransportError):
        rig.http.get("/api/station")
    assert second.next("status")
    assert first.next("status")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "bedside.example"])
def test_any_other_interface_needs_tls(host):
    with pytest.raises(SettingError, match="needs TLS"):
        Console.check(Console.Config(host=host), {})


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_it_serves_over_tls(make_rig, tmp_path):
    files = {"certificate": tmp_path / "certificate.pem", "key": tmp_path / "key.pem"}
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-out", files["certificate"], "-keyout", files["key"]],
        check=True,
        capture_output=True,
    )
    Console.check(Console.Config(host="0.0.0.0", **files), {})
    with pytest.raises(SettingError, match="matching pair"):
        Console.check(Console.Config(certificate=files["certificate"]), {})
    rig, trust = make_rig(**files), ssl.create_default_context(cafile=files["certificate"])
    assert rig.address.startswith("https://")
    assert httpx.get(rig.address, verify=trust, trust_env=False).status_code == 200
    assert rig.socket(ssl=trust, origin=rig.base).recv(30)


def test_a_busy_port_gives_way_only_if_it_was_not_asked_for(make_rig, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr(listening, "DEFAULT_PORT", port)
        assert f":{port}/" not in make_rig(port=None).address
        with pytest.raises(SettingError, match=r"port: .* already in use"):
            make_rig(port=port)


def test_a_restarted_node_keeps_its_address_and_its_exam(make_rig, tmp_path):
    run = Run(out=tmp_path, folder=tmp_path)
    first = make_rig(run=run)
    first.set_exam(first.exam())
    first.viewer()
    first.stack.close()
    second = make_rig(run=run)
    assert second.address == first.address
    assert b"Test Patient" in second.socket().recv(30)
