"""How sequences start, keep their order and end, through tritonclient and native streams."""

import queue

import numpy as np
import pytest
from onnx import TensorProto

import inferry
from inferry.v1.predictor_pb2 import PredictRequest
from inferry.v1.predictor_pb2_grpc import PredictorStub
from tests.e2e import wire
from tests.e2e.generated_models import node, save, value
from tests.e2e.repositories import EXPLICIT, connect, scaler
from tests.e2e.server_process import PATIENCE, ServerProcess, run_server, wait_until
from tests.e2e.triton_calls import PROTOCOLS, Triton, assert_refused, exchange
from tests.sequences.models import STATE, history, publish, step

START, END = {"sequence_start": True}, {"sequence_end": True}
TRITON_STATE = """
max_batch_size: 4
input { name: "x" data_type: TYPE_FP32 dims: 2 }
output { name: "y" data_type: TYPE_FP32 dims: 2 }
sequence_batching {
  oldest { max_candidate_sequences: 8 }
  state {
    input_name: "before" output_name: "after" data_type: TYPE_FP32 dims: -1
    initial_state { name: "first" data_type: TYPE_FP32 dims: 2 data_file: "sevens" }
  }
}"""
CONTROLS = """
max_batch_size: 4
sequence_batching { control_input [
  { name: "start" control { kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 1] } },
  { name: "end" control { kind: CONTROL_SEQUENCE_END int32_false_true: [2, 3] } },
  { name: "ready" control { kind: CONTROL_SEQUENCE_READY bool_false_true: [false, true] } },
  { name: "id" control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_INT32 } }
] }"""


def controlled(folder):
    """Gives its controls and its input in one row."""
    types = {"start": "FLOAT", "end": "INT32", "ready": "BOOL", "id": "INT32", "x": "FLOAT"}
    nodes = [node("Cast", [name], [f"{name}.f"], to=TensorProto.FLOAT) for name in types]
    nodes.append(node("Concat", [f"{name}.f" for name in types], ["y"], axis=1))
    inputs = [
        value(name, ["batch", 2 if name == "x" else 1], getattr(TensorProto, kind))
        for name, kind in types.items()
    ]
    save(folder, nodes, inputs, [value("y", ["batch", 6])])
    (folder / "config.pbtxt").write_text(CONTROLS)


def growing(folder, shape):
    """Keeps every x, and gives their sum."""
    nodes = [
        node("Concat", ["before", "x"], ["after"], axis=1),
        node("ReduceSum", ["after"], ["y"]),
    ]
    inputs = [value("before", ["batch", "past"]), value("x", ["batch", "new"])]
    outputs = [value("after", ["batch", "all"]), value("y", [1, 1])]
    return save(folder, nodes, inputs, outputs, config={"state": [STATE["state"][0] | shape]})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sequences")
    history(folder / "digits")
    scaler(folder / "plain", 2, 2)
    controlled(folder / "controlled")
    growing(folder / "growing", {"shape": [1, 0]})
    (history(folder / "triton", config=None) / "config.pbtxt").write_text(TRITON_STATE)
    (folder / "triton/initial_state").mkdir()
    (folder / "triton/initial_state/sevens").write_bytes(np.float32([7, 7]).tobytes())
    with ServerProcess("--model-repository", folder) as process:
        yield process


@pytest.fixture(params=PROTOCOLS)
def triton(request, server):
    with Triton(request.param, server) as connection:
        yield connection


def ask(triton, digit, sequence, model="digits", **options):
    outputs = triton.outputs(triton.infer(model, step(digit), sequence_id=sequence, **options))
    assert list(outputs) == ["y"]
    return outputs["y"][0].tolist() if model == "controlled" else outputs["y"][0, 0]


def test_sequences_keep_apart_from_start_to_end(triton):
    assert [ask(triton, 1, id, **START) for id in (5, "5", 2**62)] == [1, 1, 1]
    assert [ask(triton, 2, 5), ask(triton, 3, "5"), ask(triton, 4, 2**62, **END)] == [12, 13, 14]
    assert ask(triton, 6, 5, **END) == 126
    with triton.fails("INVALID_ARGUMENT", "sequence 5 is not open"):
        ask(triton, 1, 5)
    assert [ask(triton, 8, "5", **START), ask(triton, 9, "5", **END)] == [8, 89]


