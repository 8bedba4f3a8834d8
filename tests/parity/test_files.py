"""The ways in which an ONNX file may be laid out."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.parity.graphs import assert_agrees, make_inputs, make_model, save
from tests.parity.runner import run_oracle

DENSE = "(float[2, 8] x) => (float[] y) { p = MatMul(x, w) q = Add(p, b) y = Tanh(q) }"


@pytest.fixture
def dense():
    return make_model(DENSE, w=(8, 5), b=(5,))


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data(tmp_path, dense, one_file):
    options = {"size_threshold": 0, "all_tensors_to_one_file": one_file, "location": "weights"}
    path = save(dense, tmp_path, save_as_external_data=True, **options)
    assert len(list(tmp_path.iterdir())) == (2 if one_file else 3)
    assert_agrees(path, make_inputs(dense, {}))


def test_initializers_also_listed_as_inputs(tmp_path, dense):
    inputs = make_inputs(dense, {})
    dense.ir_version = 3
    for tensor in dense.graph.initializer:
        dense.graph.input.insert(
            0, helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        )
    assert_agrees(save(dense, tmp_path), inputs)


def test_nodes_out_of_order(tmp_path, dense):
    dense.graph.node.reverse()
    assert_agrees(save(dense, tmp_path), make_inputs(dense, {}))


def test_unsupported_node_that_no_output_needs(tmp_path, dense):
    inputs = make_inputs(dense, {})
    expected = run_oracle(save(dense, tmp_path), inputs)
    dense.graph.node.append(helper.make_node("Unheard", ["y"], ["unused"]))
    assert_agrees(save(dense, tmp_path), inputs, expected)


@pytest.mark.parametrize(
    "name", ["FLOAT16", "BFLOAT16", "DOUBLE", "INT8", "INT16", "UINT16", "UINT32", "UINT64", "BOOL"]
)
def test_tensors_stored_as_lists_of_numbers(tmp_path, name):
    values = {"B": [1, 0, 1], "U": [1, 0, 200]}.get(name[0], [1, 0, -100])
    model = make_model("(float[3] x) => (float[] y) { f = Cast<to = 1>(c) y = Add(x, f) }")
    model.graph.initializer.append(helper.make_tensor("c", getattr(TensorProto, name), [3], values))
    assert_agrees(save(model, tmp_path), make_inputs(model, {}))


@pytest.mark.parametrize("size", [None, -1, "?", "None", "side"])
def test_open_sizes_that_are_not_one_symbol(tmp_path, size):
    model = make_model("(float[1] x) => (float[] y) { y = Transpose(x) }")
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", TensorProto.FLOAT, [size] * 2))
    assert_agrees(save(model, tmp_path), {"x": np.arange(6, dtype=np.float32).reshape(2, 3)})


def test_outputs_that_are_inputs_constants_or_repeated(check):
    check(
        """(float[2] x, float[2] unused) => (float[] x, float[] c, float[] y, float[] z) {
          y = Neg(x)
          z = Identity(y)
        }""",
        c=(3,),
    )


def test_local_functions(check):
    check(
        """(float[n, 3] x) => (float[] y) {
          a = local.Twice<slope = 0.5>(x)
          y = local.Leak(a)
        }
        <domain: "local", opset_import: ["" : 17]>
        Leak <alpha: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Twice <slope> (x) => (y) {
          a = local.Leak<alpha: float = @slope>(x)
          y = Add(a, a)
        }""",
        {"n": 4},
    )
