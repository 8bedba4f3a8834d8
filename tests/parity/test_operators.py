"""What ONNX's node tests leave out: old opsets, open sizes and constant weights."""

import itertools

import numpy as np
import pytest

MAPS = "(float[n, 4, h, w] x) => (float[] y)"
SIZES = ({"n": 1, "h": 7, "w": 10}, {"n": 3, "h": 12, "w": 5})
END = 2**63 - 1
POSITIVE = [0.5, 1.0, 2.0, 3.0]


@pytest.mark.parametrize(
    ("opset", "node", "constants"),
    [
        (7, "Clip<min = -0.5, max = 0.25>(x)", {}),
        (7, "Clip<max = 0.25>(x)", {}),
        (7, "Dropout<ratio = 0.3>(x)", {}),
        (7, "Pad<pads = [0, 0, 1, 2, 0, 0, -1, 3], value = 1.5>(x)", {}),
        (7, 'Pad<pads = [0, 0, 1, 2, 0, 0, 2, 3], mode = "reflect">(x)', {}),
        (7, "Slice<starts = [1, -3], ends = [1000, -1], axes = [3, 2]>(x)", {}),
        (7, "Softmax(x)", {}),
        (7, "LogSoftmax<axis = 2>(x)", {}),
        (7, "Hardmax(x)", {}),
        (7, "Unsqueeze<axes = [4, 0]>(x)", {}),
        (7, "ReduceSum<axes = [3, 1], keepdims = 0>(x)", {}),
        (7, "Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(x)", {}),
        (7, "PRelu(x, s)", {"s": (4, 1, 1)}),
        (7, "PRelu(x, s)", {"s": (1,)}),
        (7, "LRN<size = 3, alpha = 0.5>(x)", {}),
        (7, "GlobalLpPool<p = 3>(x)", {}),
        (7, "BatchNormalization<spatial = 1>(x, s, t, t, s)", {"s": POSITIVE, "t": (4,)}),
        (9, 'Upsample<mode = "linear">(x, s)', {"s": [1.0, 1.0, 2.0, 1.5]}),
        (10, "Resize(x, s)", {"s": [1.0, 1.0, 0.6, 2.5]}),
        (10, 'Resize<mode = "linear">(x, s)', {"s": [1.0, 1.0, 0.6, 2.5]}),
        (11, "Flatten<axis = -1>(x)", {}),
        (13, "Tile(x, r)", {"r": [1, 2, 1, 3]}),
        (13, "Reshape(x, s)", {"s": [0, 2, -1, 0]}),
        (14, "CumSum<exclusive = 1, reverse = 1>(x, a)", {"a": 2}),
        (14, "Trilu(x, k)", {"k": 1}),
        (17, "InstanceNormalization(x, s, t)", {"s": (4,), "t": (4,)}),
        (18, "CenterCropPad<axes = [2, 3]>(x, s)", {"s": [9, 8]}),
        (18, "LpPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(x)", {}),
        (21, "GroupNormalization<num_groups = 2>(x, s, t)", {"s": (4,), "t": (4,)}),
    ],
)
def test_one_node_on_open_sizes(check, opset, node, constants):
    check(f"{MAPS} {{ y = {node} }}", *SIZES, opset=opset, **constants)


def test_last_index_on_an_open_axis(check):
    node = "ArgMin<axis = -2, keepdims = 0, select_last_index = 1>(signs)"
    check(f"(float[n, 4, h, w] x) => (int64[] y) {{ signs = Sign(x) y = {node} }}", *SIZES)


def test_attributes_that_later_became_inputs(check):
    check(
        """(float[n, 1, 6] x) => (float[] a, float[] values, int64[] indices) {
          flat = Squeeze<axes = [1]>(x)
          a, b = Split<axis = 1, split = [2, 4]>(flat)
          values, indices = TopK<k = 3>(b)
        }""",
        {"n": 2},
        opset=9,
    )


@pytest.mark.parametrize("step", [1, 2, -1, -3, END, -END])
def test_slices_of_an_open_axis(check, step):
    bounds = [-END - 1, -9, -2, 0, 1, 4, 9, END]
    pairs = itertools.product(range(len(bounds)), repeat=2)
    pairs = [(i, j) for i, j in pairs if step > 0 or bounds[j] != END]  # That one is refused.
    nodes = "\n".join(f"s{i}_{j} = Slice(x, b{i}, b{j}, axis, step)" for i, j in pairs)
    parts = ", ".join(f"s{i}_{j}, mark" for i, j in pairs)
    check(
        f"(float[n] x) => (float[] y) {{ {nodes} y = Concat<axis = 0>({parts}) }}",
        *({"n": n} for n in (1, 3, 12)),
        axis=[0],
        step=[max(min(step, 2**31 - 1), 1 - 2**31)],
        mark=[100.0],
        **{f"b{i}": [bound] for i, bound in enumerate(bounds)},
    )


