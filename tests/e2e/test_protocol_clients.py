"""The Open Inference Protocol, through unmodified tritonclient."""

import asyncio
import queue
import time

import ml_dtypes
import numpy as np
import pytest
import tritonclient.grpc.aio
import tritonclient.http.aio
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from onnx.helper import make_node, tensor_dtype_to_np_dtype
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import np_to_triton_dtype

from tests.e2e import wire
from tests.e2e.generated_models import CLASSES, ECHO_TYPES, save, value
from tests.e2e.oracle import assert_outputs, picture, prepare
from tests.e2e.server_process import ONE_AT_A_TIME, PATIENCE, run_server, wait_until
from tests.e2e.triton_calls import PROTOCOLS, Triton, configured

HALVES = ("f16", "bf16")


def extremes(code):
    dtype = tensor_dtype_to_np_dtype(code)
    if dtype == np.bool_:
        return np.array([[True, False], [False, True]])
    if dtype.kind in "iu":
        return np.array([[np.iinfo(dtype).min, np.iinfo(dtype).max], [0, 7]], dtype)
    return np.array([[ml_dtypes.finfo(dtype).min, 1 / 3], [-0.0, np.inf]], dtype)


EVERY_TYPE = {name: extremes(code) for name, code in ECHO_TYPES.items()}


def assert_echoed(result):
    for name, sent in EVERY_TYPE.items():
        back = result.as_numpy(f"{name}_out")
        assert (back.dtype, back.shape, back.tobytes()) == (sent.dtype, sent.shape, sent.tobytes())


def integers(values):
    return [int(number) for number in values]


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def triton(protocol, server):
    with Triton(protocol, server) as connection:
        yield connection


def test_the_schema_agrees_with_tritonclient(server):
    def facts(field):
        kind = field.message_type or field.enum_type
        oneof = field.containing_oneof
        return field.number, field.type, field.is_repeated, kind and kind.name, oneof and oneof.name

    seen = set()

    def compare(ours, theirs):
        assert ours.full_name == theirs.full_name
        seen.add(ours.name)
        if ours.name != "ModelStatistics":
            assert set(ours.fields_by_name) == set(theirs.fields_by_name), ours.name
        for field in ours.fields:
            other = theirs.fields_by_name[field.name]
            assert facts(field) == facts(other), field.full_name
            if field.message_type and field.message_type.file is ours.file:
                compare(field.message_type, other.message_type)

    pool = DescriptorPool(ProtoReflectionDescriptorDatabase(server.channel))
    methods = pool.FindServiceByName("inference.GRPCInferenceService").methods
    assert len(methods) == 15
    for ours in methods:
        service = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
        theirs = service.methods_by_name[ours.name]
        assert ours.client_streaming == theirs.client_streaming
        assert ours.server_streaming == theirs.server_streaming
        compare(ours.input_type, theirs.input_type)
        compare(ours.output_type, theirs.output_type)
    assert {"InferTensorContents", "InferParameter", "StatisticDuration"} <= seen


def test_health(triton):
    assert triton.client.is_server_live()
    assert triton.client.is_server_ready()
    assert triton.client.is_model_ready("affine")
    assert triton.client.is_model_ready("affine", "1")
    assert not triton.client.is_model_ready("affine", "2")
    assert not triton.client.is_model_ready("absent")


def test_metadata(triton):
    about = triton.get("server_metadata")
    assert about["name"] == "inferry"
    assert about["version"] == run_server("--version").stdout.split()[-1]
    assert {"binary_tensor_data", "classification", "statistics"} <= set(about["extensions"])
    model = triton.get("model_metadata", "echo")
    assert (model["name"], model["versions"]) == ("echo", ["1"])
    assert [(x["name"], x["datatype"], integers(x["shape"])) for x in model["inputs"]] == [
        (name, np_to_triton_dtype(x.dtype), [-1, 2]) for name, x in EVERY_TYPE.items()
    ]
    with triton.fails("NOT_FOUND", "'absent'"):
        triton.get("model_metadata", "absent")


def test_config(triton):
    config = triton.get("model_config", "affine")
    [x] = config["input"]
    assert (config["name"], x["name"], x["data_type"]) == ("affine", "x", "TYPE_FP32")
    assert config["max_batch_size"] > 0
    assert x["dims"] == (["4"] if triton.is_grpc else [4])
    assert "sequence_batching" not in config