def test_what_is_no_step_of_an_open_sequence_is_refused(triton):
    for fragment, model, options in [
        ("sequence 77 is not open", "digits", {"sequence_id": 77}),
        ("keeps state", "digits", {}),
        ("keeps no state", "plain", {"sequence_id": 1, **START}),
        ("128 bytes", "digits", {"sequence_id": "x" * 129, **START}),
        ("a number up to 2147483647", "controlled", {"sequence_id": "name", **START}),
        ("a number up to 2147483647", "controlled", {"sequence_id": 2**31, **START}),
    ]:
        with triton.fails("INVALID_ARGUMENT", fragment):
            triton.infer(model, step(1), **options)


def test_a_step_that_fails_leaves_the_state_and_a_restart_that_fails_does_not(triton):
    ask(triton, 1, 9, **START)
    for wrong in [{"x": np.ones((1, 3), "f")}, {**step(1), "before": step(1)["x"]}]:
        with triton.fails("INVALID_ARGUMENT"):
            triton.infer("digits", wrong, sequence_id=9)
    assert ask(triton, 2, 9) == 12
    with triton.fails("INVALID_ARGUMENT"):
        triton.infer("digits", {"other": step(1)["x"]}, sequence_id=9, **START)
    with triton.fails("INVALID_ARGUMENT", "is not open"):
        ask(triton, 3, 9)


