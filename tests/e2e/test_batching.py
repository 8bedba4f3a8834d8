"""Requests that meet in the queue."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node as node

import inferry
from inferry.v1.object_detector_pb2 import DetectRequest
from tests.e2e import wire
from tests.e2e.generated_models import LOOKUP_ROWS, save, value
from tests.e2e.oracle import Oracle, assert_detections, assert_outputs, damaged_picture, picture
from tests.e2e.server_process import ONE_AT_A_TIME, PATIENCE, wait_until

CLIENTS = 32


@pytest.fixture
def narrow(start_server, repository):
    """A server with one thread, so that one call can keep all others waiting."""
    models = [repository / name for name in ("slow", "detector", "lookup", "affine")]
    return start_server(*models, *ONE_AT_A_TIME)


def batches_above_one(server, model):
    ones = server.metric("inferry_batch_size_bucket", model=model, le="1")
    return server.metric("inferry_batch_size_count", model=model) - ones


def await_depth(server, model, depth):
    wait_until(lambda: server.metric("inferry_queue_depth", model=model) == depth)


def test_concurrent_clients_share_batches_and_each_gets_its_own_answer(server, oracle):
    def one_client(index):
        # Enough work that the server, not the clients, is the slow side.
        rng = np.random.default_rng(index)
        inputs = [rng.standard_normal((1, 100, 1), np.float32) for _ in range(3)]
        files = [picture(index * 3 + i) for i in range(3)]
        with inferry.Client(server.address, timeout=PATIENCE) as client:
            return [
                (x, client.predict("slow", x), file, client.detect("detector", file))
                for x, file in zip(inputs, files, strict=True)
            ]

    before = batches_above_one(server, "slow")
    with ThreadPoolExecutor(CLIENTS) as threads:
        results = list(threads.map(one_client, range(CLIENTS)))
    for x, outputs, file, detections in [call for calls in results for call in calls]:
        assert_outputs(outputs, oracle.run("slow", x=x))
        assert_detections(detections, oracle.detect(file))
    assert batches_above_one(server, "slow") > before


def test_a_fixed_batch_size_and_width(start_server, repository, oracle):
    flags = ["--threads", 2, "--fixed-batch-size", 3, "--fixed-batch-threads", 2]
    server = start_server(repository / "affine", *flags)
    x = wire.rows(0, 9)
    response = wire.predictor(server).Predict(wire.predict_request("affine", x=x))
    assert_outputs(wire.outputs_of(response), oracle.run("affine", x=x))
    assert server.metric("inferry_batch_size_count", model="affine") == 3


def test_a_corrupt_picture_fails_alone(narrow, oracle):
    files = [picture(1), damaged_picture(), picture(2)]
    busy = wire.occupy(narrow)
    detect = wire.object_detector(narrow).Detect
    calls = [detect.future(DetectRequest(model="detector", images=[file])) for file in files]
    await_depth(narrow, "detector", 3)
    assert busy.cancel()
    with wire.fails("INVALID_ARGUMENT", "images[0]"):
        calls[1].result()
    for i in (0, 2):
        scores = [found.probability for found in calls[i].result().results[0].detections]
        assert scores == pytest.approx([found[2] for found in oracle.detect(files[i])], abs=1e-4)
    assert narrow.metric("inferry_batch_size_count", model="detector") == 1
    assert narrow.metric("inferry_batch_size_sum", model="detector") == 3


def test_an_index_out_of_range_fails_alone(narrow, oracle):
    inputs = [np.array([[i, i + 1]]) for i in (1, 2, LOOKUP_ROWS, 3)]
    busy = wire.occupy(narrow)
    predict = wire.predictor(narrow).Predict
    calls = [predict.future(wire.predict_request("lookup", ids=ids)) for ids in inputs]
    await_depth(narrow, "lookup", 4)
    assert busy.cancel()
    with wire.fails("INVALID_ARGUMENT", "model 'lookup'", str(LOOKUP_ROWS)):
        calls[2].result()
    for i in (0, 1, 3):
        assert_outputs(wire.outputs_of(calls[i].result()), oracle.run("lookup", ids=inputs[i]))
    assert batches_above_one(narrow, "lookup") > 0


def test_rows_on_an_inner_axis_share_a_batch_if_their_scalar_is_equal(
    start_server, repository, tmp_path
):
    nodes = [
        node("Gather", ["table", "ids"], ["vectors"]),
        node("GRU", ["vectors", "w", "r", "", "", "state"], ["", "last"], hidden_size=4),
        node("Mul", ["last", "gain"], ["scaled"]),
    ]
    rng = np.random.default_rng(0)
    shapes = {"table": (9, 3), "w": (1, 12, 3), "r": (1, 12, 4)}
    weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs = [
        value("ids", ["time", "batch"], TensorProto.INT64),
        value("state", [1, "streams", 4]),
        value("gain", []),
    ]
    folder = save(tmp_path / "gru", nodes, inputs, [value("scaled", [1, "batch", 4])], weights)
    server = start_server(repository / "slow", folder, *ONE_AT_A_TIME)
    requests = [
        {
            "ids": rng.integers(9, size=(5, rows)),
            "state": rng.standard_normal((1, rows, 4), np.float32),
            "gain": np.array(gain, np.float32),
        }
        for rows, gain in [(1, 2), (1, 2), (1, 3), (1, 2), (1, 2), (100, 2)]
    ]
    requests[3]["ids"][0] = 9
    busy = wire.occupy(server)
    predict = wire.predictor(server).Predict
    calls = [predict.future(wire.predict_request("gru", **request)) for request in requests]
    await_depth(server, "gru", len(calls))
    assert busy.cancel()
    with wire.fails("INVALID_ARGUMENT", "model 'gru'"):
        calls.pop(3).result()
    del requests[3]
    for call, request in zip(calls, requests, strict=True):
        assert_outputs(wire.outputs_of(call.result()), Oracle(tmp_path).run("gru", **request))
    # The request of 100 rows runs whole and counts as one, so this shows that others merged.
    assert batches_above_one(server, "gru") > 0
    several = {**requests[-1], "ids": requests[-1]["ids"][:, :7]}
    several["state"] = several["state"][:, :7]
    answer = predict(wire.predict_request("gru", **several))
    assert_outputs(wire.outputs_of(answer), Oracle(tmp_path).run("gru", **several))
    with inferry.Client(server.address) as client:
        assert not client.describe("gru").batchable


def test_drops_expired_and_cancelled_requests_before_they_run(narrow):
    request = wire.predict_request("affine", x=wire.rows(0))
    busy = wire.occupy(narrow)
    expired = wire.predictor(narrow).Predict.future(request, timeout=0.3)
    cancelled = wire.predictor(narrow).Predict.future(request)
    await_depth(narrow, "affine", 2)
    cancelled.cancel()
    assert expired.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    await_depth(narrow, "affine", 0)
    busy.cancel()
    wait_until(lambda: narrow.metric("inferry_requests_total", model="affine") == 2)
    for code in ("DEADLINE_EXCEEDED", "CANCELLED"):
        assert narrow.metric("inferry_requests_total", model="affine", code=code) == 1
    assert narrow.metric("inferry_batch_size_count", model="affine") == 0


def test_a_full_queue_refuses_more_and_spares_other_models(narrow, oracle):
    predict = wire.predictor(narrow).Predict
    # Of different lengths, so that they run one by one.
    calls = [predict.future(wire.slow_request(1000 + i), timeout=86400) for i in range(1200)]
    try:
        refused = wait_until(lambda: [call for call in calls if call.done() and call.exception()])
        with wire.fails("RESOURCE_EXHAUSTED", "1024 requests wait", "try again"):
            refused[0].result()
        x = wire.rows(0)
        response = predict(wire.predict_request("affine", x=x))
        assert_outputs(wire.outputs_of(response), oracle.run("affine", x=x))
        assert 0 < narrow.metric("inferry_queue_depth", model="slow") <= 1024
    finally:
        for call in calls:
            call.cancel()
    await_depth(narrow, "slow", 0)
