"""What ONNX's node tests leave out of the newest operators, and the corners of older ones."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from tests.e2e.cli_process import cli
from tests.parity.graphs import assert_agrees, make_inputs, make_model, save
from tests.parity.runner import CONTEXTS, Refused, run

RNG = np.random.default_rng(3)
END = 2**63 - 1


@pytest.fixture
def by_reference(tmp_path):
    """Like `check`, with ONNX's reference implementation as the oracle."""

    def compare(text, *runs, opset=29, **constants):
        model = make_model(text, opset, **constants)
        path = save(model, tmp_path)
        for given in runs or [{}]:
            inputs = make_inputs(model, given)
            with np.errstate(all="ignore"):
                expected = ReferenceEvaluator(model).run(None, inputs)
            assert_agrees(path, inputs, expected)

    return compare


@pytest.fixture
def answers(tmp_path):
    """The first output on each context."""

    def first_outputs(text, given, opset=29, **constants):
        model = make_model(text, opset, **constants)
        path = save(model, tmp_path)
        return [run(path, make_inputs(model, given), context)[0] for context in CONTEXTS]

    return first_outputs


HEADS = "float[n, 4, s, 8] q, float[n, 2, t, 8] k, float[n, 2, t, 8] v"
JOINED = "float[n, s, 32] q, float[n, t, 16] k, float[n, t, 16] v"
SIZES = {"n": 2, "s": 3, "t": 5}


@pytest.mark.parametrize(
    ("ports", "heads"), [(HEADS, ""), (JOINED, ", q_num_heads = 4, kv_num_heads = 2")]
)
@pytest.mark.parametrize("causal", [0, 1])
def test_a_query_that_sees_no_key_gives_zeros(check, tmp_path, ports, heads, causal):
    mask = RNG.random((2, 1, 3, 5)) < 0.7
    mask[0, 0, 1] = False
    mask[1, 0, 0] = [False, True, True, True, True]  # None are left if it is causal.
    check(
        f"""({ports}, bool[n, 1, s, t] mask) => (float[] y) {{
          y = Attention<is_causal = {causal}{heads}>(q, k, v, mask)
        }}""",
        {**SIZES, "mask": mask},
        opset=23,
    )
    plan = cli("inspect", tmp_path / "model.onnx").stdout
    assert " attention\n" in plan
    assert "Batches  yes" in plan


def test_a_nan_in_a_query_is_not_taken_for_a_mask(by_reference):
    q = RNG.normal(size=(2, 4, 3, 8))
    q[1, 2, 0, 3] = np.nan
    by_reference(
        f"({HEADS}, bool[s, t] mask) => (float[] y) {{ y = Attention(q, k, v, mask) }}",
        {**SIZES, "q": q, "mask": np.tri(3, 5, -1).T.reshape(3, 5)},
    )


def test_causal_attention_ends_at_the_last_valid_key(check):
    check(
        f"""({HEADS}, int64[n] valid) => (float[] y) {{
          y = Attention<is_causal = 1>(q, k, v, , , , valid)
        }}""",
        {**SIZES, "valid": [5, 4]},
        {**SIZES, "valid": [2, 3]},
        opset=24,
    )


def test_softcap_comes_before_the_mask(check):
    check(
        f"""({HEADS}, float[s, t] mask) => (float[] y) {{
          y = Attention<softcap = 0.5>(q, k, v, mask)
        }}""",
        SIZES,
        opset=23,
    )


@pytest.mark.parametrize(("left", "right"), [(1, 0), (0, 2), (-1, 1), (END, END)])
def test_sliding_window(by_reference, left, right):
    by_reference(
        f"""({HEADS}) => (float[] y) {{
          y = Attention<left_window_size = {left}, right_window_size = {right}>(q, k, v)
        }}""",
        SIZES,
        {"n": 1, "s": 6, "t": 2},
    )


# Elements and bytes in a block.
GGUF = {
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
    "q1_0": (128, 18),
    "q2_0": (64, 18),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q4_k": (256, 144),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q8_k": (256, 292),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
}


