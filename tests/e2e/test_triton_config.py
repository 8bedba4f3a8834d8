"""What config.pbtxt asks for, through Triton's own client."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as triton
from google.protobuf import descriptor_pb2
from grpc_tools import protoc
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import InferenceServerException

import inferry
from tests.e2e import generated_models
from tests.e2e.repositories import connect, publish
from tests.e2e.server_process import ROOT, ServerProcess

TENSORS = """
    input [ { name: "x" data_type: TYPE_FP32 dims: [ 4 ] } ]
    output [ { name: "y" data_type: TYPE_FP32 dims: [ 4 ] } ]
"""
LOADING = {
    "everyday": """
        # As a team would write it.
        name: "everyday"
        platform: "onnxruntime_onnx"
        max_batch_size: 8
        input [ { name: "x" data_type: TYPE_FP32 dims: [ 2, 2 ] reshape: { shape: [ 4 ] } } ]
        output [ { name: "y" data_type: TYPE_FP32 dims: [ 4 ] label_filename: "names.txt" },
                 { name: "z" data_type: TYPE_FP32 dims: [ 1, 4 ] reshape { shape: [ 4 ] } } ]
        instance_group [ { count: 2 kind: KIND_CPU } ]
        optimization { execution_accelerators {
          cpu_execution_accelerator : [ { name : "openvino" } ] } }
        parameters { key: "intra_op_thread_count" value: { string_value: "1" } }
        response_cache { enable: true }
        model_warmup [
          { name: "noise" batch_size: 2 count: 2
            inputs { key: "x" value { data_type: TYPE_FP32 dims: [ 2, 2 ] random_data: true } } },
          { name: "file" batch_size: 8
            inputs { key: "x" value { data_type: TYPE_FP32 dims: [2, 2] input_data_file: "x" } } } ]
    """,
    "patient": "max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 100000000 }",
    "brief": "max_batch_size: 4 dynamic_batching { max_queue_delay_microseconds: 1000 }",
    "unbatched": 'input { name: "x" data_type: TYPE_FP32 dims: [ -1, 4 ] }',
    "first-output": "max_batch_size: 2" + TENSORS,
}
REFUSED = {
    "iterative_sequence is not supported": "sequence_batching { iterative_sequence: true }",
    "ensemble_scheduling needs platform": "ensemble_scheduling { step [ {} ] }",
    "back end 'python'": 'backend: "python"',
    "decoupled is not supported": "model_transaction_policy { decoupled: true }",
    "names the model 'other'": 'name: "other"',
    "line 2: .*max_batchsize": "\nmax_batchsize: 8",
    "input 'x': it is TYPE_INT32, but": 'input { name: "x" data_type: TYPE_INT32 dims: [-1, 4] }',
    r"it is \[4\], but the model's is f32\[batch, 4\]": TENSORS,
    "output 'w' is not the model's": 'output { name: "w" }',
    "do not hold the same": 'input { name: "x" dims: [-1, 6] reshape { shape: [-1, 4] } }',
    "preferred_batch_size 9": "max_batch_size: 8 dynamic_batching { preferred_batch_size: 9 }",
    "default_priority_level": "dynamic_batching { priority_levels: 2 }",
    "label_filename": 'output { name: "y" label_filename: "../everyday/names.txt" }',
    "model_warmup 'short'.*must be f32": """max_batch_size: 2
        model_warmup { name: "short" inputs { key: "x" value { dims: 3 zero_data: true } } }""",
    "context gpu:99": "instance_group { kind: KIND_GPU gpus: 99 }",
    "not UTF-8": r'parameters { key: "caf\351" }',
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configs")
    refused = {f"refused{i}": text for i, text in enumerate(REFUSED.values())}
    for name, text in {**LOADING, **refused}.items():
        publish(folder / name, 2)
        saved = "\ufeff" + text.replace("\n", "\r\n")
        (folder / name / "config.pbtxt").write_bytes(saved.encode())
    (folder / "everyday/names.txt").write_bytes("\ufeffa\r\nb\r\ncafé\r\nd\r\n\r\n".encode())
    (folder / "everyday/warmup").mkdir()
    (folder / "everyday/warmup/x").write_bytes(bytes(16))
    named = generated_models.affine(folder / "named/1")
    (named / "model.onnx").rename(named / "chosen.onnx")
    (named / "other.onnx").write_bytes(b"not this one")
    (folder / "named/config.pbtxt").write_bytes(b'# Only CR\rdefault_model_filename: "chosen.onnx"')
    with ServerProcess("--model-repository", folder) as server:
        yield server


@pytest.fixture
def peer(served):
    with triton.InferenceServerClient(served.address) as client:
        yield client


def infer(client, model, x, **options):
    tensor = triton.InferInput("x", x.shape, "FP32").set_data_from_numpy(x.astype(np.float32))
    return client.infer(model, [tensor], **options)


def test_dims_reshape_and_labels(peer):
    x = np.array([[[1, 2], [9, 3]]])
    answer = infer(peer, "everyday", x)
    assert answer.as_numpy("y").tolist() == [[2, 4, 18, 6]]
    assert answer.as_numpy("z").tolist() == [[[12, 36, 8, 4]]]
    top = infer(peer, "everyday", x, outputs=[triton.InferRequestedOutput("y", class_count=1)])
    assert top.as_numpy("y").tolist() == [["18.000000:2:café".encode()]]
    assert list(peer.get_model_metadata("everyday").inputs[0].shape) == [-1, 2, 2]


def test_refuses_requests_that_the_config_rules_out(peer):
    with pytest.raises(InferenceServerException, match="max_batch_size allows 1 to 8"):
        infer(peer, "everyday", np.ones((9, 2, 2)))
    with pytest.raises(InferenceServerException, match=r"expects \[-1, 2, 2\]"):
        infer(peer, "everyday", np.ones((1, 4)))


def test_serves_the_outputs_that_are_listed(peer):
    answer = infer(peer, "first-output", np.ones((2, 4)))
    assert [output.name for output in answer.get_response().outputs] == ["y"]
    assert peer.get_model_config("unbatched").config.max_batch_size == 0
    assert peer.is_model_ready("named")


def test_one_warning_lists_what_is_not_used(served):
    (warning,) = (line for line in served.log().splitlines() if "no effect" in line)
    assert warning.endswith("optimization, parameters, response_cache")


def test_waits_to_fill_a_batch_for_as_long_as_it_may(served, peer):
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda i: infer(peer, "patient", np.full((1, 4), i)), range(4))
        assert [answer.as_numpy("y")[0, 0] for answer in answers] == [0, 2, 4, 6]
    # The parser adds "_total" to the name of a counter.
    labels = {"model": "patient", "version": "2"}
    assert served.metric("nv_inference_exec_count_total", **labels) == 1
    assert served.metric("nv_inference_count_total", **labels) == 4
    assert served.metric("nv_inference_request_success_total", **labels) == 4
    infer(peer, "brief", np.ones((1, 4)))
    assert served.metric("nv_inference_queue_duration_us_total", model="brief") >= 1000


@pytest.mark.parametrize(("number", "reason"), list(enumerate(REFUSED)))
def test_refuses_a_config_by_its_fault(served, number, reason):
    with connect(served) as client, pytest.raises(inferry.InferryError, match=reason):
        client.predict(f"refused{number}", {"x": np.ones((1, 4), np.float32)})


def test_the_schema_is_tritons(tmp_path):
    def facts(messages, enums, prefix=""):
        for enum in enums:
            yield from ((prefix + each.name, each.number) for each in enum.value)
        for message in messages:
            path = f"{prefix}{message.name}."
            for f in message.field:
                yield (path + f.name, f.number, f.type, f.type_name, f.label)
            yield from facts(message.nested_type, message.enum_type, path)

    out = tmp_path / "set"
    source = ["-I", str(ROOT / "proto"), "inference/model_config.proto"]
    assert protoc.main(["protoc", f"--descriptor_set_out={out}", *source]) == 0
    (ours,) = descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
    theirs = descriptor_pb2.FileDescriptorProto.FromString(
        model_config_pb2.DESCRIPTOR.serialized_pb
    )
    assert set(facts(ours.message_type, ours.enum_type)) == set(
        facts(theirs.message_type, theirs.enum_type)
    )
