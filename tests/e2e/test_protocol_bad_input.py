"""Open Inference Protocol requests that tritonclient would not write."""

import json
import struct

import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.e2e import wire
from tests.e2e.triton_calls import assert_refused, exchange

INFER = "/v2/models/affine/infer"
JSON_LENGTH = "Inference-Header-Content-Length"
X = {"name": "x", "datatype": "FP32", "shape": [1, 4]}
ROW = [1, 2, 3, 4]


@pytest.fixture
def stub(server):
    return service_pb2_grpc.GRPCInferenceServiceStub(server.channel)


@pytest.mark.parametrize(
    ("changes", "raw", "fragment"),
    [
        ({}, [bytes(15)], "16 bytes"),
        ({}, [], "the data has 0"),
        ({"datatype": "FLOAT"}, [bytes(16)], "'FLOAT'"),
        ({"shape": [-1, 4]}, [bytes(16)], "-1"),
        ({"shape": [2**40, 2**40]}, [bytes(16)], "elements"),
        ({"contents": {"fp32_contents": ROW}}, [bytes(16)], "mixed"),
        ({"contents": {"fp64_contents": ROW}}, [], "`fp32_contents`"),
        ({"datatype": "FP16", "contents": {"fp32_contents": ROW}}, [], "`raw_input_contents`"),
        ({"datatype": "INT8", "contents": {"int_contents": [1, 2, 3, 128]}}, [], "128"),
        ({"datatype": "BYTES", "shape": [1]}, [struct.pack("<I", 2**32 - 1)], "element 0"),
        ({"datatype": "BYTES", "shape": [1]}, [bytes(6)], "2 bytes follow"),
    ],
)
def test_a_bad_grpc_tensor(stub, changes, raw, fragment):
    request = service_pb2.ModelInferRequest(
        model_name="affine", inputs=[{**X, **changes}], raw_input_contents=raw
    )
    with wire.fails("INVALID_ARGUMENT", "input 'x'", fragment):
        stub.ModelInfer(request)


@pytest.mark.parametrize(
    ("fields", "fragment"),
    [
        ({"inputs": [X], "raw_input_contents": [bytes(16)] * 2}, "2 entries for 1"),
        ({"inputs": [X, X], "raw_input_contents": [bytes(16)]}, "no entry"),
        ({"parameters": {"priority": {"int64_param": -1}}}, "`priority`"),
        ({"parameters": {"timeout": {"string_param": "soon"}}}, "`timeout`"),
        ({"inputs": [{"contents": {"bytes_contents": [b""] * 20_000}}]}, "16384"),
    ],
)
def test_a_bad_grpc_request(stub, fields, fragment):
    with wire.fails("INVALID_ARGUMENT", fragment):
        stub.ModelInfer(service_pb2.ModelInferRequest(model_name="affine", **fields))


def test_fields_inside_a_group_do_not_escape_the_count(server):
    call = server.channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    # Field 15 as a group, around 20,000 of field 14.
    with wire.fails("INVALID_ARGUMENT", "not a valid"):
        call(b"\x7b" + b"\x70\x00" * 20_000 + b"\x7c")


def test_a_stream_survives_garbage_and_names_the_failed_request(server):
    call = server.channel.stream_stream(
        "/inference.GRPCInferenceService/ModelStreamInfer",
        response_deserializer=service_pb2.ModelStreamInferResponse.FromString,
    )
    bad, good = (
        service_pb2.ModelInferRequest(
            model_name="affine", id=str(size), inputs=[X], raw_input_contents=[bytes(size)]
        ).SerializeToString()
        for size in (3, 16)
    )
    garbage, refused, answered = call(iter([b"\xff\xff", bad, good]))
    assert "not a valid" in garbage.error_message
    assert (refused.infer_response.id, "16 bytes" in refused.error_message) == ("3", True)
    assert (answered.infer_response.id, answered.error_message) == ("16", "")


