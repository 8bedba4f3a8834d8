"""Sizes at which rounding decides: ties of a nearest resize, short maps, and real spectra."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.parity.graphs import assert_agrees, make_inputs, make_model, save
from tests.parity.runner import Refused, run

HALF = Fraction(1, 2)
# The specification's formulas, on fractions: output place, input size, output size, scale.
COORDINATES = {
    "half_pixel": lambda x, m, n, s: (x + HALF) / s - HALF,
    "half_pixel_symmetric": lambda x, m, n, s: m * HALF * (1 - n / (s * m)) + (x + HALF) / s - HALF,
    "pytorch_half_pixel": lambda x, m, n, s: (x + HALF) / s - HALF if n > 1 else 0,
    "tf_half_pixel_for_nn": lambda x, m, n, s: (x + HALF) / s,
    "align_corners": lambda x, m, n, s: Fraction(x * (m - 1), max(n - 1, 1)),
    "asymmetric": lambda x, m, n, s: x / s,
}
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("length", [14, 20, 26])
def test_nearest_resize_rounds_ties_exactly(tmp_path, coordinates, length):
    scales = [Fraction(3, 10), Fraction(7, 10), Fraction(13, 10), Fraction(7, 3), Fraction(64, 26)]
    constants = {f"size{n}": [1, n] for n in range(1, 48)}
    asked = [(f", , size{n}", n, Fraction(n, length)) for n in range(1, 48)]
    for i, scale in enumerate(scales):
        constants[f"scale{i}"] = [1, float(scale)]
        asked.append((f", scale{i}", int(np.float32(length) * np.float32(scale)), scale))
    nodes, expected = [], []
    for rounding, rounded in ROUNDINGS.items():
        modes = f'coordinate_transformation_mode = "{coordinates}", nearest_mode = "{rounding}"'
        for operands, n, scale in asked:
            nodes.append(f"y{len(nodes)} = Resize<{modes}>(x, {operands})")
            places = [rounded(COORDINATES[coordinates](x, length, n, scale)) for x in range(n)]
            # An axis that keeps its size is left alone, as the batch and the channels must be.
            places = places if scale != 1 else range(n)
            expected += np.clip(places, 0, length - 1).tolist()
    joined = f"y = Concat<axis = 1>({', '.join(f'y{i}' for i in range(len(nodes)))})"
    text = f"(float[1, {length}] x) => (float[] y) {{ {' '.join(nodes)} {joined} }}"
    path = save(make_model(text, 19, **constants), tmp_path)
    assert_agrees(path, {"x": np.arange(length, dtype="f")[None]}, [np.array([expected], "f")])


@pytest.mark.parametrize("opset", [17, 22])
@pytest.mark.parametrize("height", ["h", 3])
def test_a_map_just_short_of_the_window_has_one_position(tmp_path, opset, height):
    window = "kernel_shape = [5, 2], strides = [3, 2]"
    model = make_model(
        f"""(float[2, 3, {height}, w] x)
          => (float[] a, int64[] i, float[] b, float[] c, float[] d, float[] e, float[] f) {{
          a, i = MaxPool<{window}>(x)
          b = AveragePool<{window}>(x)
          c = AveragePool<{window}, count_include_pad = 1>(x)
          d = AveragePool<{window}, count_include_pad = 1, pads = [1, 0, 0, 1]>(x)
          e = LpPool<{window}>(x)
          f = MaxPool<{window}, ceil_mode = 1>(x)
        }}""",
        opset,
    )
    path = save(model, tmp_path)
    for sizes in ({"h": 3, "w": 7}, {"h": 4, "w": 1}, {"h": 12, "w": 4}):
        assert_agrees(path, make_inputs(model, sizes))


def test_a_map_a_whole_stride_short_of_the_window_is_refused(tmp_path):
    model = make_model(
        """(float[1, 1, w] x) => (float[] y) {
          y = MaxPool<kernel_shape = [5], strides = [3]>(x)
        }"""
    )
    with pytest.raises(Refused, match="smaller than the window"):
        run(save(model, tmp_path), make_inputs(model, {"w": 2}), "cpu")


@pytest.mark.parametrize("length", [6, 15, 20, 400])
def test_a_real_spectrum_has_the_angles_that_numpy_gives(tmp_path, length):
    """Through PyTorch's export of `angle`, as in Kokoro. The first and last bins are real."""
    model = make_model(
        """(float[1, t, 1] x) => (float[] y) {
          spectra = STFT(x, length, , length)
          re = Gather<axis = 3>(spectra, first)
          im = Gather<axis = 3>(spectra, second)
          slope = Div(im, re)
          angle = Atan(slope)
          more = Add(angle, pi)
          less = Sub(angle, pi)
          is_above = Greater(im, zero)
          is_left = Less(re, zero)
          turned = Where(is_above, more, less)
          y = Where(is_left, turned, angle)
        }""",
        length=length,
        first=0,
        second=1,
        pi=np.pi,
        zero=0.0,
    )
    inputs = make_inputs(model, {"t": 32 * length})
    angles = np.angle(np.fft.rfft(inputs["x"].reshape(1, 32, length).astype("d")))
    assert_agrees(save(model, tmp_path), inputs, [angles.astype("f")])
