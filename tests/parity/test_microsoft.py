"""The com.microsoft fusions, against ONNX Runtime."""

import numpy as np
import pytest

MASK = [[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]]


@pytest.mark.parametrize(
    "node",
    [
        "Gelu(x)",
        "BiasGelu(x, b)",
        "FastGelu(x)",
        "FastGelu(x, b)",
        "QuickGelu<alpha = 1.3>(x)",
        "FusedMatMul<alpha = 0.3, transB = 1>(x, x)",
        "FusedMatMul<transA = 1>(x, x)",
        "SkipLayerNormalization(x, skip, g)",
    ],
)
def test_one_output(check, node):
    check(
        f"(float[n, t, 8] x, float[n, t, 8] skip) => (float[] y) {{ y = com.microsoft.{node} }}",
        {"n": 2, "t": 5},
        g=(8,),
        b=(8,),
    )


@pytest.mark.parametrize(
    "node",
    [
        "SkipLayerNormalization<epsilon = 0.1>(x, skip, g, b, c)",
        "SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, skip, g, c)",
    ],
)
def test_skip_normalization_gives_its_sum(check, node):
    check(
        f"""(float[n, t, 8] x, float[n, t, 8] skip) => (float[] y, float[] sum) {{
          y, "", "", sum = com.microsoft.{node}
        }}""",
        {"n": 2, "t": 5},
        g=(8,),
        b=(8,),
        c=(8,),
    )


@pytest.mark.parametrize(
    ("attributes", "shape", "mask"),
    [
        ("", "n, t", MASK),
        (", unidirectional = 1, scale = 0.2", "n, t", MASK),
        (", qkv_hidden_sizes = [6, 6, 12], mask_filter_value = -2.0", "n", [5, 3]),
        ("", "4", [5, 4, 2, 1]),
        ("", "2, t, u", np.tril(np.ones((2, 5, 5)))),
    ],
)
def test_attention(check, attributes, shape, mask):
    check(
        f"""(float[2, t, 8] x, int32[{shape}] mask, float[1, 2, 5, 5] extra) => (float[] y) {{
          y = com.microsoft.Attention<num_heads = 2 {attributes}>(x, w, b, mask, , extra)
        }}""",
        {"t": 5, "mask": mask},
        w=(8, 24),
        b=(24,),
    )


def test_attention_with_a_past(check):
    check(
        """(float[n, t, 8] x, float[2, n, 2, p, 4] past) => (float[] y, float[] present) {
          y, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, b, , past)
        }""",
        {"n": 2, "t": 3, "p": 4},
        w=(8, 24),
        b=(24,),
    )


def test_multi_head_attention(check):
    check(
        """(float[n, t, 8] q, float[n, u, 8] k, float[n, u, 8] v, int32[n, 5] mask,
            float[n, 2, 2, 4] old_k, float[n, 2, 2, 4] old_v)
           => (float[] y, float[] all_k, float[] all_v) {
          y, all_k, all_v = com.microsoft.MultiHeadAttention<num_heads = 2>(
              q, k, v, b, mask, , old_k, old_v)
        }""",
        {"n": 2, "t": 4, "u": 3, "mask": MASK},
        b=(24,),
    )


def test_fused_bert_layer(check):
    check(
        """(int32[n, t] ids, int32[n, t] segments, int32[n, t] mask) => (float[] y) {
          x, lengths = com.microsoft.EmbedLayerNormalization(
              ids, segments, words, places, kinds, g, c, mask)
          attended = com.microsoft.Attention<num_heads = 2>(x, w, b, lengths)
          y = com.microsoft.SkipLayerNormalization(attended, x, g, c)
        }""",
        {"ids": np.arange(10).reshape(2, 5), "segments": MASK[::-1], "mask": MASK},
        words=(10, 8),
        places=(16, 8),
        kinds=(2, 8),
        g=(8,),
        c=(8,),
        w=(8, 24),
        b=(24,),
    )
