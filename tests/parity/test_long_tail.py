"""The rarer operators against ONNX Runtime, beyond what ONNX's node tests try."""

import numpy as np
import pytest

from tests.parity.graphs import assert_agrees, make_inputs, make_model, save
from tests.parity.runner import CONTEXTS, Refused, run

RNG = np.random.default_rng(3)


@pytest.mark.parametrize(
    "node",
    [
        "y = ReduceMean(x, axes)",
        "y = ReduceL2<keepdims = 0>(x, axes)",
        "u = Unsqueeze(x, axes) y = Softmax(u)",
        "u = ReduceMax(x, axes) y = Squeeze(u, axes)",
        "y = Pad(x, pads, , axes)",
        "y = Slice(x, starts, ends, axes, steps)",
    ],
)
def test_axes_from_a_request(check, node):
    check(
        f"(float[n, 5, 4] x, int64[2] axes, int64[2] steps) => (float[] y) {{ {node} }}",
        {"n": 6, "axes": [0, 2], "steps": [2, -1]},
        {"n": 3, "axes": [-1, 1], "steps": [1, -3]},
        {"n": 3, "axes": [1, 0], "steps": [-1, 1]},
        opset=18,
        pads=[1, 0, 2, 3],
        starts=[1, -1],
        ends=[2**63 - 1 - 1, -(2**63)],
    )