def test_a_restart_that_cannot_be_read_drops_the_state(server):
    def send(data, **marks):
        inputs = [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": data}]
        body = {"inputs": inputs, "parameters": {"sequence_id": 10, **marks}}
        return exchange(server, "/v2/models/digits/infer", body)

    assert send([1, 1], **START)[0] == 200
    assert send([1, 1, 1], **START)[0] == 400
    assert_refused(send([3, 3]), 400, "is not open")


def test_a_stream_may_name_its_version_or_not(server):
    inputs = [wire.tensor("x", step(1)["x"])]
    steps = [PredictRequest(model="digits", model_version=v, inputs=inputs) for v in ("", "1", "")]
    answers = PredictorStub(server.channel).StreamPredict(iter(steps), timeout=PATIENCE)
    assert [np.frombuffer(x.outputs[0].data, "f")[0] for x in answers] == [1, 11, 111]


def test_clients_are_not_shown_the_state(server, triton):
    metadata = triton.get("model_metadata", "digits")
    assert [[x["name"] for x in metadata[side]] for side in ("inputs", "outputs")] == [["x"], ["y"]]
    assert "sequence_batching" in triton.get("model_config", "digits")
    with connect(server) as client:
        info = client.describe("digits")
    assert [x.name for x in [*info.inputs, *info.outputs]] == ["x", "y"]


def test_tritons_implicit_state(triton):
    assert [ask(triton, 1, 3, "triton", **START), ask(triton, 2, 3, "triton")] == [71, 712]
    with triton.fails("INVALID_ARGUMENT", "a batch of 1, not 2"):
        triton.infer("triton", {"x": np.ones((2, 2), "f")}, sequence_id=3)


def test_tritons_control_inputs(triton):
    assert ask(triton, 8, 41, "controlled", **START) == [1, 2, 1, 41, 8, 8]
    assert ask(triton, 8, 41, "controlled") == [0, 2, 1, 41, 8, 8]
    assert ask(triton, 8, 41, "controlled", **END) == [0, 3, 1, 41, 8, 8]


def test_steps_sent_without_waiting_keep_their_order(server):
    answers = queue.Queue()
    with Triton("grpc", server) as triton:
        triton.client.start_stream(lambda result, error: answers.put(error or result))
        for digit in range(1, 7):
            for sequence in range(100, 110):
                triton.client.async_stream_infer(
                    "digits",
                    triton.inputs(step(digit)),
                    sequence_id=sequence,
                    sequence_start=digit == 1,
                    sequence_end=digit == 6,
                )
        got = [answers.get(timeout=PATIENCE).as_numpy("y")[0, 0] for _ in range(60)]
    assert got == np.repeat([1, 12, 123, 1234, 12345, 123456], 10).tolist()


def test_a_native_stream_is_one_sequence(server):
    steps = [step(1), step(2), {"x": np.ones((1, 3), "f")}, step(3)]
    with connect(server) as client:
        for _ in range(2):
            first, second, failed, third = client.predict_stream("digits", steps)
            assert isinstance(failed, inferry.InferryError)
            assert [list(x) for x in (first, second, third)] == [["y"]] * 3
            assert [x["y"][0, 0] for x in (first, second, third)] == [1, 12, 123]
        sums = client.predict_stream("growing", [step(1), step(2), step(3)])
        assert [x["y"].item() for x in sums] == [2, 6, 12]
        with pytest.raises(inferry.InferryError, match="send tensors on a stream"):
            client.predict("digits", step(1))


def test_a_sequence_keeps_its_version_until_the_model_is_unloaded(start_server, tmp_path):
    publish(tmp_path / "digits", 1, 10)
    server = start_server("--model-repository", tmp_path, *EXPLICIT, "--load-model", "digits")
    steps = queue.Queue()
    with Triton("grpc", server) as triton, connect(server) as client:
        stream = client.predict_stream("digits", iter(steps.get, None))

        def on_stream(digit):
            steps.put(step(digit))
            return next(stream)

        try:
            assert ask(triton, 1, 1, **START) == on_stream(1)["y"][0, 0] == 1
            publish(tmp_path / "digits", 2, 100)
            assert client.load("digits").version == "2"
            answer = on_stream(2)
            assert (ask(triton, 2, 1), answer["y"][0, 0], answer.model_version) == (12, 12, "1")
            assert [ask(triton, 1, 2, **START), ask(triton, 2, 2)] == [1, 102]
            assert [ask(triton, 3, 1, model_version="1"), ask(triton, 4, 1)] == [123, 1234]
            with triton.fails("INVALID_ARGUMENT", "runs on version 1, not '2'"):
                ask(triton, 5, 1, model_version="2")

            client.unload("digits")
            client.load("digits")
            with triton.fails("INVALID_ARGUMENT", "is not open"):
                ask(triton, 3, 1)
            assert "open a new stream" in on_stream(3).message
        finally:
            steps.put(None)
        assert list(stream) == []
    wait_until(lambda: server.metric("inferry_open_sequences") == 0)


def test_a_sequence_belongs_to_its_token(start_server, tmp_path):
    tokens = [letter * 32 for letter in "ab"]
    (tmp_path / "tokens").write_text("\n".join(tokens))
    server = start_server(history(tmp_path / "digits"), "--token-file", tmp_path / "tokens")

    def by(index):
        return {"headers": {"authorization": f"Bearer {tokens[index]}"}}

    with Triton("grpc", server) as grpc, Triton("http", server) as http:
        ask(grpc, 1, 1, **START, **by(0))
        with http.fails("INVALID_ARGUMENT", "is not open"):
            ask(http, 2, 1, **by(1))
        assert ask(grpc, 3, 1, **START, **END, **by(1)) == 3
        assert ask(http, 4, 1, **by(0)) == 14


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda f: growing(f, {}), "give the `shape`"),
        (lambda f: growing(f, {"shape": [1]}), "its first value is"),
        (lambda f: growing(f, {"shape": [1, 2**30]}), "is over 256 MiB"),
        (lambda f: history(f, config={"state": [{"input": "b"}]}), "state[0]: input"),
        (lambda f: history(f, config={"state": STATE["state"] * 2}), "listed twice"),
    ],
)
def test_state_that_does_not_fit_is_refused_at_load(tmp_path, write, message):
    result = run_server(write(tmp_path / "model"), "--exit-on-error")
    assert result.returncode != 0
    assert message in result.stderr
