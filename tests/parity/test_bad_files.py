"""A file that cannot be loaded is refused, naming the file and what is wrong with it."""

import random
import subprocess

import onnx
import pytest
from onnx import TensorProto, helper

from tests.e2e.cli_process import failure
from tests.e2e.server_process import BIN, PATIENCE
from tests.parity.graphs import make_model, save


def assert_refused(path, *words):
    message = failure("inspect", path)
    for word in (path.name, *words):
        assert word in message


def weighted():
    return make_model("(float[2, 8] x) => (float[] y) { y = MatMul(x, w) }", w=(8, 5))


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "LFS"),
        (b"<!DOCTYPE html><html></html>", "looks like"),
        (bytes(range(1, 256)), "not an ONNX model"),
    ],
)
def test_foreign_file(tmp_path, content, word):
    (tmp_path / "model.onnx").write_bytes(content)
    assert_refused(tmp_path / "model.onnx", word)


def test_truncated_file(tmp_path):
    model = weighted()
    whole = model.SerializeToString()
    model.ClearField("opset_import")
    for length in (2, 30, len(whole) // 2, model.ByteSize(), len(whole) - 1):
        (tmp_path / "model.onnx").write_bytes(whole[:length])
        assert_refused(tmp_path / "model.onnx", "truncated")


def test_unsupported_operators_are_listed_at_once(tmp_path):
    model = make_model("""(float[2, 2] x, bool c) => (float[] y) {
      a = SequenceConstruct(x)
      b = local.Mystery(a)
      y = If(c) <then_branch = t () => (float[] p) { p = ImageDecoder(b) },
                 else_branch = e () => (float[] q) { q = SequenceConstruct(b) }>
    }""")
    assert_refused(
        save(model, tmp_path),
        'ImageDecoder (node "p"), SequenceConstruct (node "a"), local.Mystery',
    )


@pytest.mark.parametrize("opset", [6, 30])
def test_opset_out_of_range(tmp_path, opset):
    model = make_model("(float[2] x) => (float[] y) { y = Relu(x) }", opset)
    assert_refused(save(model, tmp_path), f"opset {opset}", "from 7")


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("a = Add(x, y) y = Relu(a)", ["cycle"]),
        ("y = Add(x, absent)", ['node "y" (Add)', '"absent"']),
        ("a = Relu(x)", ['defines "y"']),
        ("y = Relu(x) y = Neg(x)", ["second time"]),
        ("y = Add(x)", ["(Add)", "input 1 is missing"]),
        ("y = Relu(x, x)", ["(Relu)", "input 1"]),
        ("y = Relu<alpha = 1.0>(x)", ["(Relu)", '"alpha"']),
        ("y = Softmax<axis = 1.5>(x)", ['"axis" must be an integer']),
        ("y = Softmax<axis = 4>(x)", ['"axis"', "rank 4"]),
        ("y = ReduceMax<keepdims = 2>(x)", ['"keepdims" must be 0 or 1']),
        ("y = Concat(x, x)", ['"axis" is missing']),
        ("y = Cast<to = 17>(x)", ["FLOAT8E4M3FN"]),
        ("y = Transpose<perm = [0, 1, 1, 2]>(x)", ["twice"]),
        ("y = Conv<strides = [0, 1]>(x, w)", ['"strides"']),
        ("y = Conv<pads = [1, 1]>(x, w)", ['"pads"']),
        ("y = Conv<kernel_shape = [2, 2]>(x, w)", ["kernel_shape"]),
        ('y = Conv<auto_pad = "ODD">(x, w)', ['auto_pad="ODD"', "SAME_UPPER"]),
        ("y = ConvTranspose<output_padding = [1, 1]>(x, w)", ["output_padding"]),
        ("y = Conv<group = 2>(x, w)", ["(Conv)", "8 input channels"]),
        ("y = MaxPool<kernel_shape = [9, 9]>(x)", ["smaller than the window"]),
        ("y = Reshape(x, s)", ["(Reshape)", "do not fill"]),
        ("y = Add(x, w)", ["(Add)", "do not broadcast"]),
        ("y, a, b = Split<axis = 1>(x)", ["cannot split"]),
        ('y = Einsum<equation = "ab,cd">(x, w)', ["ab,cd"]),
        ("y = ReduceSum(x, axes)", ["(ReduceSum)", "fixed shape"]),
        ('y = RNN<activations = ["Wave"]>(x, w, w)', ["(RNN)", '"Wave"']),
        (
            """y = If(c) <then_branch = t () => (float[] p) { p = Flatten(x) },
                          else_branch = e () => (float[] q) { q = Neg(x) }>""",
            ["(If)", "rank"],
        ),
    ],
)
def test_bad_node(tmp_path, nodes, words):
    text = f"(float[1, 4, 5, 5] x, int64[k] axes, bool c) => (float[] y) {{ {nodes} }}"
    assert_refused(save(make_model(text, w=(2, 4, 3, 3), s=[7, -1]), tmp_path), *words)


