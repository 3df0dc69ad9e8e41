"""The status as Prometheus metrics, on loopback."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from handwire.errors import about

# Name, kind, key of a stream's report, help.
FIGURES = (
    ("frames", CounterMetricFamily, "frames", "Results published."),
    ("dropped_frames", CounterMetricFamily, "dropped", "Frames that a newer one replaced."),
    ("failed_frames", CounterMetricFamily, "errors", "Frames on which the worker failed."),
    ("results_per_second", GaugeMetricFamily, "fps", "Over the last two seconds."),
    ("source_frames_per_second", GaugeMetricFamily, "source_fps", "Over the last two seconds."),
)


class _StatusCollector(Collector):
    def __init__(self, status: Callable[[], dict[str, Any]]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        streams = status["streams"]
        yield GaugeMetricFamily("handwire_subscribers", "Connected now.", status["subscribers"])
        for name, family, key, text in FIGURES:
            metric = family(f"handwire_{name}", text, labels=["stream"])
            for stream, report in streams.items():
                metric.add_metric([stream], report[key])
            yield metric
        up = GaugeMetricFamily("handwire_stream_up", "1 while it is running.", labels=["stream"])
        latency = GaugeMetricFamily(
            "handwire_latency_seconds", "Frame in to result out.", labels=["stream", "percentile"]
        )
        for stream, report in streams.items():
            up.add_metric([stream], report["state"] == "running")
            for percentile, ms in (report["latency_ms"] or {}).items():
                latency.add_metric([stream, percentile.removeprefix("p")], ms / 1000)
        yield from (up, latency)


@contextmanager
def metrics_server(port: int, status: Callable[[], dict[str, Any]]) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_StatusCollector(status))
    ProcessCollector(registry=registry)
    with about(f"metrics port {port}"):
        server, _ = start_http_server(port, "127.0.0.1", registry)
    with server:
        try:
            yield
        finally:
            server.shutdown()
