"""The limits that flags set, and connections that do nothing."""

import contextlib
import gzip
import io
import os
import queue
import subprocess

import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from PIL import Image

import inferry
from inferry.v1 import common_pb2, predictor_pb2
from tests.e2e import generated_models, wire
from tests.e2e.oracle import picture
from tests.e2e.raw_http import Connection, body_of, connect, framed, head
from tests.e2e.server_process import (
    ServerProcess,
    command,
    http_get,
    run_server,
    wait_until,
)

REQUEST = framed(body_of(wire.rows(0)))


@pytest.fixture(scope="module")
def tight(repository, tmp_path_factory):
    spin = generated_models.spin(tmp_path_factory.mktemp("models") / "spin")
    models = [repository / name for name in ("affine", "classifier", "lookup", "slow")]
    limits = {
        "--memory-budget": "8MiB",
        "--max-request-size": "2MiB",
        "--max-run-memory": "32MiB",
        "--max-pictures": 3,
        "--max-picture-pixels": 4_000_000,
        "--max-request-pixels": 5_000_000,
        "--max-loop-iterations": 1000,
    }
    flags = [f"{flag}={value}" for flag, value in limits.items()]
    with ServerProcess(spin, *models, *flags) as server:
        yield server
        wait_until(lambda: server.metric("inferry_memory_budget_used_bytes") == 0)


