"""Integers of 4 and 2 bits inside a graph, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.e2e.cli_process import cli, failure
from tests.parity.graphs import assert_agrees, make_inputs, make_model, save

RANGES = {"INT4": (-8, 8), "UINT4": (0, 16), "INT2": (-2, 2), "UINT2": (0, 4)}


def levels(name, *shape):
    values = np.random.default_rng(shape).integers(*RANGES[name], shape)
    return np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name)))


def dense(name, depth, width, block):
    """Weights in blocks, as ONNX Runtime's quantizer writes them in its QDQ format."""
    count = -(-depth // block)
    return make_model(
        f"""(float[n, {depth}] x) => (float[] y) {{
          w = DequantizeLinear<axis = 0, block_size = {block}>(stored, scales, zeros)
          y = MatMul(x, w)
        }}""",
        25,
        stored=levels(name, depth, width),
        scales=np.random.default_rng(4).uniform(0.001, 0.01, (count, width)),
        zeros=levels(name, count, width),
    )


@pytest.mark.parametrize("name", RANGES)
@pytest.mark.parametrize(("depth", "block"), [(64, 16), (37, 16), (9, 32)])
def test_weights_in_blocks(tmp_path, name, depth, block):
    model = dense(name, depth, 5, block)
    assert_agrees(save(model, tmp_path), make_inputs(model, {"n": 3}))


def test_large_weights_are_expanded_once(tmp_path):
    plan = cli("inspect", save(dense("INT4", 2100, 2100, 32), tmp_path)).stdout
    assert "Conv" in plan or "Dense" in plan
    assert "Dequantize" not in plan


@pytest.mark.parametrize("form", ["external", "numbers", "node"])
def test_every_way_to_store_them(tmp_path, form):
    model = dense("INT4", 37, 5, 16)
    stored = model.graph.initializer[0]
    if form == "numbers":
        values = numpy_helper.to_array(stored)
        stored.CopyFrom(helper.make_tensor("stored", TensorProto.INT4, values.shape, values))
        assert stored.int32_data
    elif form == "node":
        model.graph.node.insert(0, helper.make_node("Constant", [], ["stored"], value=stored))
        del model.graph.initializer[0]
    path = save(model, tmp_path, save_as_external_data=form == "external", size_threshold=0)
    assert_agrees(path, make_inputs(model, {"n": 3}))


@pytest.mark.parametrize("name", RANGES)
def test_quantizing_saturates_at_their_range(check, name):
    code = getattr(TensorProto, name)
    check(
        f"""(float[4, 6] x) => (float[] y, float[] z, float[] wide) {{
          a = QuantizeLinear(x, scale, zero)
          y = DequantizeLinear(a, scale, zero)
          b = QuantizeLinear<output_dtype = {code}, block_size = 4>(x, scales)
          z = DequantizeLinear<block_size = 4>(b, scales)
          c = QuantizeLinear(x, scale, same_in_8_bits)
          wide = DequantizeLinear(c, scale, same_in_8_bits)
        }}""",
        opset=25,
        scale=0.05,
        zero=levels(name),
        same_in_8_bits=levels(name).astype(np.uint8 if name[0] == "U" else np.int8),
        scales=np.linspace(0.03, 0.4, 8).reshape(4, 2),
    )


def test_a_branch_knows_the_type_of_what_it_captures(check):
    check(
        """(float[8] x, bool c) => (float[] y) {
          y = If(c) <then_branch = t () => (float[] p) {
                       q = QuantizeLinear(x, scale, zero)
                       p = DequantizeLinear(q, scale, zero)
                     },
                     else_branch = e () => (float[] r) { r = Neg(x) }>
        }""",
        {"c": True},
        opset=21,
        scale=0.05,
        zero=levels("INT4"),
    )


@pytest.mark.parametrize(
    ("nodes", "where"),
    [
        ("y = QuantizeLinear(x, scale, zero)", 'output "y"'),
        ("y = Transpose(stored)", 'output "y"'),
        ("y = CastLike(x, stored)", "(CastLike)"),
        ("y = BitCast<to = 2>(stored)", "(BitCast)"),
        ("y = Cast<to = 22>(x)", "(Cast)"),
    ],
)
def test_the_wider_type_never_shows(tmp_path, nodes, where):
    constants = {"scale": 0.1, "zero": levels("INT4"), "stored": levels("INT4", 2, 3)}
    model = make_model(f"(float[2] x) => (float[] y) {{ {nodes} }}", 26, **constants)
    message = failure("inspect", save(model, tmp_path))
    assert where in message
    assert "INT4 is not supported" in message


def test_truncated_weights(tmp_path):
    model = dense("INT4", 37, 5, 16)
    model.graph.initializer[0].raw_data = model.graph.initializer[0].raw_data[:-1]
    assert 'initializer "stored"' in failure("inspect", save(model, tmp_path))
