"""The text calls over plain HTTP and gRPC, with no client library between."""

import json

import numpy as np

from inferry.v1 import predictor_pb2_grpc
from tests.e2e import raw_http


def post(server, path, body, *headers):
    """The status, the headers and the JSON of the reply."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    with raw_http.Connection(server) as connection:
        status, said, reply = connection.ask(raw_http.framed(data, *headers, path=path))
    return status, said, json.loads(reply)


def ask(server, path, **body):
    status, _, reply = post(server, path, body)
    assert status == 200, reply
    return reply


def predictor(server):
    return predictor_pb2_grpc.PredictorStub(server.channel)


def embed(server, model, texts, **options):
    reply = ask(server, f"/v1/models/{model}:embed", texts=texts, **options)
    return np.array([result["values"] for result in reply["results"]], np.float32)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def assert_close(ours, theirs):
    """Each row within 1e-4: of its length where that is above 1."""
    ours, theirs = np.atleast_2d(ours), np.atleast_2d(theirs)
    assert ours.shape == theirs.shape
    errors = np.linalg.norm(ours - theirs, axis=-1) / np.maximum(np.linalg.norm(theirs, axis=-1), 1)
    assert errors.max() < 1e-4, errors
