"""The shape arithmetic and layouts that exporters write."""

import re

import numpy as np
import pytest

from tests.e2e.cli_process import cli
from tests.parity.runner import CONTEXTS, Refused, run

SIZES = ({"n": 1, "h": 8, "w": 12}, {"n": 3, "h": 14, "w": 6})
NUMBERS = {"zero": 0, "one": 1, "two": 2, "first": [0], "minus": [-1]}


def test_pytorch_channel_shuffle(check, tmp_path):
    check(
        """(float[n, 6, h, w] x) => (float[] y) {
          shape = Shape(x)
          batch = Gather(shape, zero)
          channels = Gather(shape, one)
          half = Div(channels, two)
          a = Unsqueeze(batch, first)
          b = Unsqueeze(half, first)
          rest = Slice(shape, pair, last)
          split = Concat<axis = 0>(a, pair, b, rest)
          groups = Reshape(x, split)
          moved = Transpose<perm = [0, 2, 1, 3, 4]>(groups)
          merged = Concat<axis = 0>(a, minus, rest)
          y = Reshape(moved, merged)
        }""",
        *SIZES,
        pair=[2],
        last=[4],
        **NUMBERS,
    )
    plan = cli("inspect", tmp_path / "model.onnx").stdout
    assert "Transpose" in plan
    assert "ReadSizes" not in plan


def test_pytorch_expand_of_a_class_token(check):
    check(
        """(float[n, s, 4] x) => (float[] y) {
          batch = Shape<end = 1>(x)
          asked = Concat<axis = 0>(batch, minus, minus)
          length = Shape(asked)
          ones = ConstantOfShape<value = int64[1] {1}>(length)
          kept = Mul(ones, minus)
          same = Equal(asked, kept)
          shape = Where(same, ones, asked)
          tokens = Expand(token, shape)
          y = Concat<axis = 1>(tokens, x)
        }""",
        {"n": 1, "s": 3},
        {"n": 4, "s": 2},
        token=(1, 1, 4),
        minus=[-1],
    )


@pytest.mark.parametrize("scale", [2.0, 0.5, 1.3])
def test_pytorch_interpolate_through_float_sizes(check, scale):
    check(
        """(float[n, 2, h, w] x) => (float[] y) {
          front = Shape<end = 2>(x)
          back = Shape<start = 2>(x)
          floats = Cast<to = 1>(back)
          scaled = Mul(floats, scale)
          whole = Floor(scaled)
          numbers = Cast<to = 7>(whole)
          sizes = Concat<axis = 0>(front, numbers)
          resized = Resize<mode = "linear">(x, "", "", sizes)
          y = Conv(resized, filters)
        }""",
        *SIZES,
        scale=scale,
        filters=(3, 2, 1, 1),
    )


def test_pytorch_pad_to_a_multiple(check):
    check(
        """(float[n, 2, h, w] x) => (float[] y) {
          back = Shape<start = 2>(x)
          over = Mod(back, window)
          short = Sub(window, over)
          after = Mod(short, window)
          pads = Concat<axis = 0>(zeros, after)
          padded = Pad(x, pads)
          y = SpaceToDepth<blocksize = 4>(padded)
        }""",
        *SIZES,
        window=4,
        zeros=[0] * 6,
    )


def test_bert_embeddings_and_mask(check):
    check(
        """(int64[n, s] ids, int64[n, s] mask) => (float[] y) {
          shape = Shape(ids)
          length = Gather(shape, one)
          positions = Range(zero, length, one)
          end = Unsqueeze(length, first)
          places = Slice(table, first, end)
          words = Gather(table, ids)
          again = Gather(table, positions)
          sum = Sum(words, places, again)
          x = LayerNormalization(sum, scale)
          keys = Transpose<perm = [0, 2, 1]>(x)
          scores = MatMul(x, keys)
          flags = Cast<to = 9>(mask)
          wide = Unsqueeze(flags, second)
          masked = Where(wide, scores, lowest)
          weights = Softmax(masked)
          y = MatMul(weights, x)
        }""",
        {"ids": [[3, 1, 4]], "mask": [[1, 1, 0]]},
        {"ids": [[3, 1, 4, 1, 5], [9, 2, 6, 5, 3]], "mask": [[1] * 5, [1, 1, 0, 0, 0]]},
        table=(10, 8),
        scale=(8,),
        second=[1],
        lowest=np.finfo(np.float32).min,
        **NUMBERS,
    )