def test_input_of_unknown_rank(tmp_path):
    model = make_model("(float[] x) => (float[] y) { y = Relu(x) }")
    assert_refused(save(model, tmp_path), 'input "x"', "unknown rank")


@pytest.mark.parametrize("dims", [[8, 6], [-8, -5], [2**40, 2**40]])
def test_weights_that_do_not_fit_their_shape(tmp_path, dims):
    model = weighted()
    model.graph.initializer[0].dims[:] = dims
    assert_refused(save(model, tmp_path), 'initializer "w"')


@pytest.mark.parametrize(
    ("entries", "word"),
    [
        ({"location": "absent"}, "absent"),
        ({"location": "weights", "offset": "8"}, "truncated"),
        ({"location": "weights", "offset": "-1"}, "offset"),
        ({"location": "weights", "length": "12"}, "160 bytes"),
        ({"location": "../weights"}, "inside the model's folder"),
        ({"location": "linked"}, "out of the model's folder"),
    ],
)
def test_bad_external_data(tmp_path, entries, word):
    folder = tmp_path / "model"
    folder.mkdir()
    model = weighted()
    tensor = model.graph.initializer[0]
    for place in (tmp_path, folder):
        (place / "weights").write_bytes(tensor.raw_data)
    (folder / "linked").symlink_to("../weights")
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.extend(
        onnx.StringStringEntryProto(key=key, value=value) for key, value in entries.items()
    )
    assert_refused(save(model, folder), 'initializer "w"', word)


def test_function_that_calls_itself(tmp_path):
    model = make_model("""(float[2] x) => (float[] y) { y = local.Again(x) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Again (x) => (y) { y = local.Again(x) }""")
    assert_refused(save(model, tmp_path), "nest more than")


def test_branches_nested_too_deep(tmp_path):
    model = make_model("(bool c) => (bool y) { y = Not(c) }")
    graph = model.graph
    for _ in range(200):
        graph = graph.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
    assert_refused(save(model, tmp_path))


def test_damaged_attributes_and_operands_never_crash(tmp_path):
    sound = make_model(
        """(float[n, 4, 6, w] x) => (float[] y) {
          a = ConvTranspose<strides = [2, 2], pads = [1, 1, 0, 0], group = 2>(x, f)
          b = AveragePool<kernel_shape = [2, 2], strides = [2, 1]>(a)
          c = Resize<mode = "linear">(b, "", scales)
          d, e = Split<axis = 1>(c)
          g = Slice(d, starts, ends)
          y = LogSoftmax<axis = 2>(g)
        }""",
        f=(4, 2, 3, 3),
        scales=[1.0, 1.0, 1.5, 2.0],
        starts=[0, 1],
        ends=[9, 2],
    )
    rng = random.Random(0)
    numbers = [0, -1, 3, 2**31, 2**63 - 1, -(2**63)]
    for _ in range(100):
        model = onnx.ModelProto.FromString(sound.SerializeToString())
        node = rng.choice(model.graph.node)
        if node.attribute and rng.random() < 0.7:
            old = rng.choice(node.attribute)
            new = [rng.choice(numbers) for _ in old.ints] or rng.choice(numbers)
            old.CopyFrom(helper.make_attribute(old.name, new))
        else:
            node.input[rng.randrange(len(node.input))] = rng.choice(["", "x", "f", "ends"])
        command = [BIN / "inferry", "inspect", save(model, tmp_path)]
        status = subprocess.run(command, capture_output=True, timeout=PATIENCE).returncode
        assert status in (0, 1), onnx.printer.to_text(node)