@pytest.mark.parametrize("name", GGUF)
def test_gguf_blocks(by_reference, name):
    elements, size = GGUF[name]
    data = np.random.default_rng(size).integers(0, 256, 40 * size, np.uint8)
    unpack = f'DequantizePacked<format = "gguf:{name}", shape = [20, {2 * elements}]>'
    by_reference(
        f"(uint8[k] x) => (float[] y, float[] z) {{ y = {unpack}(x) z = {unpack}(weights) }}",
        {"x": data},
        weights=data,
    )


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ('format = "gguf:iq2_xs", shape = [256]', "gguf:iq2_xs"),
        ('format = "gguf:q4_0", shape = [2, 16]', "multiple of 32"),
        ('format = "gguf:q4_0", shape = [2, 32]', "do not fill"),
    ],
)
def test_bad_gguf_blocks(answers, attributes, words):
    with pytest.raises(Refused, match=words):
        answers(f"(uint8[18] x) => (float[] y) {{ y = DequantizePacked<{attributes}>(x) }}", {})


@pytest.mark.parametrize("word", [onnx.TensorProto.UINT8, onnx.TensorProto.UINT32])
@pytest.mark.parametrize(
    ("codes", "radix"),
    [
        ("bits = 1", 2),
        ("bits = 4", 16),
        ("bits = 7", 128),
        ("bits = 8", 256),
        ("radix = 3, group_size = 5", 3),
        ("radix = 3, group_size = 39", 3),
        ("radix = 255, group_size = 7", 255),
    ],
)
def test_pack_and_unpack(by_reference, word, codes, radix):
    by_reference(
        f"""(uint8[k, 3] x, int64 count) => (uint8[] words, uint8[] y) {{
          words = Pack<axis = 0, output_type = {word}, {codes}>(x)
          y = Unpack<axis = 0, {codes}>(words, count)
        }}""",
        *({"x": RNG.integers(0, radix, (k, 3)), "count": k} for k in (0, 1, 83)),
    )


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ("Pack<bits = 9>(x)", '"bits"'),
        ("Pack<bits = 2, radix = 4>(x)", '"radix"'),
        ("Pack<radix = 2, group_size = 63>(x)", "2\\^63"),
        (f"Pack<radix = 1, group_size = {END}>(x)", '"radix"'),
        ("Unpack<bits = 4>(x, five)", "do not fill"),
    ],
)
def test_bad_packing(answers, node, words):
    with pytest.raises(Refused, match=words):
        answers(f"(uint8[2] x) => (uint8[] y) {{ y = {node} }}", {}, five=5)


def test_grouped_product_with_constant_weights(by_reference, answers):
    text = "(float[m, 6] x, int32[m, 2] at) => (float[] y) { y = GroupedMatMul(x, w, at, bias) }"
    weights = {"w": (4, 6, 5), "bias": (4, 5)}
    by_reference(text, {"m": 3, "at": [[0, 3], [2, 2], [1, 0]]}, **weights)
    with pytest.raises(Refused, match="GatherN"):
        answers(text, {"m": 1, "at": [[0, -1]]}, **weights)


def test_a_mean_of_integers_rounds_down_and_does_not_overflow(answers):
    text = """(int64[3] x, int64[5] updates) => (int64[] y) {
      y = ScatterElements<reduction = "mean">(x, at, updates)
    }"""
    given = {"x": [END, -END - 1, -1], "updates": [END, END - 2, -END - 1, -END, 0]}
    for y in answers(text, given, at=[0, 0, 1, 1, 2]):
        assert y.tolist() == [END - 1, -END - 1, -1]


def test_a_loop_with_no_condition_input_may_not_stop_early(answers):
    text = """(int64 count, float x) => (float y) {
      y = Loop(%s, , x) <body = s (int64 i, bool go, float v) => (bool on, float w) {
        on = Less(v, limit)
        w = Add(v, v)
      }>
    }"""
    # The body says to stop in its second iteration. ONNX Script writes a `break` so.
    for count in (0, 1, 2):
        assert answers(text % "count", {"count": count, "x": 1}, limit=2.0) == [2**count] * 2
    with pytest.raises(Refused, match="cannot stop early"):
        answers(text % "count", {"count": 3, "x": 1}, limit=2.0)
    with pytest.raises(Refused, match="never ends"):
        answers(text % '""', {"count": 5, "x": 1}, limit=2.0)