def test_every_type_blocking(triton):
    result = triton.infer("echo", EVERY_TYPE, request_id='"é\n')
    assert_echoed(result)
    response = triton.response(result)
    assert [response[key] for key in ("id", "model_name", "model_version")] == ['"é\n', "echo", "1"]


def test_every_type_async(triton):
    inputs = triton.inputs(EVERY_TYPE)
    if triton.is_grpc:
        results = queue.Queue()
        for _ in range(8):
            triton.client.async_infer("echo", inputs, lambda result, error: results.put(result))
        results = [results.get(timeout=PATIENCE) for _ in range(8)]
    else:
        calls = [triton.client.async_infer("echo", inputs) for _ in range(8)]
        results = [call.get_result() for call in calls]
    for result in results:
        assert_echoed(result)


def test_every_type_asyncio(triton):
    async def infer():
        async with triton.api.aio.InferenceServerClient(triton.address) as client:
            inputs = triton.inputs(EVERY_TYPE)
            return await asyncio.gather(*(client.infer("echo", inputs) for _ in range(8)))

    for result in asyncio.run(infer()):
        assert_echoed(result)


def test_every_type_on_a_stream_that_survives_a_failure(server):
    replies = queue.Queue()
    with Triton("grpc", server) as triton:
        triton.client.start_stream(lambda result, error: replies.put((result, error)))
        for index, model in enumerate(["echo", "absent", "echo"]):
            triton.client.async_stream_infer(
                model,
                triton.inputs(EVERY_TYPE),
                request_id=str(index),
                enable_empty_final_response=True,
            )
        (first, _), (_, error), (last, _) = (replies.get(timeout=PATIENCE) for _ in range(3))
    assert "'absent'" in error.message()
    for result, index in [(first, "0"), (last, "2")]:
        assert_echoed(result)
        assert result.get_response().id == index
        assert result.get_response().parameters["triton_final_response"].bool_param


def test_every_type_on_an_asyncio_stream(server):
    async def stream(inputs):
        async def requests():
            for _ in range(3):
                yield {"model_name": "echo", "inputs": inputs}

        async with tritonclient.grpc.aio.InferenceServerClient(server.address) as client:
            return [result async for result, _ in client.stream_infer(requests())]

    with Triton("grpc", server) as triton:
        results = asyncio.run(stream(triton.inputs(EVERY_TYPE)))
    assert len(results) == 3
    for result in results:
        assert_echoed(result)


def test_every_type_as_json(server):
    with Triton("http", server) as triton:
        # The client has no JSON for BF16, so this request mixes both forms.
        inputs = [
            triton.inputs({name: x}, binary_data=name == "bf16")[0]
            for name, x in EVERY_TYPE.items()
        ]
        outputs = [
            triton.api.InferRequestedOutput(f"{name}_out", binary_data=name == "bf16")
            for name in EVERY_TYPE
        ]
        result = triton.client.infer("echo", inputs, outputs=outputs)
    assert result.get_output("u64_out")["data"] == [0, 2**64 - 1, 0, 7]
    assert_echoed(result)


def test_typed_contents(start_server, tmp_path):
    types = {name: code for name, code in ECHO_TYPES.items() if name not in HALVES}
    folder = save(
        tmp_path / "plain",
        [make_node("Identity", [name], [f"{name}_out"]) for name in types],
        [value(name, [2, 2], code) for name, code in types.items()],
        [value(f"{name}_out", [2, 2], code) for name, code in types.items()],
    )
    lists = {"f32": "fp32", "f64": "fp64", "i64": "int64", "u64": "uint64", "bool": "bool"}
    request = service_pb2.ModelInferRequest(model_name="plain")
    for name in types:
        x = EVERY_TYPE[name]
        field = lists.get(name, "int" if name[0] == "i" else "uint") + "_contents"
        request.inputs.add(
            name=name,
            datatype=np_to_triton_dtype(x.dtype),
            shape=x.shape,
            contents={field: x.ravel().tolist()},
        )
    stub = service_pb2_grpc.GRPCInferenceServiceStub(start_server(folder).channel)
    assert stub.ModelInfer(request).raw_output_contents == [EVERY_TYPE[n].tobytes() for n in types]


def test_outputs_come_as_asked(triton, oracle):
    x = wire.rows(1, 5000)
    expected = oracle.run("affine", x=x)
    assert_outputs(triton.outputs(triton.infer("affine", {"x": x})), expected)
    for names in (["total"], ["total", "y"]):
        outputs = [triton.api.InferRequestedOutput(name) for name in names]
        result = triton.infer("affine", {"x": x}, outputs=outputs)
        assert_outputs(triton.outputs(result), {name: expected[name] for name in names})


