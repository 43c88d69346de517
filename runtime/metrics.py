"""The Prometheus endpoint: one for the whole graph, read from the board at each scrape."""

import errno
import json
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from operator import attrgetter
from socket import gaierror
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from prometheus_client import CollectorRegistry, Metric, make_wsgi_app
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from dermaflow.runtime.board import BOUNDS_S, STATUSES
from dermaflow.runtime.node import Source
from dermaflow.runtime.places import free_bytes
from dermaflow.runtime.supervisor import Supervisor

DEFAULT_PORT = 9464
MOST_CONNECTIONS = 32
"""Each has a thread and a descriptor of the supervisor's. Any more are closed at once."""

# Each row: the kind of metric, its name, the attribute that holds its value, and its help.
Table = list[tuple[type[Counter | Gauge], str, str, str]]
NODE_METRICS: Table = [
    (Gauge, "up", "is_up", "1 while the node is running and ready"),
    (Gauge, "troubled", "vitals.troubled", "1 while the node runs but cannot do its work"),
    (Counter, "restarts", "restarts", "Times the node was restarted"),
    (Counter, "messages", "vitals.handled", "Messages handled or, by a source, sent"),
    (Counter, "errors", "vitals.errors", "Messages that the node could not make or handle"),
    (Counter, "unmatched", "vitals.unmatched", "Messages that a join let go without a partner"),
    (Counter, "cpu_seconds", "cpu_s", "CPU time of the node's present process"),
    (Gauge, "memory_bytes", "memory_bytes", "Resident memory of the node's present process"),
]
LINK_METRICS: Table = [
    (Counter, "sent", "sent", "Messages that the sender offered"),
    (Counter, "received", "received", "Messages that the reader took"),
    (Counter, "dropped", "dropped", "Messages that the reader will never take"),
    (Gauge, "queue_depth", "depth", "Messages waiting, in flight or in the reader's hands"),
]
HISTOGRAMS = [
    ("node_processing_seconds", "processing", "Time spent on one message"),
    ("result_latency_seconds", "latency", "Time from a frame's capture to its finding"),
]


class GraphCollector(Collector):
    def __init__(self, supervisor: Supervisor) -> None:
        self._members = {member.spec.name: member for member in supervisor.members}
        self._links = supervisor.links
        self._out = supervisor.run.out

    def collect(self) -> Iterator[Metric]:
        for kind, name, attribute, text in NODE_METRICS:
            metric = kind(f"dermaflow_node_{name}", text, labels=["node"])
            for node, member in self._members.items():
                if (value := attrgetter(attribute)(member)) is not None:
                    metric.add_metric([node], value)
            yield metric
        for kind, name, attribute, text in LINK_METRICS:
            metric = kind(f"dermaflow_link_{name}", text, labels=["output", "input", "delivery"])
            for link, tally in self._links:
                labels = [link.stream, f"{link.reader}.{link.input}", link.delivery]
                metric.add_metric(labels, getattr(tally, attribute))
            yield metric
        yield from self._histograms()
        yield self._findings()
        yield from self._set_up()

    def _set_up(self) -> Iterator[Metric]:
        info = Gauge("dermaflow_node_info", "What each node is", labels=["node", "type", "role"])
        disk = Gauge("dermaflow_disk_free_bytes", "Free where a node writes", labels=["node"])
        for node, member in self._members.items():
            spec = member.spec
            device = issubclass(spec.cls, Source) and not spec.cls.follows
            role = "device" if device else "processor" if spec.outputs else "sink"
            info.add_metric([node, spec.type_name.rpartition("/")[2], role], 1)
            if path := spec.cls.writes_to(spec.config, self._out):
                disk.add_metric([node], free_bytes(path))
        yield from (info, disk)

    def _histograms(self) -> Iterator[Metric]:
        for name, attribute, text in HISTOGRAMS:
            metric = HistogramMetricFamily(f"dermaflow_{name}", text, labels=["node"])
            for node, member in self._members.items():
                histogram = getattr(member.vitals, attribute)
                if any(histogram.counts):
                    bounds = [*map(str, BOUNDS_S), "+Inf"]
                    buckets = list(zip(bounds, accumulate(histogram.counts), strict=True))
                    metric.add_metric([node], buckets, histogram.total_s)
            yield metric

    def _findings(self) -> Metric:
        metric = Counter("dermaflow_findings", "Findings made", labels=["node", "status"])
        for node, member in self._members.items():
            if any(member.vitals.findings):
                for status, count in zip(STATUSES, member.vitals.findings, strict=True):
                    metric.add_metric([node, status], count)
        return metric


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True
    request_queue_size = MOST_CONNECTIONS

    def server_activate(self) -> None:
        super().server_activate()
        self._open: set[object] = set()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        self._open.add(request)
        return len(self._open) <= MOST_CONNECTIONS

    def close_request(self, request: Any) -> None:
        self._open.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # A client has hung up, or said nothing.
            super().handle_error(request, client_address)


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        pass


def _application(supervisor: Supervisor) -> WSGIApplication:
    registry = CollectorRegistry()
    registry.register(GraphCollector(supervisor))
    metrics: WSGIApplication = make_wsgi_app(registry)

    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        states = {member.spec.name: member.state for member in supervisor.members}
        sound = {
            "/healthz": "failed" not in states.values(),
            "/readyz": set(states.values()) <= {"running", "finished"} and not supervisor.stopping,
        }.get(environ["PATH_INFO"])
        if sound is None:
            return metrics(environ, start_response)
        status = "200 OK" if sound else "503 Service Unavailable"
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(states).encode()]

    return application


@contextmanager
def serve_metrics(supervisor: Supervisor, port: int | None, address: str) -> Iterator[str]:
    """Serves /metrics, /healthz and /readyz. With no port named, a busy default gives way."""
    listen = partial(make_server, address, server_class=_Server, handler_class=_QuietHandler)
    try:
        server = listen(DEFAULT_PORT if port is None else port, _application(supervisor))
    except OSError as error:
        if isinstance(error, gaierror) or error.errno == errno.EADDRNOTAVAIL:
            raise OSError(f"--metrics-address: {address} is no address of this machine") from error
        if port is not None:
            raise OSError(f"cannot serve metrics on port {port}: {error.strerror}") from error
        server = listen(0, _application(supervisor))
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield f"http://{address}:{server.server_port}/metrics"
        finally:
            server.shutdown()
