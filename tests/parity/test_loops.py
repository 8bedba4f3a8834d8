"""Loop, Scan and the recurrent layers, against ONNX Runtime."""

import subprocess

import numpy as np
import pytest

from tests.e2e.server_process import BIN
from tests.parity.graphs import assert_agrees, make_inputs, make_model, save
from tests.parity.runner import Refused, run, run_oracle

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def weights(kind, directions=1):
    rows = GATES[kind] * 5
    return {"w": (directions, rows, 4), "r": (directions, rows, 5), "b": (directions, 2 * rows)}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("kind", "attributes", "activations"),
    [
        ("RNN", "", '"Softsign"'),
        ("GRU", "linear_before_reset = 1,", '"Sigmoid", "Tanh"'),
        ("GRU", "clip = 0.9,", '"Sigmoid", "Relu"'),
        ("LSTM", "", '"Sigmoid", "Tanh", "Tanh"'),
        ("LSTM", "input_forget = 1, clip = 0.9,", '"Sigmoid", "Relu", "Softsign"'),
    ],
)
def test_recurrent_layer(check, kind, attributes, activations, direction):
    count = 2 if direction == "bidirectional" else 1
    lstm = kind == "LSTM"
    check(
        f"""(float[t, n, 4] x, int32[n] lengths, float[{count}, n, 5] h, float[{count}, n, 5] c)
            => (float[] y, float[] last {", float[] cell" * lstm}) {{
          y, last {", cell" * lstm} = {kind}<{attributes} hidden_size = 5,
              direction = "{direction}", activations = [{", ".join([activations] * count)}]>(
              x, w, r, b, lengths, h {", c, p" * lstm})
        }}""",
        {"t": 6, "n": 3, "lengths": [6, 2, 4]},
        {"t": 1, "n": 1, "lengths": [1]},
        p=(count, 15),
        **weights(kind, count),
    )


def test_activations_take_their_parameters_in_turn(check):
    check(
        """(float[4, 2, 4] x) => (float[] y) {
          y = LSTM<hidden_size = 5, activations = ["HardSigmoid", "LeakyRelu", "ScaledTanh"],
                   activation_alpha = [0.3, 0.1, 0.7], activation_beta = [0.4, 1.5]>(x, w, r)
        }""",
        **weights("LSTM"),
    )


def batch_first(kind, batch):
    text = f"""(float[{batch}, t, 4] x) => (float[] y) {{
      steps = Transpose<perm = [1, 0, 2]>(x)
      all = {kind}<hidden_size = 5, direction = "bidirectional">(steps, w, r, b)
      y = Transpose<perm = [2, 0, 1, 3]>(all)
    }}"""
    return make_model(text, **weights(kind, 2))


def inspect(path):
    command = [BIN / "inferry", "inspect", path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize("kind", GATES)
def test_a_recurrent_model_of_batch_one_takes_batches_on_fast_kernels(tmp_path, kind):
    path = save(batch_first(kind, 1), tmp_path)
    x = np.random.default_rng(0).normal(size=(3, 7, 4)).astype(np.float32)
    rows = [run_oracle(path, {"x": row[None]})[0] for row in x]
    assert_agrees(path, {"x": x}, [np.concatenate(rows)])
    products = [line for line in inspect(path).splitlines() if "Dense" in line]
    assert any("body:" in line for line in products)
    assert all("cpu" in line for line in products)


def test_a_scan_that_mixes_rows_is_not_batched(tmp_path):
    text = """(float[1, 3, 2] x) => (float[] y) {
      y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
               body = s (float[] row) => (float[] out) { out = Softmax<axis = 0>(row) }>(x)
    }"""
    with pytest.raises(Refused, match=r"must be f32\[1, 3, 2\]"):
        run(save(make_model(text), tmp_path), {"x": np.ones((2, 3, 2), np.float32)}, "cpu")


def test_loop_that_grows_a_value_until_a_condition_fails(check):
    check(
        """(float[n] x, int64 most, float limit, bool start) => (float[] y, float[] sums) {
          y, sums = Loop(most, start, x) <body = s (int64 i, bool go, float[] so_far)
                                                => (bool on, float[] next, float sum) {
            squares = Mul(x, x)
            next = Concat<axis = 0>(so_far, squares)
            sum = ReduceSum<keepdims = 0>(next)
            on = Less(sum, limit)
          }>
        }""",
        {"n": 3, "most": 4, "limit": 1e9, "start": True},
        {"n": 2, "most": 50, "limit": 3, "start": True},
        {"n": 2, "most": 5, "limit": 3, "start": False},
    )


def test_nested_loops_with_sizes_from_data(check):
    check(
        """(float[n, 4] x, int64 most) => (float[] y) {
          y = Loop(most, yes, zero) <body = a (int64 i, bool go, float total)
                                        => (bool on, float t) {
            on = Identity(go)
            row = Gather(x, i)
            high = Greater(row, zero)
            kept = Compress(row, high)
            count = Size(kept)
            t = Loop(count, yes, total) <body = b (int64 j, bool g, float s) => (bool o, float u) {
              o = Identity(g)
              one = Gather(kept, j)
              u = Add(s, one)
            }>
          }>
        }""",
        {"n": 6, "most": 6},
        yes=True,
        zero=0.0,
    )


def test_scan_axes_and_directions(check):
    check(
        """(float[2, t] p, float[t, 2] q, float[2] first) => (float[] last, float[] y, float[] z) {
          last, y, z = Scan<num_scan_inputs = 2, scan_input_axes = [-1, 0],
                            scan_input_directions = [0, 1], scan_output_axes = [1, 0],
                            scan_output_directions = [0, 1],
                            body = s (float[2] state, float[2] a, float[2] b)
                                  => (float[2] next, float[2] c, float[2] d) {
            c = Mul(state, a)
            next = Add(c, b)
            d = Neg(next)
          }>(first, p, q)
        }""",
        {"t": 5},
    )


ENDLESS = """(float[k] x, int64 most) => (float[] y, float[] all) {
  y, all = Loop(%s, , x) <body = s (int64 i, bool go, float[] v)
                                => (bool on, float[] w, float[] u) {
    on = Identity(go)
    w = Identity(v)
    u = Identity(%s)
  }>
}"""


@pytest.mark.parametrize(
    ("count", "collected", "size", "words"),
    [
        ("most", "zero", 1, "more than 1048576 iterations"),
        ("huge", "zero", 1, "more than 1048576 iterations"),
        ("most", "v", 1 << 20, "working memory"),
    ],
)
def test_loops_are_bounded(tmp_path, count, collected, size, words):
    model = make_model(ENDLESS % (count, collected), huge=1 << 40, zero=0.0)
    with pytest.raises(Refused, match=words):
        run(save(model, tmp_path), make_inputs(model, {"k": size, "most": 1 << 40}), "cpu")