@pytest.mark.parametrize(
    ("changes", "fragment"),
    [
        ({"data": [1, 2, 3]}, "the data has 3"),
        ({"data": [1, 2, 3, 4, 5]}, "the data has 5"),
        ({"data": [1], "shape": [2**29, 2]}, "the data has 1"),
        ({"data": [1, 2, 3, "4"]}, "expected a number"),
        ({"data": [1, 2, 3, {"data": [4]}]}, "expected a number"),
        ({"data": ["a", "b", "c", 4], "datatype": "BYTES"}, "expected a string"),
        ({"data": [1, 2, 3, True]}, "'true'"),
        ({"data": [1, 2, 3, 2**63], "datatype": "INT64"}, "not a value of INT64"),
        ({"data": [1, 2, 3, None]}, "'null'"),
        ({"data": [1, 2, 3, 1e39]}, "not a value of FP32"),
        ({"data": [1, 2, 3, 256], "datatype": "UINT8"}, "'256'"),
        ({"data": [1, 2, 3, -1], "datatype": "UINT64"}, "'-1'"),
        ({"data": [1, 2, 3, 0.5], "datatype": "INT32"}, "'0.5'"),
        ({"data": ROW, "datatype": "BOOL"}, "not a value of BOOL"),
        ({"data": 1}, "`data`"),
        ({"data": ROW, "shape": None}, "`shape` is missing"),
        ({"data": ROW, "shape": [1.5]}, "`shape`"),
        ({"data": ROW, "shape": [1] * 17}, "16 axes"),
        ({}, "either `data`"),
        ({"parameters": {"binary_data_size": 16}}, JSON_LENGTH),
        ({"parameters": {"binary_data_size": -1}}, "`binary_data_size`"),
    ],
)
def test_a_bad_json_tensor(server, changes, fragment):
    reply = exchange(server, INFER, {"inputs": [{**X, **changes}]})
    assert_refused(reply, 400, "input 'x'", fragment)


@pytest.mark.parametrize(
    ("body", "fragment"),
    [
        (b"", "empty"),
        (b"[]", "expected an object"),
        (b"{} x", "byte 3"),
        (b"{}\0x", "byte 2"),
        (b'{"inputs": [1]}', "inputs[0]: expected an object"),
        (b'{"inputs": [{"shape": [1 2]}]}', "`shape`: the JSON is not valid at byte 25"),
        (b'{"a": [' + b"0," * 2**18 + b"0]}", "`a`: the JSON may hold 262144 values"),
        (b'{"id": 1}', "`id`"),
        (b'{"id": "\\ud800"}', "pair"),
        (b'{"id": "a\\udc00b"}', "pair"),
        (b'{"id": "\\x"}', "escape"),
        (b'{"a": 01}', "byte 7"),
        (b'{"a": [1,]}', "byte 9"),
        (b'{"inputs": [{"data": ' + b"[" * 100_000, "32 deep"),
        (b'{"a": ' * 100_000, "32 deep"),
        (b'{"outputs": [' + b"{}," * 20_000 + b"{}]}", "16384"),
        (b'{"parameters": {"binary_data_output": 1}}', "true or false"),
        (b'{"inputs": [{"name": "\xff\xfe", "datatype": "\xff"}]}', "`datatype`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json(server, body, fragment):
    assert_refused(exchange(server, INFER, body), 400, fragment)


def test_every_cut_of_a_request_is_refused(server):
    body = json.dumps(
        {"id": "\U0001f600\n", "inputs": [{**X, "data": [[1e-3, -2, 3, 4]]}]}
    ).encode()
    assert exchange(server, INFER, body)[0] == 200
    for length in range(len(body)):
        assert_refused(exchange(server, INFER, body[:length]), 400, "JSON")


def test_a_binary_body_that_does_not_add_up(server):
    head = json.dumps({"inputs": [{**X, "parameters": {"binary_data_size": 16}}]}).encode()
    for extra, length, fragment in [
        (15, len(head), "15 bytes are left"),
        (17, len(head), "no input's"),
        (16, 10**6, JSON_LENGTH),
        (16, "many", JSON_LENGTH),
    ]:
        reply = exchange(server, INFER, head + bytes(extra), {JSON_LENGTH: str(length)})
        assert_refused(reply, 400, fragment)
    bare = {JSON_LENGTH: "0"}
    assert_refused(exchange(server, INFER, bytes(15), bare), 400, "'x'", "16 bytes")
    assert_refused(exchange(server, "/v2/models/echo/infer", bytes(8), bare), 400, "one input")


def test_faults_are_counted(server):
    labels = {"model": "affine", "code": "INVALID_ARGUMENT"}
    before = server.metric("inferry_requests_total", **labels)
    exchange(server, INFER, b"{")
    assert server.metric("inferry_requests_total", **labels) == before + 1


def test_bad_paths_and_methods(server):
    assert_refused(exchange(server, "/v3"), 404, "/openapi.json")
    assert_refused(exchange(server, "/v2/models/affine/versions/1/other"), 404)
    assert_refused(exchange(server, "/v2/models/%ff%"), 404)
    assert_refused(exchange(server, "/v2/repository/index", b'{"ready": 1}'), 400, "`ready`")
    reply = exchange(server, INFER)
    assert_refused(reply, 405, "POST")
    assert reply[1]["Allow"] == "POST"
