import json
import re
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from dermaflow import config

MONITORING = Path(config.__file__).with_name("monitoring")
pytestmark = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")


def test_promtool_accepts_the_alerts_and_each_fires_on_its_fault():
    subprocess.run(["promtool", "check", "rules", MONITORING / "alerts.yaml"], check=True)
    cases = Path(__file__).with_name("alert_cases.yaml")
    assert subprocess.run(["promtool", "test", "rules", cases]).returncode == 0


def test_every_dashboard_query_has_data_from_the_demo(launch, tmp_path):
    small = ["--set", "camera.width=640", "--set", "camera.height=480", "--set", "camera.fps=5"]
    demo = launch("run", *small, "--metrics-port", 0, "--log", "json")
    target = demo.until(lambda: re.search(r"http://([\d.:]+)/metrics", demo.output))[1]
    job = {"job_name": "dermaflow", "scrape_interval": "1s"}
    job["static_configs"] = [{"targets": [target]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def series(query):
        for variable, value in {
            "__rate_interval": "5s",
            "__range": "1m",
            "instance": target,
        }.items():
            query = query.replace(f"${variable}", value)
        try:
            with urlopen(f"http://{address}/api/v1/query?{urlencode({'query': query})}") as answer:
                found = json.load(answer)["data"]["result"]
        except OSError:  # Not yet listening, or not yet ready.
            return []
        return [each for each in found if each["value"][1] != "NaN"]

    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    with subprocess.Popen([*command, f"--web.listen-address={address}"], cwd=tmp_path) as server:
        try:
            for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
                for query in panel["targets"]:
                    demo.until(lambda query=query: series(query["expr"]))
            rules = (MONITORING / "alerts.yaml").read_text()
            assert all(map(series, set(re.findall(r"dermaflow_\w+", rules))))
        finally:
            server.kill()
    for path in ("healthz", "readyz"):
        with urlopen(f"http://{target}/{path}") as answer:
            assert json.load(answer)["detector"] == "running"
    with urlopen(f"http://{target}/metrics") as answer:
        assert subprocess.run(["promtool", "check", "metrics"], input=answer.read()).returncode == 0
    assert demo.interrupt() == 0
    summary = next(line for line in map(json.loads, demo.output.splitlines()) if "links" in line)
    assert all(n["sent"] == n["received"] + n["dropped"] for n in summary["links"].values())
