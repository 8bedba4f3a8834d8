"""Models that remember from call to call. LiteRT's second call shows which do."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.schema_py_generated import TensorType

import inferry
from tests.e2e.cli_process import cli
from tests.e2e.server_process import PATIENCE, ServerProcess
from tests.parity.runner import Refused
from tests.tflite.files import Graph, Options, Tensor, fed, result, save, single, state
from tests.tflite.litert import OPTIMISED, assert_agrees, assert_close, normal, run_inferry
from tests.tflite.test_tflite_recurrent import one_way

ROW = normal(1, 4)


def with_variable(*steps):
    """Each step is "read" or "assign". Gives the sum of its input and all that it reads."""

    def handle(graph):
        options = Options("VarHandle", container="", sharedName="total")
        return graph.add("VAR_HANDLE", [], options, result(type=TensorType.RESOURCE))

    start = Graph()
    start.add("ASSIGN_VARIABLE", [handle(start), 2 * ROW + 1], out=[])
    main = Graph()
    main.add("CALL_ONCE", [], Options("CallOnce", initSubgraphIndex=1), [])
    variable, total = handle(main), fed(ROW)
    for step in steps:
        if step == "read":
            held = main.add("READ_VARIABLE", [variable], out=result(shape=ROW.shape))
            total = main.add("ADD", [held, total], Options("Add"))
        else:
            main.add("ASSIGN_VARIABLE", [variable, total], out=[])
    return main.giving(total), start


def svdf_step():
    weights = map(Tensor, [normal(8, 4), normal(8, 3), normal(4)])
    return single("SVDF", [fed(ROW), *weights, state((1, 8 * 3))], Options("SVDF", rank=2))


def rnn_step():
    weights = [normal(4, 4), normal(4, 4, seed=1), normal(4)]
    return single("RNN", [fed(ROW), *weights, state((1, 4))], Options("RNN"))


def basic_lstm_step():
    operands = [fed(ROW), state((1, 3)), normal(12, 7), normal(12), state((1, 3))]
    graph = Graph()
    outputs = graph.add(
        "LSTM",
        operands,
        Options("LSTM", kernelType=1, fusedActivationFunction=4),
        [result() for _ in range(4)],
    )
    return graph.giving(outputs[0])


def rnn_sequence_of_one():
    weights = [normal(4, 4), normal(4, 4, seed=1), normal(4)]
    operands = [fed(ROW[None]), *weights, state((1, 4))]
    return single("UNIDIRECTIONAL_SEQUENCE_RNN", operands, Options("SequenceRNN"))


REMEMBERING = {
    "total": (with_variable("read", "assign"), 'resource variable "total"'),
    "read twice": (with_variable("read", "assign", "read"), 'resource variable "total"'),
    "svdf": ([svdf_step()], 'variable tensor "t4"'),
    "rnn": ([rnn_step()], 'variable tensor "t4"'),
    "basic lstm": ([basic_lstm_step()], "variable tensor"),
    "rnn sequence": ([rnn_sequence_of_one()], 'variable tensor "t4"'),
    "lstm sequence": ([one_way("plain", steps=1, rows=1)], "variable tensor"),
}


def calls(path, feeds, kernels=OPTIMISED):
    interpreter = Interpreter(str(path), experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()
    answers = []
    for feed in feeds:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], feed)
        interpreter.invoke()
        answers.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    return answers


def remembers(path, feed=ROW):
    return not np.array_equal(*calls(path, [feed] * 2))


@pytest.mark.parametrize("name", REMEMBERING)
def test_one_that_remembers_is_refused_unless_it_may_start_afresh(tmp_path, name):
    graphs, cause = REMEMBERING[name]
    path = save(tmp_path, *graphs)
    feeds = graphs[0].feeds()
    assert remembers(path, *feeds)
    with pytest.raises(Refused, match=f"{cause}.*reset_state"):
        run_inferry(path, feeds)
    (tmp_path / "inferry.json").write_text('{"reset_state": true}')
    assert_agrees(tmp_path, *graphs)


def test_streams_follow_litert_from_call_to_call(tmp_path):
    models = {f"m{i}": graphs for i, (graphs, _) in enumerate(REMEMBERING.values())}
    paths = {name: save(tmp_path / name, *graphs) for name, graphs in models.items()}
    with (
        ServerProcess("--model-repository", tmp_path, "--exit-on-error") as server,
        inferry.Client(server.address, timeout=PATIENCE) as client,
    ):
        for name, graphs in models.items():
            [feed] = graphs[0].feeds()
            feeds = [feed * np.float32(factor) for factor in (1, -0.5, 2, 0, 1)]
            ours = [x for answer in client.predict_stream(name, feeds) for x in answer.values()]
            assert_close(ours, calls(paths[name], feeds))


@pytest.mark.parametrize("steps", [["read"], ["assign", "read"]])
def test_a_variable_that_carries_nothing_is_answered(tmp_path, steps):
    assert not remembers(assert_agrees(tmp_path, *with_variable(*steps)))


def test_a_layer_in_a_loop_may_not_keep_a_state(tmp_path):
    test = Graph(fed(ROW))
    total = test.add("SUM", [test.inputs[0], [0, 1]], Options("Reducer"))
    test.add("LESS", [total, 100.0], out=result(np.bool_))
    loop = single("WHILE", [fed(ROW)], Options("While", condSubgraphIndex=1, bodySubgraphIndex=2))
    with pytest.raises(Refused, match="a layer in a loop may not keep a state"):
        run_inferry(save(tmp_path, loop, test, rnn_step()), [ROW])


def test_the_server_refuses_the_request_and_serves_the_other_models(tmp_path):
    for name in ("remembers", "afresh"):
        save(tmp_path / name, *with_variable("read", "assign"))
    (tmp_path / "afresh/inferry.json").write_text('{"reset_state": true}')
    with (
        ServerProcess("--model-repository", tmp_path) as server,
        inferry.Client(server.address, timeout=PATIENCE) as client,
    ):
        assert client.describe("remembers").ready
        with pytest.raises(inferry.InferryError, match='resource variable "total"'):
            client.predict("remembers", ROW)
        for _ in range(2):
            (answer,) = client.predict("afresh", ROW).values()
            np.testing.assert_allclose(answer, 3 * ROW + 1, atol=1e-6)


def test_inspect_shows_one_that_remembers_and_run_refuses_it(tmp_path):
    path = save(tmp_path, *with_variable("read", "assign"))
    assert "inferry/state:0" in cli("inspect", path).stdout
    np.save(tmp_path / "row.npy", ROW)
    files = ["--input", tmp_path / "row.npy", "--output-dir", tmp_path / "out"]
    assert "reset_state" in cli("run", path, *files, status=1).stderr
