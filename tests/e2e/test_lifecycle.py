"""Readiness and SIGTERM."""

import queue
import signal

import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from onnx.helper import make_node

from tests.e2e import generated_models, wire
from tests.e2e.oracle import assert_outputs
from tests.e2e.server_process import ONE_AT_A_TIME, PATIENCE, http_get, wait_until

SERVING, NOT_SERVING = HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING


def probes(server):
    """Liveness, readiness, and gRPC health."""
    return (
        http_get(server.http_address, "/v2/health/live")[0],
        http_get(server.http_address, "/v2/health/ready")[0],
        HealthStub(server.channel).Check(HealthCheckRequest()).status,
    )


@pytest.fixture
def loading(start_server, tmp_path):
    """A server that listens, and needs a second or more to warm its model up."""
    nodes = [make_node("MatMul", [f"x{i}", "x0"], [f"x{i + 1}"]) for i in range(12)]
    first, last = (generated_models.value(name, [2048, 2048]) for name in ("x0", "x12"))
    folder = generated_models.save(tmp_path / "heavy", nodes, [first], [last])
    # From the cache, it would load at once.
    return start_server(folder, "--threads", 1, "--cache-dir", "none", until="listening")


@pytest.fixture
def narrow(start_server, repository):
    return start_server(repository / "slow", repository / "affine", *ONE_AT_A_TIME)


def test_is_ready_only_after_warm_up(loading):
    watch = HealthStub(loading.channel).Watch(HealthCheckRequest())
    assert next(watch).status == NOT_SERVING
    assert probes(loading) == (200, 503, NOT_SERVING)
    with wire.fails("UNAVAILABLE", "loading"):
        wire.predictor(loading).Predict(wire.predict_request("heavy"))
    assert next(watch).status == SERVING
    assert "loaded 'heavy'" in loading.log()
    assert probes(loading) == (200, 200, SERVING)


def test_sigterm_while_loading_exits_at_once(loading):
    loading.process.terminate()
    assert loading.process.wait(PATIENCE) == 0
    assert "loaded 'heavy'" not in loading.log()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_signal_finishes_accepted_work(narrow, oracle, stop):
    x = wire.rows(0)
    request = wire.predict_request("affine", x=x)
    predictor = wire.predictor(narrow)
    watch = HealthStub(narrow.channel).Watch(HealthCheckRequest())
    assert next(watch).status == SERVING
    running = wire.occupy(narrow)
    waiting = predictor.Predict.future(request)
    stream_requests = queue.Queue()
    stream_requests.put(request)
    stream = predictor.StreamPredict(iter(stream_requests.get, None))
    wait_until(lambda: narrow.metric("inferry_queue_depth", model="affine") == 2)

    narrow.process.send_signal(stop)
    assert next(watch).status == NOT_SERVING
    assert probes(narrow) == (200, 503, NOT_SERVING)
    with wire.fails("UNAVAILABLE", "shutting down"):
        predictor.Predict(request)

    assert running.result().model == "slow"
    for response in (waiting.result(), next(stream)):
        assert_outputs(wire.outputs_of(response), oracle.run("affine", x=x))
    with wire.fails("UNAVAILABLE", "shutting down"):
        next(stream)
    stream_requests.put(None)
    assert narrow.process.wait(PATIENCE) == 0


def test_a_client_that_never_reads_does_not_prevent_the_exit(start_server, repository):
    server = start_server(repository / "lookup")
    request = wire.predict_request("lookup", ids=np.zeros((1, 300_000), np.int64))
    stream = wire.predictor(server).StreamPredict(iter([request] * 20))
    wait_until(lambda: server.metric("inferry_requests_total") >= 5)
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0
    stream.cancel()