def test_no_open_axis_is_longer_than_tf2onnx_thinks(tmp_path):
    """It ends a slice at 10^9 to mean the end. Empty tensors cost nothing at that length."""
    model = make_model("(float[n, 0] x) => (float[] y) { y = Slice(x, a, b) }", a=[0], b=[10**9])
    path = save(model, tmp_path)
    [y] = run(path, {"x": np.empty((10**9, 0), np.float32)}, "cpu")
    assert y.shape == (10**9, 0)
    with pytest.raises(Refused, match="limit of 1000000000"):
        run(path, {"x": np.empty((10**9 + 1, 0), np.float32)}, "cpu")

    text = """(float[n, 0] x) => (float[] y) {
      both = Concat<axis = 0>(x, x)
      y = Slice(both, a, b)
    }"""
    path = save(make_model(text, a=[0], b=[10**9]), tmp_path)
    with pytest.raises(Refused, match="limit of 1000000000"):
        run(path, {"x": np.empty((10**9 // 2 + 1, 0), np.float32)}, "cpu")


def test_a_backward_slice_to_the_largest_end_is_refused_since_opset_11(check, answers):
    text = "(float[n] x) => (float[] y) { y = Slice(x, a, b, axes, a) }"
    constants = {"a": [-1], "b": [END], "axes": [0]}
    check(text, {"n": 4}, opset=10, **constants)
    with pytest.raises(Refused, match="negative step"):
        answers(text, {"n": 4}, 11, **constants)


@pytest.mark.parametrize("dtype", ["float16", "float", "double"])
def test_a_missing_bound_of_clip_is_the_largest_finite_number(check, dtype):
    check(
        f"""({dtype}[4] x, {dtype} bound) => ({dtype}[] y, {dtype}[] above, {dtype}[] below) {{
          y = Clip(x)
          above = Clip(x, bound)
          below = Clip(x, , bound)
        }}""",
        {"x": [np.inf, -np.inf, np.nan, 3], "bound": 1},
    )


def test_a_constant_bound_of_clip_leaves_the_other_finite(check):
    given = {"x": [np.inf, -np.inf, 3]}
    check("(float[3] x) => (float[] y) { y = Clip(x, low) }", given, low=0.0)
    check("(float[3] x) => (float[] y) { y = Clip<max = 1.0>(x) }", given, opset=10)


OUT_OF_RANGE = [-1.5, 300, -300, 70000, 3e9, 1e19, 1e30, np.inf, -np.inf, np.nan]


# Recorded from ONNX Runtime 1.32 on x86-64. Its vector and scalar code differ on the last two
# for uint32; these are the scalar code's.
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("uint8", [255, 44, 212, 112] + [0] * 6),
        ("int8", [-1, 44, -44, 112] + [0] * 6),
        ("uint16", [65535, 300, 65236, 4464] + [0] * 6),
        ("int16", [-1, 300, -300, 4464] + [0] * 6),
        ("uint32", [2**32 - 1, 300, 2**32 - 300, 70000, 3 * 10**9] + [0] * 5),
        ("int32", [-1, 300, -300, 70000] + [-(2**31)] * 6),
        ("uint64", [2**64 - 1, 300, 2**64 - 300, 70000, 3 * 10**9, 10**19, 0, 0, 2**63, 2**63]),
        ("int64", [-1, 300, -300, 70000, 3 * 10**9] + [-(2**63)] * 5),
    ],
)
def test_cast_of_a_float_that_does_not_fit(answers, name, expected):
    code = getattr(onnx.TensorProto, name.upper())
    text = f"(double[k] x) => ({name}[] y) {{ y = Cast<to = {code}>(x) }}"
    for y in answers(text, {"x": OUT_OF_RANGE}):
        assert y.tolist() == expected


def test_corners_align_by_the_whole_size(check):
    check(
        """(float[1, 2, 7, 5] x, float[4] scales) => (float[] y) {
          y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , scales)
        }""",
        {"scales": [1, 1, 0.6, 1.7]},
        opset=19,
    )


def test_one_hot_counts_from_the_end_only_since_opset_11(answers):
    text = "(int64[2] x) => (float[] y) { y = OneHot(x, depth, values) }"
    for opset, first in [(9, [0, 0, 0]), (11, [0, 0, 1])]:
        for y in answers(text, {"x": [-1, 1]}, opset, depth=3, values=[0.0, 1.0]):
            assert y.tolist() == [first, [0, 1, 0]]


def test_a_diagonal_far_above_the_matrix(answers):
    text = "(float[2, 2] x) => (float[] y) { y = Trilu(x, k) }"
    assert not np.any(answers(text, {}, k=END))


def test_unpooling_to_the_size_before_the_pool(check):
    check(
        """(float[n, 3, h, 5] x) => (float[] y) {
          p, at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
          before = Shape(x)
          y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(p, at, before)
        }""",
        {"n": 2, "h": 7},
    )


def test_a_scalar_has_no_coordinates(answers):
    text = "(float x) => (int64[] y) { y = NonZero(x) }"
    assert [y.shape for x in (0, 2) for y in answers(text, {"x": x})] == [(0, 0)] * 2 + [(0, 1)] * 2


def test_gemm_of_integers_keeps_a_fractional_factor(by_reference):
    by_reference(
        """(int32[2, 3] x, int32[3, 2] w, int32[2] c) => (int32[] y) {
          y = Gemm<alpha = 0.5, beta = 1.5>(x, w, c)
        }""",
        {"x": [[1, 2, 3], [4, 5, 6]], "w": [[7, 8], [9, 10], [11, 13]], "c": [2, 3]},
    )


def test_gemm_of_a_vector_before_opset_29(check):
    """ONNX Runtime meets one only where it cannot tell the rank at load."""
    check(
        "(float[n, 3] x) => (float[] y) { row = Squeeze(x) y = Gemm(row, w, c) }",
        {"n": 1},
        w=(3, 2),
        c=(2,),
    )


@pytest.mark.parametrize("length", [3, 100])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_log_probability_near_zero_keeps_its_digits(answers, length, axis):
    x = np.full((2, length), -25.0)
    x[0, 1] = x[1, :2] = 0
    others = np.exp(-25.0) * np.array([[length - 1], [length - 2]])
    expected = x - np.log1p(others + np.array([[0], [1]]))
    text = f"(float[n, k] x) => (float[] y) {{ y = LogSoftmax<axis = {axis}>(x) }}"
    for y in answers(text, {"x": x if axis else x.T}):
        np.testing.assert_allclose(y if axis else y.T, expected, 1e-5)


def test_padding_may_crop_more_than_there_is(answers):
    text = "(float[n] x) => (float[] y) { y = Pad(x, pads, fill) }"
    for pads, x, expected in [
        ([-3, 2], [1, 2], [9]),
        ([-3, 2], [1, 2, 3, 4], [4, 9, 9]),
        ([3, -3], [1, 2], [9, 9]),
    ]:
        for y in answers(text, {"x": x}, pads=pads, fill=9.0):
            assert y.tolist() == expected


def test_an_exponent_is_not_rounded_to_the_type_of_the_base(answers):
    text = "(float16[1] x, int32[1] e) => (float16[] y) { y = Pow(x, e) }"
    assert answers(text, {"x": [-1], "e": [2049]}) == [-1, -1]


def test_a_zero_modulus_has_the_sign_of_the_divisor(answers):
    text = "(float[2] x, float[2] d) => (float[] y) { y = Mod(x, d) }"
    for y in answers(text, {"x": [4, -4], "d": [-2, 2]}):
        assert np.signbit(y).tolist() == [True, False]


def test_the_parts_of_a_split_leave_nothing_over(answers):
    text = "(float[n, k] x) => (float[] y, float[] z) { y, z = Split<axis = 1>(x, parts) }"
    assert answers(text, {"n": 2, "k": 5}, parts=[2, 3])[0].shape == (2, 2)
    with pytest.raises(Refused, match="do not fill"):
        answers(text, {"n": 2, "k": 6}, parts=[2, 3])
