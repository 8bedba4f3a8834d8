"""Ranks that depend on sizes, and sizes that only share a name, against ONNX Runtime."""

import numpy as np
import pytest

from tests.e2e.cli_process import cli
from tests.parity.graphs import assert_agrees, make_inputs, make_model, save
from tests.parity.runner import Refused, run

# How PyTorch exports `squeeze(2)`, from `{0}` to `{1}`.
SQUEEZE_AS_IF = """
  {0}_shape = Shape({0})
  {0}_last = Gather({0}_shape, two)
  {0}_single = Equal({0}_last, one)
  {1} = If({0}_single) <
    then_branch = a () => (float[] {0}_less) {{ {0}_less = Squeeze({0}, two) }},
    else_branch = b () => (float[] {0}_same) {{ {0}_same = Identity({0}) }}>
"""


@pytest.mark.parametrize(
    "after", ["Softmax<axis = 0>(s)", "ReduceSum<keepdims = 0>(s, zero)", "Transpose(s)"]
)
def test_squeeze_removes_every_size_that_is_1(check, after):
    check(
        f"(float[n, 5, h, 1] x) => (float[] y) {{ s = Squeeze(x) y = {after} }}",
        *({"n": n, "h": h} for n in (1, 3) for h in (1, 2)),
        zero=[0],
    )


def test_a_model_that_only_unlikely_sizes_suit(tmp_path):
    model = make_model(
        """(float[a, b, c, d] x) => (float[] y) {
          s = Squeeze(x)
          y = Transpose<perm = [1, 0]>(s)
        }"""
    )
    path = save(model, tmp_path)
    for shape in ((2, 1, 1, 3), (1, 4, 2, 1)):
        assert_agrees(path, make_inputs(model, dict(zip("abcd", shape, strict=True))))
    with pytest.raises(Refused, match=r"for inputs of these sizes.*\(Transpose\)"):
        run(path, make_inputs(model, dict.fromkeys("abcd", 2)), "cpu")


def test_an_if_on_a_size(check):
    check(
        f"""(float[b, c, t] x) => (float[] y) {{
          {SQUEEZE_AS_IF.format("x", "z")}
          y = Softmax<axis = -1>(z)
        }}""",
        *({"b": 2, "c": 4, "t": t} for t in (1, 3)),
        one=[1],
        two=[2],
    )


def test_an_if_on_several_sizes(check):
    check(
        """(float[h, w] x) => (float[] y) {
          height = Shape<end = 1>(x)
          width = Shape<start = 1>(x)
          wide = Less(height, width)
          tiny = LessOrEqual(width, two)
          large = Not(tiny)
          both = And(wide, large)
          y = If(both) <
            then_branch = a () => (float[] flat) { flat = Reshape(x, rest) },
            else_branch = b () => (float[] turned) { turned = Transpose(x) }>
        }""",
        *({"h": h, "w": w} for h, w in ((1, 2), (2, 3), (3, 3), (4, 3))),
        two=[2],
        rest=[-1],
    )


def test_each_branch_of_an_if_on_data_suits_sizes_of_its_own(tmp_path):
    """As Silero VAD's do, one for each sampling rate."""

    def branch(name, width):
        return f"""{name} () => (float[] {name}_y) {{
          {name}_p = AveragePool<kernel_shape = [{width}], strides = [{width}]>(x)
          {SQUEEZE_AS_IF.format(f"{name}_p", f"{name}_s")}
          {name}_y = Transpose<perm = [1, 0]>({name}_s)
        }}"""

    model = make_model(
        f"""(float[b, 3, t] x, int64 rate) => (float[] y) {{
          is_high = Equal(rate, high)
          y = If(is_high) <then_branch = {branch("h", 16)}, else_branch = {branch("l", 8)}>
        }}""",
        one=[1],
        two=[2],
        high=16,
    )
    path = save(model, tmp_path)
    for rate in (8, 16):
        assert_agrees(path, make_inputs(model, {"b": 2, "t": rate, "rate": rate}))
    with pytest.raises(Refused, match=r'for inputs of these sizes, node "l_y" \(Transpose\)'):
        run(path, make_inputs(model, {"b": 2, "t": 16, "rate": 8}), "cpu")


@pytest.mark.parametrize("last", ["Identity", "Shape"])
def test_a_rank_that_depends_on_data_is_right_or_refused(tmp_path, last):
    model = make_model(
        f"(float[4] x) => (int64[] y) {{ at = NonZero(x) s = Squeeze(at) y = {last}(s) }}"
    )
    path = save(model, tmp_path)
    for x in ([0, 1, 0, 1], [0, 0, 0, 0]):
        assert_agrees(path, {"x": np.array(x, "f")})
    with pytest.raises(Refused, match=r'"s".*Squeeze with no axes'):
        run(path, {"x": np.array([0, 1, 0, 0], "f")}, "cpu")


