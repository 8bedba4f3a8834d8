"""More work than the server can do, and work that never ends."""

import contextlib
import queue

import grpc
import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from inferry.v1 import predictor_pb2, predictor_pb2_grpc
from tests.e2e import generated_models, wire
from tests.e2e.oracle import assert_outputs, picture
from tests.e2e.raw_http import Connection, body_of, framed, head
from tests.e2e.server_process import (
    NO_OVERTAKING,
    ONE_THREAD,
    PATIENCE,
    ServerProcess,
    http_get,
    wait_until,
)
from tests.parity.capped import SANITIZED

SLOW = "/v2/models/slow/infer"
FOR_EVER = 1 << 60


@pytest.fixture(scope="module")
def spin(tmp_path_factory):
    return generated_models.spin(tmp_path_factory.mktemp("models") / "spin")


def spin_request(turns):
    return wire.predict_request("spin", turns=np.array(turns))


@contextlib.contextmanager
def hung_server(spin, *arguments):
    """Its only thread is in a run that does not end. Gives the server and that call."""
    server = ServerProcess(spin, *arguments, *NO_OVERTAKING, "--max-loop-iterations", FOR_EVER)
    try:
        call = wire.predictor(server).Predict.future(spin_request(FOR_EVER))
        wait_until(lambda: server.metric("inferry_queue_duration_seconds_count", model="spin"))
        yield server, call
    finally:
        server.kill()


def refusal_of(call):
    """The retry hint of a call that must be refused, in milliseconds, and its message."""
    with pytest.raises(grpc.RpcError) as caught:
        call()
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED, caught.value.details()
    hint = dict(caught.value.trailing_metadata())["grpc-retry-pushback-ms"]
    return int(hint), caught.value.details()


def test_refuses_a_deadline_that_the_measured_cost_rules_out(start_server, repository):
    server = start_server(repository / "slow", *ONE_THREAD)
    predict, request = wire.predictor(server).Predict, wire.slow_request(20_000)
    for _ in range(2):
        predict(request)
    least = server.metric("inferry_compute_duration_seconds_sum") / 2 / 3
    hint, message = refusal_of(lambda: predict(request, timeout=least))
    assert hint > least * 1000
    assert "cannot meet its deadline" in message

    body = body_of(np.ones((1, 20_000, 1)))
    with Connection(server) as connection:
        timeout = f"grpc-timeout: {round(least * 1000)}m"
        status, headers, _ = connection.ask(framed(body, timeout, path=SLOW))
        assert (status, int(headers["Retry-After"]) >= 1) == (429, True)
        status, _, text = connection.ask(framed(body, "grpc-timeout: soon", path=SLOW))
        assert (status, b"grpc-timeout is 'soon'" in text) == (400, True)
    assert server.metric("inferry_refused_requests_total", reason="deadline") == 2
    assert server.metric("inferry_compute_duration_seconds_count") == 2


def test_a_hung_server_refuses_unread_and_fails_liveness(spin, repository):
    flags = ("--max-queue-ms", 200, "--stall-secs", 0.5)
    with hung_server(spin, repository / "classifier", *flags) as (server, _):
        request = predictor_pb2.ClassifyRequest(model="classifier", images=[picture(0)])
        # It is refused either at once or when its time is up, though no turn ever comes.
        refusal_of(lambda: wire.predictor(server).Classify(request))

        wait_until(lambda: http_get(server.http_address, "/v2/health/live")[0] == 503)
        assert http_get(server.metrics_address, "/v2/health/live")[0] == 503
        assert http_get(server.http_address, "/v2/health/ready")[0] == 503
        live = HealthStub(server.channel).Check(HealthCheckRequest(service="liveness"))
        assert live.status == HealthCheckResponse.NOT_SERVING

        # These two never send their bodies.
        silent = queue.Queue()
        classify = server.channel.stream_unary("/inferry.v1.Predictor/Classify")
        named = [("inferry-model-bin", b"classifier")]
        refusal_of(lambda: classify(iter(silent.get, None), metadata=named))
        silent.put(None)
        with Connection(server) as connection:
            path = "/v1/models/classifier:classify"
            waiting = head("Content-Length: 999", "Expect: 100-continue", path=path)
            assert connection.ask(waiting)[0] == 429
        assert server.metric("inferry_decode_duration_seconds_count") == 0
        assert server.metric("inferry_requests_total", code="RESOURCE_EXHAUSTED") == 3


def test_the_grace_period_ends_what_cannot_finish(spin):
    with hung_server(spin, "--exit-timeout-secs", 0.1) as (server, running):
        waiting = wire.predictor(server).Predict.future(spin_request(1), timeout=10 * PATIENCE)
        wait_until(lambda: server.metric("inferry_queue_depth") == 1)
        server.process.terminate()
        with wire.fails("UNAVAILABLE", "shutting down"):
            waiting.result()
        with wire.fails("UNAVAILABLE", "shutting down"):
            running.result()
        assert server.process.wait(PATIENCE) == 0


