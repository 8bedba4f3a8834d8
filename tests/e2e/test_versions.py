"""Asking for one version of a model, and judging each by itself."""

import asyncio
import json

import numpy as np
import pytest

import inferry
from tests.e2e import wire
from tests.e2e.cli_process import cli
from tests.e2e.repositories import connect, publish
from tests.e2e.server_process import ServerProcess
from tests.e2e.triton_calls import PROTOCOLS, Triton, assert_refused, exchange

ONES = np.ones((1, 4), np.float32)


def two_versions(model):
    """Version 1 has a width of 4, and version 2 of 5."""
    publish(model, 1)
    publish(model, 2, width=5)
    (model / "config.pbtxt").write_text("version_policy { all {} }")
    return model


@pytest.fixture(scope="module")
def canary(tmp_path_factory):
    with ServerProcess(two_versions(tmp_path_factory.mktemp("versions") / "m")) as server:
        yield server


def raise_first(answers):
    """A stream yields an error, and `detect_each` a picture with one."""
    first = next(answers)
    raise first[1] if isinstance(first, tuple) else first


def test_python_asks_for_a_version_in_every_call(canary):
    async def ask():
        async with inferry.AsyncClient(canary.address) as client:
            return await client.predict("m", ONES, model_version="1")

    with connect(canary) as client:
        assert client.describe("m").inputs[0].shape[1] == 5
        assert client.describe("m", model_version=1).inputs[0].shape[1] == 4
        [streamed] = client.predict_stream("m", [ONES], model_version=1)
        assert (streamed.model_version, asyncio.run(ask()).model_version) == ("1", "1")
        text, file = ["a"], [b"picture"]
        for call, arguments in {
            "describe": [],
            **dict.fromkeys(["detect", "classify", "embed_image"], file),
            **dict.fromkeys(["classify_text", "embed"], text),
            **dict.fromkeys(["predict", "detect_tensor"], (ONES,)),
            "predict_images": [file],
            "rerank": ["a", text],
        }.items():
            with pytest.raises(inferry.InferryError, match="version '7'"):
                getattr(client, call)("m", *arguments, model_version=7)
        for call, items in {
            **dict.fromkeys(
                ["detect_stream", "classify_stream", "detect_each", "classify_each"], file
            ),
            **dict.fromkeys(["classify_text_stream", "embed_stream"], text),
            "rerank_stream": [("a", text)],
        }.items():
            with pytest.raises(inferry.InferryError, match="version '7'"):
                raise_first(getattr(client, call)("m", items, model_version=7))


def test_the_command_asks_for_a_version(canary, tmp_path):
    np.save(tmp_path / "x.npy", ONES)
    target = ["m", "--server", canary.address, "--model-version"]
    cli("predict", *target, 1, "--input", tmp_path / "x.npy", "--output-dir", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), ONES)
    for name, *words in [
        ("embed", "a"),
        ("rerank", "a", "b"),
        ("classify", "--text", "a"),
        ("bench",),
    ]:
        assert "version '7'" in cli(name, *target, 7, *words, status=1).stderr


def test_http_takes_it_in_the_path_the_query_or_the_body(canary):
    body = {"inputs": [{"dtype": "F32", "shape": [1, 4], "float_values": [1] * 4}]}
    for path, more in [
        ("m/versions/1:predict", {}),
        ("m:predict?model_version=1", {}),
        ("m:predict", {"model_version": "1"}),
        ("m/versions/1:predict", {"model_version": "1"}),
    ]:
        reply = exchange(canary, f"/v1/models/{path}", body | more)
        assert json.loads(reply[2])["model_version"] == "1"
    twice = exchange(canary, "/v1/models/m/versions/1:predict", body | {"model_version": "2"})
    assert_refused(twice, 400, "`model_version` differs")


def test_each_version_has_a_histogram_of_its_successes(start_server, tmp_path):
    server = start_server(two_versions(tmp_path / "m"))
    with connect(server) as client:
        for _ in range(3):
            client.predict("m", ONES, model_version=1)
        with wire.fails("INVALID_ARGUMENT"):
            client.predict("m", ONES)

    def series(suffix, version, **labels):
        name = f"inferry_version_request_duration_seconds_{suffix}"
        return server.metric(name, model="m", version=version, **labels)

    assert (series("count", "1"), series("count", "2")) == (3, 0)
    assert series("bucket", "1", le="30") == series("bucket", "1", le="+Inf") == 3
    assert 0 < series("sum", "1") < server.metric("inferry_request_duration_seconds_sum")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_statistics_give_batches_by_size_and_memory(start_server, tmp_path, protocol):
    publish(tmp_path / "m", 1, width=256)
    server = start_server(tmp_path / "m", "--fixed-batch-size", 8)
    with Triton(protocol, server) as triton:
        for rows in (1, 3, 3):
            triton.infer("m", {"x": np.ones((rows, 256), np.float32)})
        [statistics] = triton.get("inference_statistics", "m")["model_stats"]
    batches = {int(each["batch_size"]): each["compute_infer"] for each in statistics["batch_stats"]}
    assert {size: int(each["count"]) for size, each in batches.items()} == {1: 1, 3: 2}
    total = int(statistics["inference_stats"]["compute_infer"]["ns"])
    assert sum(int(each["ns"]) for each in batches.values()) == total
    [usage] = statistics["memory_usage"]
    assert usage["type"] == "CPU"
    assert int(usage["byte_size"]) == pytest.approx(2 * 256 * 256 * 4, rel=0.5)