def blank(width, height, file_format="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (width, height)).save(file, file_format)
    return file.getvalue()


def test_pictures_and_pixels(tight):
    with inferry.Client(tight.address) as client:
        assert len(client.classify_batch("classifier", [picture(0)] * 3)) == 3
        with wire.fails("INVALID_ARGUMENT", "may hold 3 pictures"):
            client.classify_batch("classifier", [picture(0)] * 4)
        with wire.fails("INVALID_ARGUMENT", "2001x2000", "4000000"):
            client.classify("classifier", blank(2001, 2000))
        with wire.fails("INVALID_ARGUMENT", "5000000 pixels in all"):
            client.classify_batch("classifier", [blank(1400, 1400)] * 3)


def test_decoded_pictures_count_against_the_budget(tight):
    with inferry.Client(tight.address) as client:
        for kind in ("PNG", "JPEG"):
            with wire.fails("RESOURCE_EXHAUSTED", "images[0]", "--memory-budget"):
                client.classify("classifier", blank(2000, 2000, kind))
        # These two take turns.
        assert len(client.classify_batch("classifier", [blank(1400, 1400)] * 2)) == 2


def test_message_size(tight):
    with wire.fails("RESOURCE_EXHAUSTED", str(2 << 20)):
        wire.predictor(tight).Predict(wire.predict_request("affine", x=wire.rows(0, 1 << 17)))
    with Connection(tight) as connection:
        assert connection.ask(head(f"Content-Length: {(2 << 20) + 1}"))[0] == 413
    with Connection(tight) as connection:
        bomb = framed(gzip.compress(bytes(3 << 20)), "Content-Encoding: gzip")
        assert connection.ask(bomb)[0] == 413


def test_what_a_request_parses_to_counts_against_the_budget(tight):
    count = 1_000_000  # A byte or two each as sent, and eight as a tensor.
    ids = common_pb2.Tensor(name="ids", dtype=common_pb2.I64, shape=[1, count])
    ids.int_values.extend([0] * count)
    with wire.fails("RESOURCE_EXHAUSTED", "--memory-budget"):
        wire.predictor(tight).Predict(predictor_pb2.PredictRequest(model="lookup", inputs=[ids]))
    body = body_of(np.zeros((1, count), np.int64), "ids", "INT64").replace(b" ", b"")
    with Connection(tight) as connection:
        status, _, text = connection.ask(framed(body, path="/v2/models/lookup/infer"))
    assert (status, b"input 'ids'" in text, b"--memory-budget" in text) == (429, True, True)


def test_replies_count_against_the_budget(tight):
    request = wire.predict_request("lookup", ids=np.zeros((1, 200_000), np.int64))
    with wire.fails("RESOURCE_EXHAUSTED", "output 'vectors'", "--memory-budget"):
        wire.predictor(tight).Predict(request)


def test_run_memory_and_loop_iterations(tight):
    predict = wire.predictor(tight).Predict
    with wire.fails("RESOURCE_EXHAUSTED", "32 MiB"):
        predict(wire.slow_request(100_000))
    total = wire.outputs_of(predict(wire.predict_request("spin", turns=np.array(1000))))["total"]
    assert total == 1000
    with wire.fails("RESOURCE_EXHAUSTED", "1000"):
        predict(wire.predict_request("spin", turns=np.array(1001)))


def test_probes_get_in_past_the_http_connections(start_server, repository):
    server = start_server(repository / "affine", "--max-http-connections", 2)
    with contextlib.ExitStack() as stack:
        seated = [stack.enter_context(Connection(server)) for _ in range(2)]
        assert [connection.ask(REQUEST)[0] for connection in seated] == [200, 200]
        third = stack.enter_context(Connection(server))
        status, headers, text = third.ask(REQUEST)
        assert (status, headers["Retry-After"]) == (429, "1")
        assert b"--max-http-connections" in text

        for address in (server.http_address, server.metrics_address):
            silent = [stack.enter_context(connect(address)) for _ in range(300)]
            assert http_get(address, "/v2/health/ready")[0] == 200
            assert silent[0].recv(1) == b""
        assert seated[0].ask(REQUEST)[0] == 200
    with Connection(server) as later:
        wait_until(lambda: later.ask(REQUEST)[0] == 200)


def test_probes_get_in_past_the_grpc_calls(start_server, repository):
    server = start_server(repository / "affine", "--max-grpc-calls", 2)
    predictor, request = wire.predictor(server), wire.predict_request("affine", x=wire.rows(0))
    feeds = [queue.Queue(), queue.Queue()]
    streams = [predictor.StreamPredict(iter(feed.get, None)) for feed in feeds]
    for feed, stream in zip(feeds, streams, strict=True):
        feed.put(request)
        next(stream)
    with wire.fails("RESOURCE_EXHAUSTED", "--max-grpc-calls", "try again"):
        predictor.Predict(request)
    assert HealthStub(server.channel).Check(HealthCheckRequest()).status == (
        HealthCheckResponse.SERVING
    )
    for feed in feeds:
        feed.put(None)
    wait_until(lambda: predictor.Predict.future(request).exception() is None)


def read_to_end(connection):
    with contextlib.suppress(ConnectionResetError):
        while connection.recv(1 << 16):
            pass


def test_idle_and_stalled_connections_end(start_server, repository):
    server = start_server(repository / "affine", "--idle-secs", 0.3, "--idle-stream-secs", 0.3)
    http2_preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])
    openings = [
        (server.http_address, b""),
        (server.http_address, REQUEST),
        (server.http_address, REQUEST[:20]),
        (server.http_address, REQUEST[:-1]),
        (server.metrics_address, b""),
        (server.address, b""),
        (server.address, http2_preface),
    ]
    silent = queue.Queue()
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: [silent.put(None) for _ in range(2)])
        connections = [stack.enter_context(connect(address)) for address, _ in openings]
        for connection, (_, opening) in zip(connections, openings, strict=True):
            connection.sendall(opening)
        stream = wire.predictor(server).StreamPredict(iter(silent.get, None))
        with wire.fails("CANCELLED"):
            server.channel.stream_unary("/inferry.v1.Predictor/Predict")(iter(silent.get, None))
        with wire.fails("UNAVAILABLE", "idle"):
            next(stream)
        for connection in connections:
            read_to_end(connection)  # It would time out.
    assert server.metric("inferry_memory_budget_used_bytes") == 0


def test_new_shapes_do_not_grow_the_plans_without_bound(start_server, repository):
    server = start_server(repository / "lookup", "--plan-cache-size", "16KiB")
    for length in range(1, 200):
        ids = np.zeros((1, length), np.int64)
        wire.predictor(server).Predict(wire.predict_request("lookup", ids=ids))
    assert 0 < server.metric("inferry_model_memory_bytes", kind="plans") <= 16 << 10


def test_one_allowed_core_gives_one_thread(repository):
    core = min(os.sched_getaffinity(0))
    line = ["taskset", "--cpu-list", str(core), *command(repository / "affine")]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        first = process.stderr.readline()
        process.terminate()
    assert first.endswith("threads 1\n")


@pytest.mark.parametrize(
    "flag",
    ["--memory-budget=lots", "--memory-budget=-1", "--max-request-size=2GiB", "--idle-secs=nan"],
)
def test_a_wrong_limit_is_a_usage_error(repository, flag):
    result = run_server(repository / "affine", flag)
    assert result.returncode == 2
    assert flag.split("=")[0] in result.stderr