def test_only_a_rank_that_varies_costs_the_batch(tmp_path):
    def batches(axes):
        text = f"(float[n, 5, 1] x) => (float[] y) {{ y = Squeeze(x{axes}) }}"
        return cli("inspect", save(make_model(text, two=[2]), tmp_path)).stdout

    assert "Batches  yes" in batches(", two")
    assert 'the rank that node "y" gives depends on the inputs\' sizes' in batches("")


def test_a_rank_that_only_a_length_decides_leaves_the_batch(tmp_path):
    text = """(float[n, t] x) => (float[] y) {
        shape = Shape(x) length = Gather(shape, one) short = Equal(length, one)
        z = If(short) <
            then_branch = a () => (float[] p) { p = Squeeze(x, second) },
            else_branch = b () => (float[] q) { q = Relu(x) }>
        y = Neg(z) }"""
    model = make_model(text, one=1, second=[1])
    path = save(model, tmp_path)
    assert "Batches  yes" in cli("inspect", path).stdout
    for length in (1, 4):
        assert_agrees(path, make_inputs(model, {"n": 3, "t": length}))


def test_made_up_inputs_put_the_batch_where_the_rows_are(tmp_path):
    text = "(float[50, 1, 3] x) => (float[50, 1, 3] y) { y = Softmax<axis = 0>(x) }"
    path = save(make_model(text), tmp_path)
    assert "Batches  yes: x on axis 1" in cli("inspect", path).stdout
    assert "f32[50, 1, 3]" in cli("compare", path).stdout
    assert "f32[50, 4, 3]" in cli("compare", path, "--batch", 4).stdout


@pytest.mark.parametrize(
    ("body", "batches"),
    [
        ("y = Reshape(s, rows)", True),
        ("to = Constant<value = int64[2] {-1, 6}>() y = Reshape(s, to)", True),
        ("y = Reshape(s, copied)", False),
        ("r = Reshape(s, rows) t = Softmax<axis = 0>(s) y = Add(r, t)", False),
    ],
)
def test_a_squeeze_that_is_only_reshaped_keeps_the_batch(tmp_path, body, batches):
    text = f"(float[n, 6, 1] x) => (float[] y) {{ s = Squeeze(x) {body} }}"
    model = make_model(text, rows=[-1, 6], copied=[0, -1])
    path = save(model, tmp_path)
    assert ("Batches  yes" in cli("inspect", path).stdout) == batches
    for rows in (1, 3):
        assert_agrees(path, make_inputs(model, {"n": rows}))


def test_compare_follows_the_sizes(tmp_path):
    model = make_model("(float[n, 5] x) => (float[] y) { s = Squeeze(x) y = Softmax<axis=0>(s) }")
    result = cli("compare", save(model, tmp_path), "--batch", 3)
    assert "f32[3, 5]" in result.stdout


TWO_SEQUENCES = "(float[batch, sequence] a, float[batch, sequence] b) => (float[] y)"


@pytest.mark.parametrize(
    "body",
    [
        "y = Concat<axis = 1>(a, b)",
        "t = Transpose(a) y = MatMul(t, b)",
        "m = ReduceMean<axes = [1]>(a) y = Add(m, b)",
        "c = Concat<axis = 1>(a, b) d = Concat<axis = 1>(b, a) y = Mul(c, d)",
    ],
)
def test_sizes_that_only_share_a_name_may_differ(tmp_path, body):
    path = save(make_model(f"{TWO_SEQUENCES} {{ {body} }}"), tmp_path)
    rng = np.random.default_rng(0)
    assert_agrees(path, {"a": rng.random((2, 3), "f"), "b": rng.random((2, 5), "f")})


@pytest.mark.parametrize(
    "body", ["y = Add(a, b)", "y = Concat<axis = 0>(a, b)", "t = Transpose(b) y = MatMul(a, t)"]
)
def test_sizes_that_the_graph_ties_must_agree(tmp_path, body):
    path = save(make_model(f"{TWO_SEQUENCES} {{ {body} }}"), tmp_path)
    with pytest.raises(Refused, match='"b" has size 5 on axis 1, but "sequence" is 3 in input "a"'):
        run(path, {"a": np.ones((2, 3), "f"), "b": np.ones((2, 5), "f")}, "cpu")
