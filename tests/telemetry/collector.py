"""An OTLP/HTTP receiver on loopback, built on opentelemetry-proto."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.e2e.server_process import PATIENCE


def attributes_of(owner):
    return {
        each.key: getattr(each.value, each.value.WhichOneof("value")) for each in owner.attributes
    }


class Collector:
    """It answers with `status`, and only while `is_awake` is set."""

    def __init__(self):
        self.posts, self.status, self.is_awake = [], 200, threading.Event()
        self.is_awake.set()
        collector = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                collector.posts.append((self.path, self.headers, body))
                collector.is_awake.wait(PATIENCE)
                self.send_response(collector.status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # A server that gives up hangs up.
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02]).start()
        return self

    def __exit__(self, *exception):
        self.is_awake.set()
        self._server.shutdown()
        self._server.server_close()

    def launcher(self, **variables):
        """For a ServerProcess that exports here. A variable that is None is left out."""
        variables = {"EXPORTER_OTLP_ENDPOINT": self.url, **variables}
        settings = [f"OTEL_{name}={text}" for name, text in variables.items() if text is not None]
        return ["env", "no_proxy=127.0.0.1", *settings]

    def resource_spans(self):
        exports = [ExportTraceServiceRequest.FromString(body) for *_, body in self.posts]
        return [each for export in exports for each in export.resource_spans]

    def spans(self):
        scopes = [scope for each in self.resource_spans() for scope in each.scope_spans]
        return [span for scope in scopes for span in scope.spans]

    def roots(self):
        return [span for span in self.spans() if span.kind == span.SPAN_KIND_SERVER]

    def children(self, parent):
        below = [span for span in self.spans() if span.parent_span_id == parent.span_id]
        return sorted(below, key=lambda span: span.start_time_unix_nano)
