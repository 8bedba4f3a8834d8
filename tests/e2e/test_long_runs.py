"""Runs that would go on for minutes: they give way, and they stop."""

import json

import numpy as np
import pytest

from tests.e2e import generated_models, wire
from tests.e2e.oracle import assert_outputs
from tests.e2e.raw_http import Connection, framed
from tests.e2e.server_process import ONE_THREAD, PATIENCE, ServerProcess, wait_until

FOR_EVER = 1 << 60
LONG = {
    "spin": lambda: wire.predict_request("spin", turns=np.array(FOR_EVER)),
    "nms": lambda: wire.predict_request("nms", **generated_models.piled_boxes()),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory, repository):
    folder = tmp_path_factory.mktemp("long")
    models = [generated_models.spin(folder / "spin"), generated_models.suppression(folder / "nms")]
    flags = [*ONE_THREAD, "--max-loop-iterations", FOR_EVER]
    with ServerProcess(*models, repository / "affine", *flags) as server:
        yield server


def started(server, model):
    return server.metric("inferry_queue_duration_seconds_count", model=model)


def ended(server, model, code):
    return server.metric("inferry_requests_total", model=model, code=code)


@pytest.mark.parametrize("model", LONG)
def test_short_work_passes_and_a_cancelled_run_stops(served, oracle, model):
    runs, cancelled = started(served, model), ended(served, model, "CANCELLED")
    call = wire.predictor(served).Predict.future(LONG[model]())
    wait_until(lambda: started(served, model) > runs)
    for seed in range(20):
        request = wire.predict_request("affine", x=wire.rows(seed))
        response = wire.predictor(served).Predict(request, timeout=PATIENCE)
        assert_outputs(wire.outputs_of(response), oracle.run("affine", x=wire.rows(seed)))
    assert call.cancel()
    wait_until(lambda: ended(served, model, "CANCELLED") > cancelled)


def test_short_requests_pass_many_endless_ones(tmp_path, start_server):
    """No model here has ever been timed."""
    models = [generated_models.spin(tmp_path / name) for name in "abc"]
    server = start_server(*models, *ONE_THREAD, "--max-loop-iterations", FOR_EVER)
    predict, calls = wire.predictor(server).Predict, []
    for name in "abc":
        calls.append(predict.future(wire.predict_request(name, turns=np.array(FOR_EVER))))
        wait_until(lambda name=name: started(server, name))
    short = predict(wire.predict_request("a", turns=np.array(7)), PATIENCE)
    assert wire.outputs_of(short)["total"] == [7]
    assert all(call.cancel() for call in calls)


def spin_body(turns):
    turns = {"name": "turns", "datatype": "INT64", "shape": [1], "data": [turns]}
    return json.dumps({"inputs": [turns]}).encode()


def test_a_run_stops_at_its_deadline(served):
    with Connection(served) as connection:
        request = framed(spin_body(FOR_EVER), "grpc-timeout: 1S", path="/v2/models/spin/infer")
        status, _, text = connection.ask(request)
    assert (status, b"the deadline passed while the request ran" in text) == (503, True)


def test_a_run_stops_when_its_http_client_hangs_up(served):
    runs, cancelled = started(served, "spin"), ended(served, "spin", "CANCELLED")
    with Connection(served) as connection:
        connection.socket.sendall(framed(spin_body(FOR_EVER), path="/v2/models/spin/infer"))
        wait_until(lambda: started(served, "spin") > runs)
    wait_until(lambda: ended(served, "spin", "CANCELLED") > cancelled)
