"""What a server tells about itself: models, health, reflection and metrics."""

import socket

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import inferry
from tests.e2e import wire
from tests.e2e.generated_models import CLASSES
from tests.e2e.oracle import damaged_picture, picture
from tests.e2e.server_process import http_get, run_server

METHODS = {
    "inferry.v1.Predictor": [
        "Predict",
        "StreamPredict",
        "Classify",
        "StreamClassify",
        "Embed",
        "StreamEmbed",
        "Rerank",
        "StreamRerank",
    ],
    "inferry.v1.ObjectDetector": ["Detect", "StreamDetect"],
    "inferry.v1.Models": ["List", "Describe", "Load", "Unload"],
    "grpc.health.v1.Health": ["Check", "Watch"],
}


def test_lists_models_by_name(client, repository):
    models = {model.name: model for model in client.models()}
    assert list(models) == sorted(folder.name for folder in repository.iterdir())
    assert all(model.ready and model.version == "1" for model in models.values())
    unbatchable = [name for name, model in models.items() if not model.batchable]
    assert unbatchable == ["centred", "detector-pairs", "detector-single"]
    assert models["affine"].tasks == ("predict",)
    assert models["detector"].tasks == ("predict", "detect")


def test_describes_a_model(client):
    model = client.describe("classifier")
    [pixels], [logits] = model.inputs, model.outputs
    assert (pixels.name, pixels.dtype, pixels.layout) == ("pixels", "float32", "NCHW")
    assert pixels.shape == ("batch", 3, 32, 32)
    assert (logits.name, logits.shape, logits.layout) == ("logits", ("batch", 10), "")
    assert model.tasks == ("predict", "classify")
    assert list(model.labels) == CLASSES


def test_describes_the_layout_that_only_the_config_gives(client):
    assert [tensor.layout for tensor in client.describe("tinted").inputs] == ["NCHW", ""]


@pytest.mark.parametrize("service", ["", *list(METHODS)[:3]])
def test_is_healthy(server, service):
    response = HealthStub(server.channel).Check(HealthCheckRequest(service=service))
    assert response.status == HealthCheckResponse.SERVING


def test_health_of_an_unknown_service(server):
    health, request = HealthStub(server.channel), HealthCheckRequest(service="other")
    with wire.fails("NOT_FOUND", "'other'"):
        health.Check(request)
    watch = health.Watch(request)
    assert next(watch).status == HealthCheckResponse.SERVICE_UNKNOWN
    watch.cancel()
    assert watch.code() == grpc.StatusCode.CANCELLED


def test_http_probes(server):
    assert http_get(server.http_address, "/v2/health/live")[0] == 200
    assert http_get(server.http_address, "/v2/health/ready?from=probe")[0] == 200
    assert http_get(server.http_address, "/v2/health/ready", "HEAD") == (200, "")
    assert http_get(server.http_address, "/v2/health/ready", "POST")[0] == 405
    assert http_get(server.metrics_address, "/") == (404, "not found; this port serves /metrics\n")


def test_reflection_describes_every_service(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    assert set(METHODS) <= set(database.get_services())
    pool = DescriptorPool(database)
    for service, methods in METHODS.items():
        assert [method.name for method in pool.FindServiceByName(service).methods] == methods


def test_metrics_count_what_happened(start_server, repository):
    server = start_server(repository / "detector")
    with inferry.Client(server.address) as client:
        client.detect_batch("detector", [picture(0), picture(1), picture(2)])
        with wire.fails("INVALID_ARGUMENT"):
            client.detect("detector", damaged_picture())
        with wire.fails("NOT_FOUND"):
            client.classify("from-a-request", picture(0))

    def metric(name, **labels):
        return server.metric(f"inferry_{name}", **{"model": "detector", **labels})

    assert metric("requests_total", task="detect", code="OK") == 1
    assert metric("requests_total", task="detect", code="INVALID_ARGUMENT") == 1
    assert metric("requests_total", model="", task="classify", code="NOT_FOUND") == 1
    assert "from-a-request" not in server.metrics_text()
    for stage, count in {"request": 2, "queue": 2, "decode": 4, "compute": 1}.items():
        assert metric(f"{stage}_duration_seconds_count") == count
        assert metric(f"{stage}_duration_seconds_sum") > 0
    assert (metric("batch_size_count"), metric("batch_size_sum")) == (1, 3)
    assert 'inferry_queue_depth{model="detector"} 0' in server.metrics_text()
    assert metric("model_memory_bytes", kind="weights") >= 7 * 3 * 16 * 16 * 4
    version = run_server("--version").stdout.split()[-1]
    assert server.metric("inferry_build_info", version=version) == 1


def test_idle_and_garbled_connections_do_not_block_a_scrape(server):
    host, port = server.metrics_address.split(":")
    connections = [socket.create_connection((host, int(port))) for _ in range(20)]
    connections[0].sendall(b"GET /metr")
    connections[1].sendall(b"\x00\x01 not HTTP\r\n\r\n")
    assert "inferry_build_info" in server.metrics_text()
    for connection in connections:
        connection.close()
