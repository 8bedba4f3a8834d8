"""Every variant of the LSTM, and the other layers with a state, against LiteRT."""

import numpy as np
import pytest

from tests.e2e.cli_process import cli, failure
from tests.tflite.files import (
    Graph,
    Options,
    Tensor,
    describe,
    fed,
    pack,
    result,
    save,
    single,
    state,
    write,
)
from tests.tflite.litert import assert_agrees, assert_close, levels, normal, run_inferry, run_litert

ROWS, INPUTS, HIDDEN, PROJECTED = 2, 3, 6, 4
RELU, TANH = 1, 4
# Past this many steps, a layer is a loop rather than written out.
LONG = 70

FEATURES = ["coupled", "peephole", "projection", "norm", "clip"]
VARIANTS = [
    "plain",
    *FEATURES,
    "relu",
    "projection clip",
    "projection unbiased",
    "coupled peephole",
    "coupled norm",
    "peephole norm projection clip",
    " ".join(FEATURES),
]


class Direction:
    """The operands of one direction of an LSTM."""

    def __init__(self, variant, seed=0, rows=ROWS, inputs=INPUTS):
        self.variant = variant
        self.seed = 100 * seed
        projects = "projection" in variant
        self.width = PROJECTED if projects else HIDDEN
        peepholes = self.gates(HIDDEN) if "peephole" in variant else [None] * 4
        self.weights = [
            *self.gates(HIDDEN, inputs),
            *self.gates(*[HIDDEN] if "diagonal" in variant else [HIDDEN, self.width]),
            *peepholes[:3],
            *self.gates(HIDDEN),
            self.random(PROJECTED, HIDDEN) if projects else None,
            self.random(PROJECTED) if projects and "unbiased" not in variant else None,
        ]
        self.states = [state((rows, self.width)), state((rows, HIDDEN))]
        self.norms = self.gates(HIDDEN) if "norm" in variant else [None] * 4

    def random(self, *shape):
        self.seed += 1
        return 0.6 * normal(*shape, seed=self.seed)

    def gates(self, *shape):
        first = None if "coupled" in self.variant else self.random(*shape)
        return [first, *(self.random(*shape) for _ in range(3))]

    def options(self, kind, **fields):
        if "clip" in self.variant:
            fields |= {"cellClip": 0.4, "projClip": 0.5}
        activation = RELU if "relu" in self.variant else TANH
        return Options(kind, fusedActivationFunction=activation, **fields)


def sequence(steps, time_major, rows=ROWS, inputs=INPUTS, seed=0):
    return fed(normal(*(steps, rows) if time_major else (rows, steps), inputs, seed=seed))


def one_way(variant, steps=5, time_major=False, rows=ROWS):
    way = Direction(variant, rows=rows)
    operands = [sequence(steps, time_major, rows), *way.weights, *way.states, *way.norms]
    options = way.options(
        "UnidirectionalSequenceLSTM",
        timeMajor=time_major,
        diagonalRecurrentTensors="diagonal" in variant,
    )
    return single("UNIDIRECTIONAL_SEQUENCE_LSTM", operands, options)


@pytest.mark.parametrize("variant", [*VARIANTS, "diagonal"])
@pytest.mark.parametrize(("steps", "time_major"), [(5, False), (LONG, True)])
def test_one_directional_lstm(tmp_path, variant, steps, time_major):
    assert_agrees(tmp_path, one_way(variant, steps, time_major))


@pytest.mark.parametrize("variant", VARIANTS)
def test_lstm_steps_that_share_their_states(tmp_path, variant):
    way = Direction(variant)
    graph = Graph()
    for step in range(3):
        operands = [fed(normal(ROWS, INPUTS, seed=step)), *way.weights, *way.states, *way.norms]
        graph.add("LSTM", operands, way.options("LSTM"))
    assert_agrees(tmp_path, graph)


def two_way(variant, steps=5, time_major=True, merges=False, second=None, rows=ROWS):
    """A `second` sequence is "added" through weights of its own, or feeds the "backward" way."""
    ways = [Direction(variant, seed, rows) for seed in (1, 2)]
    operands = [sequence(steps, time_major, rows), *ways[0].weights, *ways[1].weights]
    operands += [*ways[0].states, *ways[1].states]
    operands.append(second and sequence(steps, time_major, seed=1))
    for way in ways:
        operands += way.gates(HIDDEN, INPUTS) if second == "added" else [None] * 4
    options = way.options("BidirectionalSequenceLSTM", timeMajor=time_major, mergeOutputs=merges)
    outputs = [result() for _ in range(1 if merges else 2)]
    return single("BIDIRECTIONAL_SEQUENCE_LSTM", operands, options, outputs)


# The operator has no inputs for layer norm.
@pytest.mark.parametrize("variant", [v for v in VARIANTS if "norm" not in v])
@pytest.mark.parametrize(
    "form", [{"time_major": False}, {"steps": LONG, "merges": True}], ids=["apart", "merged"]
)
def test_two_directional_lstm(tmp_path, variant, form):
    assert_agrees(tmp_path, two_way(variant, **form))


@pytest.mark.parametrize("second", ["added", "backward"])
@pytest.mark.parametrize("variant", ["plain", "coupled peephole projection clip"])
def test_two_directional_lstm_with_a_second_sequence(tmp_path, variant, second):
    assert_agrees(tmp_path, two_way(variant, second=second))


def test_merged_outputs_need_time_major_or_one_row(tmp_path):
    form = {"time_major": False, "merges": True}
    assert_agrees(tmp_path, two_way("plain", rows=1, **form))
    assert "merge_outputs needs" in failure("inspect", save(tmp_path, two_way("plain", **form)))