def test_tf2onnx_channels_last_with_int32_sizes(check):
    check(
        """(float[n, h, w, 3] x) => (float[] y, float[] z) {
          planes = Transpose<perm = [0, 3, 1, 2]>(x)
          maps = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(planes, filters)
          clipped = Clip(maps, low, high)
          pixels = Transpose<perm = [0, 2, 3, 1]>(clipped)
          shape = Shape(pixels)
          narrow = Cast<to = 6>(shape)
          batch = Slice(narrow, first, second)
          joined = Concat<axis = 0>(batch, rest)
          sizes = Cast<to = 7>(joined)
          y = Reshape(pixels, sizes)
          pooled = GlobalAveragePool(clipped)
          z = Squeeze(pooled, spatial)
        }""",
        *SIZES,
        opset=13,
        filters=(4, 3, 3, 3),
        low=0.0,
        high=6.0,
        first=[0],
        second=[1],
        spatial=[2, 3],
        rest=np.array([-1, 4], np.int32),
    )


def test_paddle_weights_in_constant_nodes(check):
    check(
        """(float[n, 2, h, w] x) => (float[] y) {
          filters = Constant<value = float[2, 2, 1, 1] {0.5, -1.0, 2.0, 0.25}>()
          bias = Constant<value = float[2] {0.1, -0.2}>()
          along = Constant<value = int64[4] {1, 2, 1, 1}>()
          maps = Conv<kernel_shape = [1, 1]>(x, filters)
          shift = Reshape(bias, along)
          sum = Add(maps, shift)
          gate = HardSigmoid<alpha = 0.1666667>(sum)
          gated = Mul(sum, gate)
          copy = Identity(gated)
          none = Constant<value = float[0] {}>()
          scales = Constant<value = float[4] {1.0, 1.0, 2.0, 2.0}>()
          y = Resize<coordinate_transformation_mode = "asymmetric",
                     nearest_mode = "floor">(copy, none, scales)
        }""",
        *SIZES,
        opset=11,
    )


def test_tf2onnx_slice_to_the_end_keeps_the_batch(check, tmp_path):
    check(
        "(float[n, 6] x) => (float[] y) { y = Slice(x, starts, ends) }",
        {"n": 3},
        starts=np.array([0, 2], np.int32),
        ends=np.array([10**9, 10**9], np.int32),
    )
    assert "f32[n, 4]" in cli("inspect", tmp_path / "model.onnx").stdout


def test_position_table_keeps_the_length_and_limits_it(check, tmp_path):
    check(
        """(float[s, 4] x) => (float[] y) {
          length = Shape<end = 1>(x)
          rows = Slice(table, first, length)
          y = Add(x, rows)
        }""",
        *({"s": length} for length in (1, 3, 6)),
        table=(6, 4),
        first=[0],
    )
    assert "either" not in cli("inspect", tmp_path / "model.onnx").stdout
    for context in CONTEXTS:
        with pytest.raises(Refused, match="7 and 6"):
            run(tmp_path / "model.onnx", {"x": np.zeros((7, 4), np.float32)}, context)


def indexed_mask(gather):
    """mask[rows, columns], as the transformers library makes an attention mask."""
    return f"""(float[n, s] mask) => (float[] y) {{
      shape = Shape(mask)
      batch = Gather(shape, zero)
      length = Gather(shape, one)
      down = Range(zero, batch, one)
      columns = Range(zero, length, one)
      rows = Unsqueeze(down, inner)
      {gather}
    }}"""


FLAT_GATHER = """flat = Flatten<axis = 2>(mask)
    offsets = Mul({}) indices = Add({}, offsets) y = Gather(flat, indices)"""
PAIR_GATHER = """sum = Add(rows, columns) both = Shape(sum)
    r = Expand(rows, both) c = Expand(columns, both)
    rr = Unsqueeze(r, minus) cc = Unsqueeze(c, minus)
    pairs = Concat<axis = -1>({}) y = GatherND(mask, pairs)"""


@pytest.mark.parametrize(
    ("gather", "is_plain"),
    [
        (FLAT_GATHER.format("rows, length", "columns"), True),
        (PAIR_GATHER.format("rr, cc"), True),
        (FLAT_GATHER.format("columns, batch", "rows"), False),
        (FLAT_GATHER.format("rows, two", "columns"), False),
        (PAIR_GATHER.format("cc, rr"), False),
        (PAIR_GATHER.format("rr, rr"), False),
    ],
)
def test_mask_indexed_by_its_own_positions_is_batched(check, tmp_path, gather, is_plain):
    other = {"n": 2, "s": 5} if is_plain else {"n": 4, "s": 4}
    check(indexed_mask(gather), {"n": 3, "s": 3}, other, inner=[1, 2], **NUMBERS)
    plan = cli("inspect", tmp_path / "model.onnx").stdout
    assert bool(re.search("Batches +yes", plan)) == is_plain
