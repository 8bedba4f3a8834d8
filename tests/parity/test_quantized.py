"""Quantized ONNX, as ONNX Runtime's quantizer and optimiser write it."""

import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

from tests.e2e.server_process import BIN
from tests.parity.graphs import assert_agrees, make_inputs, make_model, save
from tests.parity.runner import CONTEXTS, relative_l2, run, run_oracle

RNG = np.random.default_rng(3)

# The pool divides by 9 throughout: an even count gives ties, which noise decides in f32.
CLASSIFIER = """(float[n, 3, 12, 12] x) => (float[n, 10] y) {
  a = Conv<pads = [1, 1, 1, 1]>(x, stem, bias)
  b = LeakyRelu<alpha = 0.1>(a)
  c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
  d = Conv<group = 8, pads = [1, 1, 1, 1]>(c, depthwise)
  e = Sigmoid(d)
  f = Mul(d, e)
  g = Conv<group = 2>(f, grouped)
  h = Add(g, c)
  i = Concat<axis = 1>(h, f)
  j = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = 1>(i)
  k = GlobalAveragePool(j)
  l = Flatten(k)
  m = Gemm<transB = 1>(l, head, bias)
  y = MatMul(m, last)
}"""
WEIGHTS = {
    "stem": (8, 3, 3, 3),
    "bias": (8,),
    "depthwise": (8, 1, 3, 3),
    "grouped": (8, 4, 1, 1),
    "head": (8, 16),
    "last": (8, 10),
}