@pytest.mark.parametrize(
    "attributes",
    [
        'auto_pad = "SAME_UPPER", strides = [2, 2]',
        'auto_pad = "SAME_LOWER", strides = [2, 3]',
        'auto_pad = "VALID", strides = [2, 1]',
        "pads = [0, 1, 2, 0], strides = [1, 2]",
    ],
)
def test_windows_on_open_sizes(check, attributes):
    check(
        f"""(float[n, 4, h, w] x) => (float[] a, float[] b, float[] c, float[] d) {{
          a = Conv<group = 2, {attributes}>(x, filters, bias)
          b = MaxPool<kernel_shape = [3, 3], {attributes}>(x)
          c = AveragePool<kernel_shape = [3, 3], {attributes}>(x)
          d = AveragePool<kernel_shape = [3, 3], count_include_pad = 1, ceil_mode = 1,
                          {attributes}>(x)
        }}""",
        *SIZES,
        opset=19,
        filters=(6, 2, 3, 2),
        bias=(6,),
    )


@pytest.mark.parametrize("rank", [1, 3])
def test_other_numbers_of_spatial_axes(check, rank):
    twos = [2] * rank
    check(
        f"""(float[n, 3{", s" * rank}] x) => (float[] y) {{
          a = Conv<dilations = {twos}, pads = {twos * 2}>(x, filters)
          b = MaxPool<kernel_shape = {twos}, strides = {twos}, ceil_mode = 1>(a)
          y = ConvTranspose<strides = {twos}>(b, filters)
        }}""",
        {"n": 2, "s": 5},
        filters=np.random.default_rng(0).normal(0, 0.2, [3] * (rank + 2)),
    )


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((2, 2), "strides = [2, 2]"),
        ((4, 4), "strides = [2, 2], pads = [1, 1, 1, 1]"),
        ((3, 3), "strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]"),
        ((1, 5), "strides = [3, 2], pads = [0, 3, 0, 1], output_padding = [2, 0]"),
        ((3, 2), "strides = [3, 1], dilations = [2, 3]"),
        ((3, 4), 'strides = [2, 2], auto_pad = "SAME_UPPER"'),
        ((3, 4), 'strides = [2, 2], auto_pad = "SAME_LOWER"'),
    ],
)
@pytest.mark.parametrize("groups", [1, 2])
def test_transposed_convolution(check, kernel, attributes, groups):
    check(
        f"{MAPS} {{ y = ConvTranspose<group = {groups}, {attributes}>(x, filters, bias) }}",
        *SIZES,
        filters=(4, 3, *kernel),
        bias=(3 * groups,),
    )


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "asymmetric"])
def test_resize_on_open_sizes(check, mode, coordinates):
    resize = f'Resize<mode = "{mode}", coordinate_transformation_mode = "{coordinates}">'
    check(
        f"""(float[n, 4, h, w] x) => (float[] a, float[] b, float[] c) {{
          a = {resize}(x, none, whole)
          b = {resize}(x, none, dyadic)
          c = {resize}(x, none, other)
        }}""",
        *SIZES,
        opset=11,
        none=np.zeros(0),
        whole=[1.0, 1.0, 2.0, 3.0],
        dyadic=[1.0, 1.0, 0.5, 1.75],
        other=[1.0, 1.0, 0.7, 1.3],
    )


@pytest.mark.parametrize("bias", [(), (1,), (5,), (1, 5), (3, 1), (3, 5)])
def test_gemm_with_constant_weights(check, bias):
    check(
        """(float[3, 4] x) => (float[] a, float[] b) {
          a = Gemm<transB = 1>(x, rows, bias)
          b = Gemm<alpha = 0.5, beta = 2.0>(x, columns, bias)
        }""",
        rows=(5, 4),
        columns=(4, 5),
        bias=bias,
    )


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", ["n,2,3,4", "n,2,5,4"]),
        ("bqc,bchw->bqhw", ["n,3,4", "n,4,2,5"]),
        ("...ij,...jk", ["n,1,3,4", "1,2,4,5"]),
        ("ij,jk,kl->li", ["n,3", "3,4", "4,5"]),
        ("i,j->ij", ["n", "3"]),
        ("iij,k->ki", ["3,3,n", "4"]),
        ("cb,ba", ["n,3", "3,4"]),
    ],
)
def test_einsum(check, equation, shapes):
    names = [f"x{i}" for i in range(len(shapes))]
    inputs = ", ".join(f"float[{shape}] {name}" for name, shape in zip(names, shapes, strict=True))
    node = f'Einsum<equation = "{equation}">({", ".join(names)})'
    check(f"({inputs}) => (float[] y) {{ y = {node} }}", {"n": 2})