@pytest.mark.parametrize("axes", [[1, -2], [0, 3], [-4, 0]])
def test_bad_axes_from_a_request(tmp_path, axes):
    model = make_model("(float[2, 3, 4] x, int64[2] a) => (float[] y) { y = ReduceSum(x, a) }")
    with pytest.raises(Refused, match="distinct, and from -3 to 2"):
        run(save(model, tmp_path), make_inputs(model, {"a": axes}), "cpu")


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("mode", "axes"), [("cubic", 2), ("linear", 3), ("nearest", 3)])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(check, mode, axes, padding, align):
    check(
        f"""(float[2, 3, {"4, " * (axes - 1)} 5] x, float[2, {"3, " * axes} {axes}] grid)
            => (float[] y) {{
          y = GridSample<mode = "{mode}", padding_mode = "{padding}", align_corners = {align}>(
              x, grid)
        }}""",
        opset=20,
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_crop_and_resize(check, mode):
    check(
        f"""(float[n, 2, 7, 6] x) => (float[] y) {{
          y = Resize<mode = "{mode}", coordinate_transformation_mode = "tf_crop_and_resize",
                     extrapolation_value = 9.0>(x, box, , sizes)
        }}""",
        {"n": 2},
        opset=18,
        box=[0, 0, 0.13, -0.21, 1, 1, 1.17, 0.83],
        sizes=[2, 2, 5, 9],
    )


@pytest.mark.parametrize("order", [0, 1])
def test_indices_of_maxima(check, order):
    check(
        f"""(float[n, 3, h, 7] x) => (float[] y, int64[] at) {{
          y, at = MaxPool<kernel_shape = [3, 2], strides = [2, 1], dilations = [1, 2],
                          pads = [1, 1, 0, 1], ceil_mode = 1, storage_order = {order}>(x)
        }}""",
        {"n": 2, "h": 7, "x": RNG.integers(-3, 3, (2, 3, 7, 7))},
    )


def test_pool_and_unpool(check):
    check(
        """(float[n, 3, 6, 4] x) => (float[] y) {
          p, at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
          y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(p, at)
        }""",
        {"n": 2},
    )


@pytest.mark.parametrize(
    "node",
    [
        'RoiAlign<mode = "max", output_height = 2, output_width = 3>(x, corners, pictures)',
        "MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>(x, boxes)",
    ],
)
def test_regions(check, node):
    boxes = np.array([[1, 0.5, 1, 6.2, 5], [0, -3, 2, 4, 13], [1, 7, 6, 8, 8]])
    check(
        f"(float[2, 3, 8, 9] x) => (float[] y) {{ y = {node} }}",
        {"x": RNG.normal(size=(2, 3, 8, 9)) - 1},
        opset=16,
        boxes=boxes,
        corners=boxes[:, 1:],
        pictures=[1, 0, 1],
    )


def test_deformable_convolution(check):
    check(
        """(float[n, 4, 6, 7] x, float[n, 24, 3, 5] offsets, float[n, 12, 3, 5] mask)
           => (float[] y) {
          y = DeformConv<group = 2, offset_group = 2, strides = [2, 1], dilations = [1, 2],
                         pads = [1, 0, 1, 0]>(x, w, offsets, b, mask)
        }""",
        {"n": 2},
        opset=19,
        w=(6, 2, 3, 2),
        b=(6,),
    )


@pytest.mark.parametrize("length", [1, 7, 12, 16])
def test_fourier_transforms_of_any_length(tmp_path, length):
    model = make_model(
        """(double[2, 9, 3, 2] x) => (double[] y, double[] z, double[] real) {
          y = DFT(x, length, axis)
          z = DFT<inverse = 1>(x, length, axis)
          real = DFT<inverse = 1, onesided = 1>(x, length, axis)
        }""",
        20,
        length=length,
        axis=1,
    )
    inputs = make_inputs(model, {})
    x = inputs["x"] @ [1, 1j]
    pairs = [
        np.stack([y.real, y.imag], -1)
        for y in (np.fft.fft(x, length, 1), np.fft.ifft(x, length, 1))
    ]
    assert_agrees(save(model, tmp_path), inputs, [*pairs, np.fft.irfft(x, length, 1)[..., None]])


def test_determinants_that_need_pivots_or_are_zero(check):
    x = RNG.normal(size=(3, 5, 5))
    x[1, :2, :2] = 0
    x[2, :, 1] = 0
    check("(float[n, k, j] x) => (float[] y) { y = Det(x) }", {"x": x})


@pytest.mark.parametrize("attributes", ["sorted = 0", "axis = 1", "axis = 0, sorted = 0"])
def test_unique(check, attributes):
    check(
        f"""(int64[n, m] x) => (int64[] y, int64[] first, int64[] inverse, int64[] counts) {{
          y, first, inverse, counts = Unique<{attributes}>(x)
        }}""",
        {"x": RNG.integers(0, 2, (12, 3))},
        {"x": RNG.integers(-1, 2, (2, 20))},
    )


def test_dynamically_quantized_layer(check):
    check(
        """(float[n, 16] x) => (int32[] y, float scale) {
          q, scale, zero = DynamicQuantizeLinear(x)
          y = MatMulInteger(q, w, zero, zeros)
        }""",
        {"n": 3},
        w=RNG.integers(0, 256, (16, 4), np.uint8),
        zeros=RNG.integers(0, 256, 4, np.uint8),
    )


def test_quantized_convolution_with_a_scale_for_each_filter(check):
    check(
        """(uint8[1, 4, 6, 6] x) => (uint8[] y) {
          y = QLinearConv<group = 2, pads = [1, 1, 1, 1]>(x, s, z, w, scales, zeros, out, z, b)
        }""",
        {"x": RNG.integers(0, 256, (1, 4, 6, 6))},
        s=0.02,
        z=np.uint8(120),
        w=RNG.integers(0, 256, (4, 2, 3, 3), np.uint8),
        scales=[0.011, 0.02, 0.005, 0.007],
        zeros=np.full(4, 128, np.uint8),
        out=0.13,
        b=RNG.integers(-999, 999, 4, np.int32),
    )


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomUniformLike<low = 1.0, high = 4.0 %s>(x)", 2.5, 0.75**0.5),
        ("RandomUniform<shape = [1, 20000] %s>()", 0.5, 12**-0.5),
        ("RandomNormal<shape = [1, 20000], mean = 3.0, scale = 2.0 %s>()", 3, 2),
        ("RandomNormalLike<dtype = 11 %s>(x)", 0, 1),
        ("Bernoulli<dtype = 6 %s>(x)", 0.2, 0.4),
        ("Multinomial<sample_size = 20000 %s>(logs)", 1.5, 0.45**0.5),
    ],
)
def test_random_numbers(tmp_path, node, mean, deviation):
    def draw(seeds, context):
        text = f"""(float[1, 20000] x) => (float[] y, float[] z) {{
          y = {node % seeds[0]} z = {node % seeds[1]}
        }}"""
        path = save(make_model(text, logs=np.log([[1, 3, 6]])), tmp_path)
        return run(path, {"x": np.full((1, 20000), 0.2, np.float32)}, context)

    first, second = (draw([", seed = 1.0", ", seed = 2.0"], context) for context in CONTEXTS)
    np.testing.assert_allclose(first, second, atol=1e-5)
    assert not np.array_equal(*first)
    assert not np.array_equal(*draw(["", ""], "cpu"))
    for y in first:
        assert y.shape == (1, 20000)
        assert y.mean() == pytest.approx(mean, abs=0.03 * deviation)
        assert y.std() == pytest.approx(deviation, rel=0.03)
