"""The streaming calls."""

import queue

import grpc
import pytest

import inferry
from inferry.v1.predictor_pb2 import PredictResponse
from tests.e2e import wire
from tests.e2e.oracle import (
    assert_classes,
    assert_detections,
    assert_outputs,
    damaged_picture,
    picture,
)
from tests.e2e.server_process import ONE_AT_A_TIME, wait_until


def code_of(response):
    return next(code.name for code in grpc.StatusCode if code.value[0] == response.error.code)


def test_answers_keep_their_order_when_later_ones_finish_first(server, oracle):
    inputs = [wire.rows(seed) for seed in range(200)]
    requests = [wire.slow_request(2000), *(wire.predict_request("affine", x=x) for x in inputs)]
    first, *rest = wire.predictor(server).StreamPredict(iter(requests))
    assert (first.model, first.model_version) == ("slow", "1")
    for response, x in zip(rest, inputs, strict=True):
        assert_outputs(wire.outputs_of(response), oracle.run("affine", x=x))


def test_answers_before_the_next_request_comes(server, oracle):
    requests = queue.Queue()
    responses = wire.predictor(server).StreamPredict(iter(requests.get, None))
    for seed in range(3):
        x = wire.rows(seed)
        requests.put(wire.predict_request("affine", x=x))
        assert_outputs(wire.outputs_of(next(responses)), oracle.run("affine", x=x))
    requests.put(None)
    assert list(responses) == []


def test_a_bad_message_loses_no_other(server):
    good = wire.predict_request("affine", x=wire.rows(0)).SerializeToString()
    unknown = wire.predict_request("nothing", x=wire.rows(0)).SerializeToString()
    latin_1_name = b"\x0a\x04caf\xe9"
    call = server.channel.stream_stream(
        "/inferry.v1.Predictor/StreamPredict", response_deserializer=PredictResponse.FromString
    )
    responses = list(call(iter([good, unknown, latin_1_name, b"", good])))
    codes = ["OK", "NOT_FOUND", "INVALID_ARGUMENT", "INVALID_ARGUMENT", "OK"]
    assert [code_of(response) for response in responses] == codes
    assert "UTF-8" in responses[2].error.message
    assert responses[4] == responses[0]


@pytest.mark.parametrize(
    ("task", "model", "side", "check"),
    [("detect", "detector", 64, assert_detections), ("classify", "classifier", 32, assert_classes)],
)
def test_streams_pictures(client, oracle, task, model, side, check):
    files = [picture(seed, side, side) for seed in range(50)]
    stream = getattr(client, f"{task}_stream")
    results = list(stream(model, [*files[:7], damaged_picture(), *files[7:]]))
    error = results.pop(7)
    assert isinstance(error, inferry.InferryError)
    assert error.code == grpc.StatusCode.INVALID_ARGUMENT
    for result, file in zip(results, files, strict=True):
        check(result, getattr(oracle, task)(file))


def test_a_fast_sender_is_held_back_not_refused(start_server, repository):
    server = start_server(repository / "slow", repository / "affine", *ONE_AT_A_TIME)
    busy = wire.occupy(server)
    request = wire.predict_request("affine", x=wire.rows(0))
    responses = wire.predictor(server).StreamPredict(iter([request] * 2000))
    depths = set()
    wait_until(
        lambda: depths.add(server.metric("inferry_queue_depth", model="affine")) or busy.done()
    )
    assert max(depths) == 32
    assert [code_of(response) for response in responses] == ["OK"] * 2000


def test_a_cancelled_stream_drops_its_waiting_requests(start_server, repository):
    server = start_server(repository / "slow", repository / "affine", *ONE_AT_A_TIME)
    busy = wire.occupy(server)
    request = wire.predict_request("affine", x=wire.rows(0))
    responses = wire.predictor(server).StreamPredict(iter([request] * 5))
    wait_until(lambda: server.metric("inferry_queue_depth", model="affine") == 5)
    responses.cancel()
    wait_until(lambda: server.metric("inferry_requests_total", model="affine") == 5)
    busy.cancel()
    assert server.metric("inferry_requests_total", model="affine", code="CANCELLED") == 5