class Examples(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self._rest = iter([inputs])

    def get_next(self):
        return next(self._rest, None)


def plan(path):
    command = [BIN / "inferry", "inspect", path]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def assert_within_a_step(path, inputs, step=1):
    (expected,) = run_oracle(path, inputs)
    for context in CONTEXTS:
        (actual,) = run(path, inputs, context)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        steps = np.abs(actual.astype(np.float64) - expected) / step
        assert steps.max() < 1.01, context
        assert steps.mean() < 0.1, context


# ONNX Runtime's own u8 x s8 products saturate without VNNI, unless the range is reduced.
@pytest.mark.parametrize(
    ("form", "activations", "weights", "options"),
    [
        (QuantFormat.QDQ, QuantType.QInt8, QuantType.QInt8, {"per_channel": True}),
        (QuantFormat.QDQ, QuantType.QUInt8, QuantType.QUInt8, {}),
        (QuantFormat.QOperator, QuantType.QUInt8, QuantType.QUInt8, {}),
        (
            QuantFormat.QOperator,
            QuantType.QUInt8,
            QuantType.QInt8,
            {"per_channel": True, "reduce_range": True},
        ),
    ],
)
def test_static_quantization(tmp_path, form, activations, weights, options):
    model = make_model(CLASSIFIER, **WEIGHTS)
    inputs = make_inputs(model, {"n": 8})
    path = tmp_path / "int8.onnx"
    quantization.quantize_static(
        save(model, tmp_path),
        path,
        Examples(inputs),
        form,
        activation_type=activations,
        weight_type=weights,
        **options,
    )
    if form == QuantFormat.QOperator:
        kinds = ("Add", "AveragePool", "Concat", "GlobalAveragePool", "LeakyRelu", "Mul", "Sigmoid")
        assert {"QGemm", *(f"QLinear{kind}" for kind in kinds)} <= operators(path)
    (step,) = (t for t in onnx.load(path).graph.initializer if t.name == "y_scale")
    assert_within_a_step(path, inputs, onnx.numpy_helper.to_array(step))
    steps = plan(path)
    assert (steps.count(" f32[n"), steps.count("Int8 Conv"), steps.count("Int8 Dense")) == (3, 3, 2)
    assert "Batches  yes" in steps


@pytest.mark.parametrize("is_fused", [False, True])
def test_dynamic_quantization(tmp_path, is_fused):
    model = make_model(
        """(float[n, 3, 5, 5] x) => (float[n, 8, 5, 6] y, float[n, 8, 5, 6] z) {
          a = Conv<pads = [1, 1, 1, 1]>(x, stem, bias)
          b = MatMul(a, first)
          c = Add(b, shift)
          y = MatMul(c, second)
          z = MatMul(c, third)
        }""",
        stem=(8, 3, 3, 3),
        bias=(8,),
        first=(5, 7),
        shift=(7,),
        second=(7, 6),
        third=(7, 6),
    )
    path = tmp_path / "int8.onnx"
    quantization.quantize_dynamic(save(model, tmp_path), path, weight_type=QuantType.QUInt8)
    if is_fused:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.optimized_model_filepath = str(tmp_path / "fused.onnx")
        onnxruntime.InferenceSession(path, options)
        path = tmp_path / "fused.onnx"
        assert {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"} <= operators(path)
    inputs = make_inputs(model, {"n": 2})
    for context in CONTEXTS:
        assert relative_l2(run(path, inputs, context), run_oracle(path, inputs)) < 1e-4
    steps = plan(path)
    assert (steps.count("Int8 Conv"), steps.count("Int8 Dense")) == (1, 3)
    assert "Cast" not in steps


def test_quantized_weights_stay_constant_inside_a_loop(tmp_path):
    model = make_model(
        """(float[5, n, 3] x) => (float[] y) {
          w = DequantizeLinear(input_levels, s)
          r = DequantizeLinear(state_levels, s)
          y = RNN<hidden_size = 4>(x, w, r)
        }""",
        input_levels=RNG.integers(-128, 128, (1, 4, 3), np.int8),
        state_levels=RNG.integers(-128, 128, (1, 4, 4), np.int8),
        s=0.004,
    )
    path = save(model, tmp_path)
    assert_agrees(path, make_inputs(model, {"n": 2}))
    layers = [line for line in plan(path).splitlines() if "Dense" in line]
    assert [" cpu " in layer for layer in layers] == [True, True]


@pytest.mark.parametrize("weight", [127, -128])
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_the_largest_products_do_not_saturate(tmp_path, weight, dtype):
    model = make_model(
        f"({dtype}[2, 64] x) => (int32[] y) {{ y = MatMulInteger(x, w) }}",
        w=np.full((64, 20), weight, np.int8),
    )
    x = np.repeat(np.array([[np.iinfo(dtype).min], [np.iinfo(dtype).max]], dtype), 64, axis=1)
    expected = x.astype(np.int32) @ np.full((64, 20), weight, np.int32)
    assert_agrees(save(model, tmp_path), {"x": x}, [expected])


@pytest.mark.parametrize(
    "node",
    [
        "QLinearSoftmax<axis = 1, opset = 13>(x, s, z, part, zero)",
        "QLinearSoftmax<axis = 2, opset = 11>(x, s, z, part, zero)",
        "QLinearAdd(x, s, z, x, out, zero, out)",
        "QLinearGlobalAveragePool<channels_last = 1>(x, s, z, out, z)",
        "QLinearAveragePool<channels_last = 1, kernel_shape = [2, 2]>(x, s, z, out, z)",
        "QLinearConv<channels_last = 1>(x, s, z, w, part, z, out, z)",
        "QLinearWhere(mask, x, s, z, x, out, zero, out, z)",
    ],
)
def test_onnx_runtimes_own_operators(tmp_path, node):
    model = make_model(
        f"(uint8[2, 3, 4, 5] x) => (uint8[] y) {{ y = com.microsoft.{node} }}",
        s=0.021,
        z=np.uint8(120),
        out=0.0337,
        part=1 / 256,
        zero=np.uint8(0),
        w=RNG.integers(0, 256, (4, 5, 2, 2), np.uint8),
        mask=RNG.integers(0, 2, (2, 3, 4, 5)).astype(bool),
    )
    inputs = {"x": RNG.integers(0, 256, (2, 3, 4, 5), np.uint8)}
    assert_within_a_step(save(model, tmp_path), inputs)


@pytest.mark.parametrize("name", ["FLOAT16", "BFLOAT16"])
def test_a_network_of_half_precision_weights_runs_on_the_fast_kernels(tmp_path, name):
    code = getattr(onnx.TensorProto, name)
    model = make_model(
        f"""(float[n, 3, 6, 6] x) => (float[] y) {{
          a = Cast<to = {code}>(x)
          b = Conv(a, w)
          y = Cast<to = 1>(b)
        }}""",
        opset=22,
    )
    # Whole numbers, which both types hold.
    w = RNG.integers(-9, 9, (4, 3, 1, 1)).astype(np.float32)
    x = RNG.integers(-9, 9, (2, 3, 6, 6)).astype(np.float32)
    model.graph.initializer.append(onnx.helper.make_tensor("w", code, w.shape, w.ravel()))
    path = save(model, tmp_path)
    assert_agrees(path, {"x": x}, [np.einsum("nchw,oc->nohw", x, w[..., 0, 0])])
    (layer,) = (line for line in plan(path).splitlines() if "Conv 1x1" in line)
    assert " cpu " in layer
