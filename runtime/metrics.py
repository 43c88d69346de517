"""The Prometheus endpoint: one for the whole graph, read from the board at each scrape."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from operator import attrgetter

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily
from prometheus_client.registry import Collector

from dermaflow.runtime.board import BOUNDS_S, STATUSES
from dermaflow.runtime.supervisor import Supervisor

DEFAULT_PORT = 9464

# Each row: the kind of metric, its name, the attribute that holds its value, and its help.
Table = list[tuple[type[Counter | Gauge], str, str, str]]
NODE_METRICS: Table = [
    (Gauge, "up", "is_up", "1 while the node is running and ready"),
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


@contextmanager
def serve_metrics(supervisor: Supervisor, port: int | None) -> Iterator[str]:
    """Serves on loopback, and gives the address. With no port named, a busy default gives way."""
    registry = CollectorRegistry()
    registry.register(GraphCollector(supervisor))
    try:
        server, _ = start_http_server(DEFAULT_PORT if port is None else port, "127.0.0.1", registry)
    except OSError as error:
        if port is not None:
            raise OSError(f"cannot serve metrics on port {port}: {error.strerror}") from error
        server, _ = start_http_server(0, "127.0.0.1", registry)
    with server:
        try:
            yield f"http://127.0.0.1:{server.server_port}/metrics"
        finally:
            server.shutdown()