def test_basic_lstm(tmp_path):
    operands = [fed(normal(ROWS, INPUTS)), fed(normal(ROWS, HIDDEN))]
    operands += [normal(4 * HIDDEN, INPUTS + HIDDEN), normal(4 * HIDDEN)]
    operands.append(fed(normal(ROWS, HIDDEN, seed=1)))
    options = Options("LSTM", fusedActivationFunction=TANH, kernelType=1)
    graph = single("LSTM", operands, options, [result() for _ in range(4)])
    assert_agrees(tmp_path, graph.giving(*graph.outputs[:2]))


def quantize_matrices(graph):
    for operand in graph.operators[0][1]:
        if operand and operand.kind == "constant" and operand.array.ndim == 2:
            operand.scale = np.float32(abs(operand.array).max() / 127)
            operand.array = np.round(operand.array / operand.scale).astype(np.int8)
    return graph


@pytest.mark.parametrize("variant", ["plain", "coupled projection norm"])
def test_dynamic_range_lstm(tmp_path, variant):
    """LiteRT rounds the input and the state to 8 bits, which Inferry leaves as they are."""
    assert_agrees(tmp_path, quantize_matrices(one_way(variant)), error=0.03)


def test_integer_lstm(tmp_path):
    graph = quantize_matrices(one_way("plain"))
    _, operands, [output], _ = graph.operators[0]
    x = operands[0]
    x.array, x.scale, x.zero = levels(np.int8, *x.array.shape), 0.02, 5
    for weights, bias in zip(operands[1:5], operands[12:16], strict=True):
        bias.scale = weights.scale * x.scale
        bias.array = np.round(bias.array / bias.scale).astype(np.int32)
    operands[18:20] = [
        state((ROWS, HIDDEN), np.int8, 1 / 128, -1),
        state((ROWS, HIDDEN), np.int16, 2**-12),
    ]
    output.array, output.scale, output.zero = np.int8(0), 1 / 128, -1
    # LiteRT takes the scale of the hidden state from the last of five more tensors.
    spares = [result(np.int8, 1 / 128, -1) for _ in range(5)]
    model = describe(graph.giving(output, *spares))
    main = model.subgraphs[0]
    main.outputs, main.operators[0].intermediates = main.outputs[:1], main.outputs[1:]
    path = write(tmp_path, pack(model))
    assert_close(run_inferry(path, graph.feeds()), run_litert(path, graph.feeds()), steps=1)


@pytest.mark.parametrize("steps", [5, LONG])
def test_a_batch_of_one_opens(tmp_path, steps):
    path = assert_agrees(tmp_path, one_way("peephole projection norm", steps, rows=1))
    assert "Batches  yes" in cli("inspect", path).stdout
    rows = normal(3, steps, INPUTS)
    expected = np.concatenate([run_litert(path, [row[None]])[0] for row in rows])
    assert_close(run_inferry(path, [rows]), [expected])


def test_an_open_length(tmp_path):
    graph = one_way("plain", steps=1)
    graph.inputs[0].fields["shapeSignature"] = [ROWS, -1, INPUTS]
    assert_agrees(tmp_path, graph, feeds=[normal(ROWS, 9, INPUTS)])


def rnn_operands(seed=0):
    shapes = [(HIDDEN, INPUTS), (HIDDEN, HIDDEN), (HIDDEN,)]
    return [*(0.4 * normal(*shape, seed=seed) for shape in shapes), state((ROWS, HIDDEN))]


def test_rnn_steps(tmp_path):
    graph = Graph()
    operands = rnn_operands()
    for step in range(2):
        x = fed(normal(ROWS, INPUTS, seed=step))
        graph.add("RNN", [x, *operands], Options("RNN", fusedActivationFunction=RELU))
    assert_agrees(tmp_path, graph)


@pytest.mark.parametrize(("steps", "time_major"), [(5, False), (LONG, True)])
def test_one_directional_rnn(tmp_path, steps, time_major):
    options = Options("SequenceRNN", timeMajor=time_major, fusedActivationFunction=TANH)
    operands = [sequence(steps, time_major), *rnn_operands()]
    assert_agrees(tmp_path, single("UNIDIRECTIONAL_SEQUENCE_RNN", operands, options))


@pytest.mark.parametrize("second", [None, "added", "backward"])
def test_two_directional_rnn(tmp_path, second):
    operands = [sequence(5, True), *rnn_operands(1), *rnn_operands(2)]
    operands.append(second and sequence(5, True, seed=1))
    operands += [normal(HIDDEN, INPUTS, seed=i) if second == "added" else None for i in (3, 4)]
    options = Options(
        "BidirectionalSequenceRNN", timeMajor=True, fusedActivationFunction=TANH, mergeOutputs=True
    )
    assert_agrees(tmp_path, single("BIDIRECTIONAL_SEQUENCE_RNN", operands, options))


def test_a_backward_sequence_needs_time_major(tmp_path):
    operands = [sequence(5, False), *rnn_operands(1), *rnn_operands(2)]
    operands += [sequence(5, False, seed=1), None, None]
    options = Options("BidirectionalSequenceRNN", timeMajor=False, mergeOutputs=True)
    path = save(tmp_path, single("BIDIRECTIONAL_SEQUENCE_RNN", operands, options))
    assert "needs time_major" in failure("inspect", path)


def test_svdf_steps(tmp_path):
    graph = Graph()
    operands = [*map(Tensor, [normal(8, INPUTS), normal(8, 3), normal(4)]), state((ROWS, 8 * 3))]
    for step in range(4):
        x = fed(normal(ROWS, INPUTS, seed=step))
        graph.add("SVDF", [x, *operands], Options("SVDF", rank=2, fusedActivationFunction=RELU))
    assert_agrees(tmp_path, graph)
