"""Sending spans over OTLP/HTTP. The SDK reads the address and the headers from OTEL_ variables."""

import logging
import os
from hashlib import blake2b

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from agentd_watcher.traces.spans import Span

_TIMEOUT = 3.0  # seconds; it is also the longest that a collector can delay a command's end
_SCOPE = InstrumentationScope("agentd")


class Collector:
    def __init__(self) -> None:
        # The SDK would log each try. The exporter says once that the collector is down.
        logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)
        self._exporter = OTLPSpanExporter(timeout=_TIMEOUT)
        service = os.environ.get("OTEL_SERVICE_NAME") or "agentd"
        self._resource = Resource.create({"service.name": service})

    def send(self, run_id: str, spans: list[Span]) -> bool:
        """Blocks, and gives whether the collector has taken them."""
        readable = [self._readable(run_id, span) for span in spans]
        return self._exporter.export(readable) is SpanExportResult.SUCCESS

    def _readable(self, run_id: str, span: Span) -> ReadableSpan:
        is_chat = span.attributes["gen_ai.operation.name"] == "chat"
        has_failed = "error.type" in span.attributes
        return ReadableSpan(
            name=span.name,
            context=_context(run_id, span.key),
            parent=_context(run_id, span.parent_key) if span.parent_key else None,
            resource=self._resource,
            attributes=span.attributes,
            kind=SpanKind.CLIENT if is_chat else SpanKind.INTERNAL,
            status=Status(StatusCode.ERROR if has_failed else StatusCode.UNSET),
            start_time=span.start_ns,
            end_time=span.end_ns,
            instrumentation_scope=_SCOPE,
        )


def _context(run_id: str, key: str) -> SpanContext:
    """Ids are digests, so that every process gives a span the same one."""
    trace_id = int.from_bytes(blake2b(run_id.encode(), digest_size=16).digest())
    span_id = int.from_bytes(blake2b(f"{run_id} {key}".encode(), digest_size=8).digest())
    sampled = TraceFlags(TraceFlags.SAMPLED)
    return SpanContext(trace_id, span_id, is_remote=False, trace_flags=sampled)