@pytest.mark.parametrize("shape", [(3,), (3, 1)])
def test_pictures_as_bytes(triton, oracle, shape):
    files = [picture(seed, 32, 32) for seed in range(3)]
    result = triton.infer("classifier", {"pixels": np.array(files, object).reshape(shape)})
    pixels = np.stack([prepare(file, 32) for file in files])
    assert_outputs(triton.outputs(result), oracle.run("classifier", pixels=pixels))


@pytest.mark.parametrize("count", [3, 50])
def test_classification(triton, oracle, count):
    pixels = np.stack([prepare(picture(seed), 32) for seed in range(2)])
    logits = oracle.run("classifier", pixels=pixels)["logits"]
    outputs = [triton.api.InferRequestedOutput("logits", class_count=count)]
    classes = triton.infer("classifier", {"pixels": pixels}, outputs=outputs).as_numpy("logits")
    assert classes.shape == (2, min(count, 10))
    for row, scores in zip(classes, logits, strict=True):
        for text, index in zip(row, np.argsort(-scores), strict=False):
            score, *rest = text.decode().split(":")
            assert rest == [str(index), CLASSES[index]]
            assert len(score.partition(".")[2]) == 6
            assert float(score) == pytest.approx(scores[index], abs=1e-4)


def test_classification_of_integers_ties_and_nan(triton):
    arrays = {**EVERY_TYPE, "f32": np.array([[np.nan, -1], [2, 2]], np.float32)}
    outputs = [triton.api.InferRequestedOutput(n, class_count=2) for n in ("f32_out", "u64_out")]
    result = triton.infer("echo", arrays, outputs=outputs)
    assert result.as_numpy("f32_out").tolist() == [
        [b"-1.000000:1", b"nan:0"],
        [b"2.000000:0", b"2.000000:1"],
    ]
    assert result.as_numpy("u64_out")[0, 0] == b"%d:1" % (2**64 - 1)


def test_statistics(protocol, start_server, repository):
    with Triton(protocol, start_server(repository / "affine", repository / "echo")) as triton:
        for rows in (1, 2):
            triton.infer("affine", {"x": wire.rows(0, rows)})
        with triton.fails("INVALID_ARGUMENT"):
            triton.infer("affine", {"z": wire.rows(0)})
        [stats] = triton.get("inference_statistics", "affine")["model_stats"]
        everything = triton.get("inference_statistics")["model_stats"]
    assert [(s["name"], s["version"]) for s in everything] == [("affine", "1"), ("echo", "1")]
    assert int(stats["inference_count"]) == 3
    assert int(stats["last_inference"]) / 1000 == pytest.approx(time.time(), abs=PATIENCE)
    stages = stats["inference_stats"]
    assert integers(stages[name]["count"] for name in ("success", "fail", "queue")) == [2, 1, 2]
    assert int(stages["success"]["ns"]) >= int(stages["compute_infer"]["ns"]) > 0


def test_the_repository(protocol, start_server, repository, tmp_path, oracle):
    configured(repository / "affine", tmp_path / "a b", "version_policy { all {} }", (1, 2))
    server = start_server("--model-repository", tmp_path, "--model-control-mode=explicit")
    x = {"x": wire.rows(0, 3)}
    with Triton(protocol, server) as triton:

        def ready():
            index = triton.get("model_repository_index")
            assert {entry["name"] for entry in index} == {"a b"}
            return [entry["version"] for entry in index if entry["state"] == "READY"]

        assert ready() == []
        with triton.fails("UNAVAILABLE", "'a b'"):
            triton.infer("a b", x)
        triton.client.load_model("a b")
        assert ready() == triton.get("model_metadata", "a b")["versions"] == ["1", "2"]
        for asked, given in [("", "2"), ("1", "1")]:
            result = triton.infer("a b", x, model_version=asked)
            assert triton.response(result)["model_version"] == given
            assert_outputs(triton.outputs(result), oracle.run("affine", **x))

        triton.client.load_model("a b", config='{"max_batch_size": 2}')
        with triton.fails("INVALID_ARGUMENT", "max_batch_size"):
            triton.infer("a b", x)
        with triton.fails("UNIMPLEMENTED", "file:1/model.onnx"):
            triton.client.load_model("a b", config="{}", files={"file:1/model.onnx": b"x"})
        with triton.fails("NOT_FOUND", "'absent'"):
            triton.client.load_model("absent")
        triton.client.unload_model("a b")
        assert ready() == []