def test_readiness_fails_before_requests_do(repository, oracle):
    server = ServerProcess(repository / "affine", "--exit-delay-secs", PATIENCE)
    try:
        server.process.terminate()
        wait_until(lambda: http_get(server.http_address, "/v2/health/ready")[0] == 503)
        x = wire.rows(0)
        response = wire.predictor(server).Predict(wire.predict_request("affine", x=x))
        assert_outputs(wire.outputs_of(response), oracle.run("affine", x=x))
    finally:
        server.kill()


def test_a_stream_is_slowed_down_and_never_refused(start_server, repository):
    server = start_server(repository / "slow", *ONE_THREAD, "--max-queue-ms", 1)
    responses = list(wire.predictor(server).StreamPredict(iter([wire.slow_request(200)] * 60)))
    assert [response.error.message for response in responses] == [""] * 60


def peak_memory(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


def test_a_flood_of_large_requests_stays_within_the_budget(spin, repository):
    budget, allowance = 32 << 20, 64 << 20
    flags = ("--memory-budget", budget, "--max-queue-ms", 1000 * PATIENCE)
    with hung_server(spin, repository / "affine", *flags) as (server, _):
        before = peak_memory(server)
        request = wire.predict_request("affine", x=np.zeros((1 << 18, 4), np.float32))
        predict = server.channel.unary_unary("/inferry.v1.Predictor/Predict")
        message = request.SerializeToString()
        calls = [predict.future(message) for _ in range(100)]  # 400 MiB.
        wait_until(lambda: sum(call.done() for call in calls) >= 96)
        for call in filter(lambda call: call.done(), calls):
            refusal_of(call.result)
        assert 0 < server.metric("inferry_memory_budget_used_bytes") <= budget
        assert http_get(server.http_address, "/v2/health/live")[0] == 200
        if not SANITIZED:
            assert peak_memory(server) - before < budget + allowance
        for call in calls:
            call.cancel()
        wait_until(lambda: server.metric("inferry_memory_budget_used_bytes") < 1 << 20)


def test_replies_that_nobody_reads_hold_the_budget_until_they_stall(start_server, repository):
    flags = ("--memory-budget", "128MiB", "--idle-secs", 2)
    server = start_server(repository / "lookup", *flags)
    ids = np.zeros((1, 1 << 19), np.int64)  # 16 MiB of vectors.
    body = b'{"parameters": {"binary_data_output": true}, ' + body_of(ids, "ids", "INT64")[1:]
    with Connection(server) as deaf:
        deaf.socket.sendall(framed(body, path="/v2/models/lookup/infer"))
        wait_until(lambda: server.metric("inferry_requests_total", code="OK"))
        assert server.metric("inferry_memory_budget_used_bytes") >= 16 << 20
        wait_until(lambda: server.metric("inferry_memory_budget_used_bytes") == 0)
        assert len(deaf.reply()[2]) < 16 << 20

    # Without probing, this client buffers far less than one reply of 1 MiB.
    narrow = [("grpc.http2.bdp_probe", 0), ("grpc.enable_http_proxy", 0)]
    request = wire.predict_request("lookup", ids=ids[:, : 1 << 15])
    with grpc.insecure_channel(server.address, narrow) as channel:
        stream = predictor_pb2_grpc.PredictorStub(channel).StreamPredict(iter([request] * 100))
        wait_until(lambda: server.metric("inferry_requests_total", code="OK") > 1)
        assert server.metric("inferry_memory_budget_used_bytes") >= 1 << 20
        wait_until(lambda: server.metric("inferry_memory_budget_used_bytes") == 0)
        assert server.metric("inferry_requests_total") < 50
        with wire.fails("CANCELLED"):
            list(stream)


def test_tiny_deadlines_race_with_answers(start_server, repository, oracle):
    server = start_server(repository / "affine", "--threads", 2)
    predict = wire.predictor(server).Predict
    inputs = [wire.rows(seed, 8) for seed in range(16)]
    expected = [oracle.run("affine", x=x) for x in inputs]
    requests = [wire.predict_request("affine", x=x) for x in inputs]
    given_up = {"CANCELLED", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED"}
    for turn in range(60):
        calls = [predict.future(request, timeout=(1 + turn % 4) / 1000) for request in requests]
        calls[turn % 16].cancel()
        for call, outputs in zip(calls, expected, strict=True):
            if call.code().name not in given_up:
                assert_outputs(wire.outputs_of(call.result()), outputs)
    assert_outputs(wire.outputs_of(predict(requests[0])), expected[0])
    wait_until(lambda: server.metric("inferry_memory_budget_used_bytes") == 0)
