"""Requests made straight from the stubs, for what the Python client hides or would refuse."""

import contextlib

import grpc
import numpy as np
import pytest

import inferry
from inferry.v1 import common_pb2, object_detector_pb2_grpc, predictor_pb2, predictor_pb2_grpc
from tests.e2e.server_process import wait_until

_DATA_TYPES = {np.dtype(np.float32): common_pb2.F32, np.dtype(np.int64): common_pb2.I64}


def predictor(server):
    return predictor_pb2_grpc.PredictorStub(server.channel)


def object_detector(server):
    return object_detector_pb2_grpc.ObjectDetectorStub(server.channel)


def tensor(name, array):
    dtype = _DATA_TYPES[array.dtype]
    return common_pb2.Tensor(name=name, dtype=dtype, shape=array.shape, data=array.tobytes())


def predict_request(model, **inputs):
    tensors = [tensor(name, array) for name, array in inputs.items()]
    return predictor_pb2.PredictRequest(model=model, inputs=tensors)


def outputs_of(response):
    """The f32 outputs by name."""
    return {
        output.name: np.frombuffer(output.data, np.float32).reshape(output.shape)
        for output in response.outputs
    }


def rows(seed, count=1):
    """An input for `affine` or `centred`."""
    return np.random.default_rng(seed).standard_normal((count, 4), np.float32)


def slow_request(length):
    return predict_request("slow", x=np.ones((1, length, 1), np.float32))


def occupy(server):
    """Keeps a server's only thread busy for a second or more, or until the future is cancelled."""
    name = "inferry_queue_duration_seconds_count"
    before = server.metric(name, model="slow")
    future = predictor(server).Predict.future(slow_request(40_000))
    wait_until(lambda: server.metric(name, model="slow") > before)
    return future


@contextlib.contextmanager
def fails(code, *fragments):
    """Expects a call to fail with the status named `code` and a message that has `fragments`."""
    with pytest.raises((grpc.RpcError, inferry.InferryError)) as caught:
        yield
    error = caught.value
    if isinstance(error, grpc.RpcError):
        error = inferry.InferryError(error.code(), error.details())
    assert error.code.name == code, error.message
    for fragment in fragments:
        assert fragment in error.message