def test_loading_needs_the_explicit_mode(triton):
    with triton.fails("UNAVAILABLE", "--model-control-mode explicit"):
        triton.client.load_model("affine")


QUEUE = """max_batch_size: 1 dynamic_batching {
  priority_levels: 2 default_priority_level: 2
  default_queue_policy { allow_timeout_override: true default_timeout_microseconds: 600000000 }
  priority_queue_policy { key: 1 value { max_queue_size: 1 } }
}"""


def test_priority_and_timeout_reach_the_queue(protocol, start_server, repository, tmp_path):
    model = configured(repository / "affine", tmp_path / "queued", QUEUE)
    server = start_server(model, repository / "slow", *ONE_AT_A_TIME)
    x = {"x": wire.rows(0)}
    with Triton(protocol, server) as triton, Triton("grpc", server) as other:
        running = wire.occupy(server)
        errors = queue.Queue()
        other.client.async_infer(
            "queued", other.inputs(x), lambda result, error: errors.put(error), priority=1
        )
        wait_until(lambda: server.metric("inferry_queue_depth", model="queued") == 1)
        with triton.fails("UNAVAILABLE", "queue is full"):
            triton.infer("queued", x, priority=1)
        with triton.fails("RESOURCE_EXHAUSTED", "may wait 1 ms"):
            triton.infer("queued", x, timeout=1000)
        assert running.cancel()
        assert errors.get(timeout=PATIENCE) is None


@pytest.mark.parametrize("coding", ["gzip", "deflate"])
def test_compression(coding, server, start_server, repository, oracle):
    x = {"x": wire.rows(2, 1000).round(1)}
    with Triton("http", server) as triton:
        result = triton.infer(
            "affine", x, request_compression_algorithm=coding, response_compression_algorithm=coding
        )
        assert_outputs(triton.outputs(result), oracle.run("affine", **x))
    with Triton("grpc", server) as triton, triton.fails("UNIMPLEMENTED"):
        triton.infer("affine", x, compression_algorithm=coding)
    with Triton("grpc", start_server(repository / "affine", "--allow-grpc-compression")) as triton:
        result = triton.infer("affine", x, compression_algorithm=coding)
        assert_outputs(triton.outputs(result), oracle.run("affine", **x))


def test_what_is_not_offered_is_named(triton):
    client, x = triton.client, {"x": wire.rows(0)}
    [shared] = triton.inputs(x)
    shared.set_shared_memory("region", 16)
    calls = [
        ("shared memory", lambda: client.register_system_shared_memory("region", "/key", 16)),
        ("CUDA shared memory", lambda: client.register_cuda_shared_memory("r", b"AAAA", 0, 16)),
        ("shared memory", lambda: client.infer("affine", [shared])),
        ("trace settings", client.get_trace_settings),
        ("trace settings", lambda: client.get_trace_settings("affine")),
        ("log settings", client.get_log_settings),
    ]
    for feature, call in calls:
        with triton.fails("UNIMPLEMENTED", feature):
            call()


def test_requests_that_do_not_fit_the_model(triton):
    x = wire.rows(0)
    text = np.array([b"not a picture"], object)
    for model, arrays, fragments in [
        ("affine", {"z": x}, ["'z'", "'x'"]),
        ("affine", {}, ["'x'", "missing"]),
        ("affine", {"x": x.astype(np.float64)}, ["'x'", "FP64", "FP32"]),
        ("affine", {"x": x[:, :3]}, ['"x"', "[1, 3]"]),
        ("affine", {"x": text}, ["'x'", "BYTES"]),
        ("tinted", {"tint": text}, ["'tint'", "only 'pixels'"]),
        ("classifier", {"pixels": text}, ["images[0]"]),
        ("classifier", {"pixels": text.repeat(1025)}, ["1024 pictures"]),
        ("classifier", {"pixels": text.repeat(16001)}, ["'pixels'", "16000"]),
    ]:
        with triton.fails("INVALID_ARGUMENT", *fragments):
            triton.infer(model, arrays)
    for names, fragment in [(["z"], "unexpected output 'z'"), (["y", "y"], "twice")]:
        outputs = [triton.api.InferRequestedOutput(name) for name in names]
        with triton.fails("INVALID_ARGUMENT", fragment):
            triton.infer("affine", {"x": x}, outputs=outputs)
    with triton.fails("NOT_FOUND", "'affine'", "9"):
        triton.infer("affine", {"x": x}, model_version="9")
