"""Traces, as OpenTelemetry's own decoder reads them, and `/metrics`, as Prometheus's parser does."""

import http.client
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from support.model import MODEL, WAIT, Error, Say, bash, by_task, call, in_turn
from support.processes import eventually, free_port


class Collector(ThreadingHTTPServer):
    is_down = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Intake)
        self.received, self.spans = b"", []


class Intake(BaseHTTPRequestHandler):
    def do_POST(self):
        collector, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        if not (is_down := collector.is_down):
            collector.received += body
            [resource] = ExportTraceServiceRequest.FromString(body).resource_spans
            collector.spans += resource.scope_spans[0].spans
        self.send_response(503 if is_down else 200)
        self.end_headers()


@pytest.fixture
def collector(folder):
    with Collector() as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        folder.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{collector.server_port}"
        yield collector
        collector.shutdown()


def attribute(span, key):
    [value] = [each.value for each in span.attributes if each.key == key]
    return getattr(value, value.WhichOneof("value"))


def test_spans_nest_as_actors_do_and_come_once_across_a_restart(collector, cluster, model):
    gate = threading.Event()
    model.script = by_task(
        ROOT=[[call("create", name="child", task="PRIVATE"), WAIT], "PRIVATE"],
        PRIVATE=[["PRIVATE", call("read", path="PRIVATE")], Say("PRIVATE", until=gate)],
    )
    cluster.service("worker")
    running = cluster.start("run", cluster.task("ROOT"), "--quiet")
    eventually(lambda: "execute_tool read" in [span.name for span in collector.spans])
    cluster.watcher.terminate()
    assert cluster.watcher.wait(40) == 0
    gate.set()
    cluster.finish(running)
    cluster.service("watcher")
    eventually(lambda: "invoke_agent task" in [span.name for span in collector.spans])

    names = {span.span_id: span.name for span in collector.spans}
    nesting = Counter((names.get(span.parent_span_id), span.name) for span in collector.spans)
    del nesting["invoke_agent task", "execute_tool wait"]
    assert nesting == {
        (None, "invoke_agent task"): 1,
        ("invoke_agent task", f"chat {MODEL}"): 2,
        ("invoke_agent task", "execute_tool create"): 1,
        ("invoke_agent task", "invoke_agent child"): 1,
        ("invoke_agent child", f"chat {MODEL}"): 2,
        ("invoke_agent child", "execute_tool read"): 1,
    }
    assert len({span.trace_id for span in collector.spans}) == 1
    chats = [span for span in collector.spans if span.name.startswith("chat")]
    assert sum(attribute(span, "agentd.cost_usd") for span in chats) == pytest.approx(model.usd)
    assert b"PRIVATE" not in collector.received


def test_a_trace_that_the_collector_refused_goes_with_the_next_run(collector, folder):
    collector.is_down = True
    first = folder.run(folder.task())
    assert "will be sent again" in folder.stderr
    collector.is_down = False
    second = folder.run(folder.task())
    roots = [span for span in collector.spans if not span.parent_span_id]
    exported = sorted(attribute(span, "agentd.run_id") for span in roots)
    assert exported == sorted([first["run_id"], second["run_id"]])
    assert list(folder.path.glob("_/events/*.exported")) == []


def scrape(port):
    with suppress(ConnectionError):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=40)
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        samples = (sample for family in families for sample in family.samples)
        return {" ".join([s.name, *s.labels.values()]): s.value for s in samples}
    return {}


def test_metrics_give_the_backlog_the_waits_the_bill_and_the_watchers_lag(folder, redis, model):
    folder.env["AGENTD_REDIS_URL"] = redis.url_of_a_limited_user()
    watcher_port, worker_port = free_port(), free_port()
    watcher = folder.service("watcher", "--health-port", str(watcher_port))
    model.script = in_turn(Error(500), Say(bash("true"), tokens=123))
    run_id = folder.agentd("run", folder.task(approve=["bash"]), "--detach").strip()
    eventually(lambda: scrape(watcher_port).get("agentd_watcher_lag_seconds") == 0)
    assert scrape(watcher_port)["agentd_backlog"] == 1
    watcher.terminate()
    watcher.wait(40)

    folder.service("worker", "--health-port", str(worker_port))
    folder.agentd("watch", run_id, code=3)
    figures = scrape(worker_port)
    assert figures["agentd_backlog"] == 0
    assert figures["agentd_actors approval"] == 1
    assert figures["agentd_runs paused"] == 1
    assert figures[f"agentd_model_calls_total {MODEL}"] == 1
    assert figures[f"agentd_tokens_total output {MODEL}"] == 123
    assert figures[f"agentd_cost_dollars_total {MODEL}"] == pytest.approx(model.usd)
    assert figures["agentd_model_faults_total passing"] == 1
    assert figures["agentd_watcher_lag_seconds"] > 0
