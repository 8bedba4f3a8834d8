"""Small ONNX models from ONNX's text syntax, and seeded inputs for them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.parity.runner import CONTEXTS, run, run_oracle


def make_model(text, opset=17, **constants):
    """Each constant is an array, a list of numbers, or a tuple: the shape of random weights."""
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1, "com.microsoft" : 1]> g {text}'
    )
    rng = np.random.default_rng(1)
    for name, value in constants.items():
        array = np.asarray(rng.normal(size=value) if isinstance(value, tuple) else value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def make_inputs(model, given):
    """`given` holds the values of named sizes, and of inputs that are not to be random."""
    rng = np.random.default_rng(2)
    inputs = {}
    for port in model.graph.input:
        dtype = helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        if port.name in given:
            inputs[port.name] = np.asarray(given[port.name], dtype)
        else:
            dims = port.type.tensor_type.shape.dim
            shape = [given[dim.dim_param] if dim.dim_param else dim.dim_value for dim in dims]
            inputs[port.name] = np.asarray(rng.normal(size=shape)).astype(dtype)
    return inputs


def assert_agrees(path, inputs, expected=None):
    """On every context, with ONNX Runtime unless `expected` is given."""
    expected = run_oracle(path, inputs) if expected is None else expected
    for context in CONTEXTS:
        for ours, theirs in zip(run(path, inputs, context), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-4, 2e-5, err_msg=context, strict=True)


def save(model, folder, **options):
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"
