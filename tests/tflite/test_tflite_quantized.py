"""Quantized operators are within one step of LiteRT's reference kernels."""

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import QuantizationDetails, TensorType

from tests.tflite.files import Graph, Options, Tensor, fed, make, result, single
from tests.tflite.litert import REFERENCE, assert_agrees, levels, normal

U8, I8, I16 = np.uint8, np.int8, np.int16
WINDOW = {"strideH": 2, "strideW": 1, "fusedActivationFunction": 3}


class Levels:
    """Makes tensors of one type, with scales given as for 8 bits."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.finer = 256 if dtype == I16 else 1

    def parameters(self, scale, offset):
        middle = 128 if self.dtype == U8 else 0
        return scale / self.finer, 0 if self.dtype == I16 else middle + offset

    def x(self, *shape, scale=0.05, offset=-9):
        array = levels(self.dtype, *shape or (2, 6, 7, 8), seed=abs(offset))
        return fed(array, *self.parameters(scale, offset))

    def y(self, scale=0.05, offset=-9):
        return result(self.dtype, *self.parameters(scale, offset))

    def weights(self, *shape, axis=0):
        """With their bias. Those of uint8 have one scale, and the rest one for each output."""
        count = shape[axis]
        if self.dtype == U8:
            weights = Tensor(levels(U8, *shape), scale=0.002, zero=117)
        else:
            scales = np.linspace(0.001, 0.003, count)
            weights = Tensor(np.maximum(levels(I8, *shape), -127), scale=scales, axis=axis)
        bias = levels(I16, count).astype(np.int64 if self.dtype == I16 else np.int32)
        scale = np.float32(weights.scale) * np.float32(0.05 / self.finer)
        return [weights, Tensor(bias * self.finer // 4, scale=scale)]


def cases(dtype):
    q = Levels(dtype)
    x, y = q.x, q.y
    yield "CONV_2D", [x(), *q.weights(5, 3, 3, 8)], Options("Conv2D", **WINDOW), y(0.04, -100)
    options = Options("DepthwiseConv2D", **WINDOW)
    yield "DEPTHWISE_CONV_2D", [x(), *q.weights(1, 3, 3, 8, axis=3)], options, y(0.04, -100)
    yield "FULLY_CONNECTED", [x(3, 40), *q.weights(9, 40)], Options("FullyConnected"), y(0.1)
    weights, bias = q.weights(3, 3, 3, 8)
    options = Options("TransposeConv", strideH=2, strideW=2)
    yield "TRANSPOSE_CONV", [[2, 12, 14, 3], weights, x(), bias], options, y(0.1)
    for name in ["Add", "Sub", "Mul"]:
        yield name.upper(), [x(), x(7, 1, scale=0.02, offset=20)], Options(name), y(0.08, 5)
    for name in ["AVERAGE", "MAX"]:
        options = Options("Pool2D", filterHeight=3, filterWidth=2, **WINDOW)
        yield f"{name}_POOL_2D", [x()], options, y()
    yield "MEAN", [x(), [1, 2]], Options("Reducer"), y(0.02)
    yield "MAXIMUM", [x(), x(8)], None, y()
    yield "RELU", [x()], None, y(0.03, -128)
    yield "LEAKY_RELU", [x()], Options("LeakyRelu", alpha=0.2), y(0.04, -70)
    yield "PAD", [x(), [[0, 0], [1, 2], [0, 1], [0, 0]]], None, y()
    yield "CONCATENATION", [x(), x(2, 6, 7, 3)], Options("Concatenation", axis=3), y()
    yield "TRANSPOSE", [x(), [3, 1, 0, 2]], None, y()
    yield "RESIZE_NEAREST_NEIGHBOR", [x(), [12, 14]], Options("ResizeNearestNeighbor"), y()
    yield "QUANTIZE", [fed(3 * normal(50))], None, y()
    yield "QUANTIZE", [x()], None, Levels(I8).y(0.07, 3)
    yield "DEQUANTIZE", [x()]
    if dtype == I16:
        return
    yield "RESIZE_BILINEAR", [x(), [12, 14]], Options("ResizeBilinear"), y()
    yield "SOFTMAX", [x()], Options("Softmax", beta=1), y(1 / 256, -128)
    yield "LOGISTIC", [x()], None, y(1 / 256, -128)
    yield "TANH", [x()], None, y(1 / 128, 0)
    yield "HARD_SWISH", [x()], None, y(0.03, -110)
    yield "L2_NORMALIZATION", [x()], Options("L2Norm"), y(1 / 128, 0)
    yield "PRELU", [x(), x(8, scale=0.004, offset=0)], None, y()
    yield "GREATER", [x(), x(8, scale=0.031, offset=4)], None, result(np.bool_)
    yield "ARG_MAX", [x(), 3], Options("ArgMax", outputType=TensorType.INT32), result(np.int32)
    if dtype == U8:
        options = Options("Concatenation", axis=3)
        yield "CONCATENATION", [x(), x(scale=0.02, offset=30)], options, y(0.04, 3)
    else:
        yield "BATCH_MATMUL", [x(), x(8, 5, offset=4)], Options("BatchMatMul"), y(1)


CASES = {f"{c[0]}-{t.__name__}-{i}": c for t in (U8, I8, I16) for i, c in enumerate(cases(t))}


@pytest.mark.parametrize("name", CASES)
def test_operator(tmp_path, name):
    graph = single(*CASES[name])
    steps = 1 if graph.outputs[0].scale else 0
    assert_agrees(tmp_path, graph, kernels=REFERENCE, steps=steps)


def packed(array, bits):
    """Several elements to a byte, the first in its lowest bits."""
    groups = array.reshape(-1, 8 // bits).astype(np.uint8) & (2**bits - 1)
    return (groups << np.arange(0, 8, bits)).sum(1).astype(np.uint8).tobytes()


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("scale", [0.01, np.linspace(0.01, 0.02, 9)], ids=["one", "each"])
def test_dynamic_range(tmp_path, bits, scale):
    """LiteRT rounds the input to 8 bits as well, which Inferry leaves as it is."""
    array = np.maximum(levels(I8, 9, 40), -127) >> (8 - bits)
    weights = Tensor(array, scale=scale)
    if bits == 4:
        weights.fields, weights.data = {"type": TensorType.INT4}, packed(array, bits)
    x, bias = normal(3, 40), normal(9)
    graph = single("FULLY_CONNECTED", [fed(x), weights, bias], Options("FullyConnected"))
    assert_agrees(tmp_path, graph, expected=[np.float32(x @ array.T * scale + bias)])
    assert_agrees(tmp_path, graph, error=0.02)


@pytest.mark.parametrize("scale", [0.01, np.linspace(0.01, 0.02, 9)], ids=["one", "each"])
def test_a_quantized_embedding(tmp_path, scale):
    table = Tensor(levels(I8, 9, 4), scale=scale)
    assert_agrees(tmp_path, single("EMBEDDING_LOOKUP", [fed(np.int32([8, 0, 3])), table]))


def test_weights_in_blocks(tmp_path):
    array, scales = levels(I8, 4, 64) >> 4, abs(normal(4, 2)).astype(np.float16)
    graph = Graph(x := fed(normal(3, 64)))
    # This gives the scales a place in the file: that of tensor 1.
    graph.add("DEQUANTIZE", [scales])
    quantization = make(
        "QuantizationParameters",
        detailsType=QuantizationDetails.BlockwiseQuantization,
        details=make("BlockwiseQuantization", scales=1, zeroPoints=-1, blockSize=32),
    )
    fields = {"type": TensorType.INT4, "quantization": quantization}
    weights = Tensor(array, fields=fields, data=packed(array, 4))
    graph.add("FULLY_CONNECTED", [x, weights, None], Options("FullyConnected"))
    expected = x.array @ (array * scales.repeat(32, 1).astype(np.float32)).T
    assert_agrees(tmp_path, graph, expected=[expected])
