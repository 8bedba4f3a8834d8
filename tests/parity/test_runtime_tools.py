"""Files that ONNX Runtime's optimiser and quantizers write, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper
from onnxruntime.quantization import QuantType, quantize_dynamic

from tests.parity.graphs import assert_agrees, make_inputs, make_model, save
from tests.parity.runner import CONTEXTS, Refused, relative_l2, run, run_oracle

LEVELS = onnxruntime.GraphOptimizationLevel
SIZES = {"n": 2, "t": 5}


def optimised(path, level=LEVELS.ORT_ENABLE_EXTENDED):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(path.with_name("optimised.onnx"))
    onnxruntime.InferenceSession(path, options)
    return path.with_name("optimised.onnx")


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


def octets(*shape, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8).view(dtype)


@pytest.fixture
def check_optimised(tmp_path):
    """The optimised file must hold `fused`, and give the original's answer."""

    def compare(text, fused, **constants):
        model = make_model(text, **constants)
        path = save(model, tmp_path)
        inputs = make_inputs(model, SIZES)
        assert fused in operators(optimised(path))
        assert_agrees(optimised(path), inputs, run_oracle(path, inputs))

    return compare


SHARED = ["Relu(z)", "Tanh(z)", "Sigmoid(z)", "LeakyRelu<alpha = 0.3>(z)", "HardSigmoid(z)"]


@pytest.mark.parametrize("activation", [*SHARED, "Clip(z, low, high)"])
def test_fused_convolutions(check_optimised, activation):
    text = f"""(float[n, 4, 7, 6] x) => (float[] y) {{
      z = Conv<group = 2, pads = [1, 0, 1, 2], strides = [2, 1]>(x, w, b)
      y = {activation}
    }}"""
    check_optimised(text, "FusedConv", w=(6, 2, 3, 3), b=(6,), low=-0.5, high=2.0)


def test_a_fused_convolution_adds_before_its_activation(check):
    text = """(float[n, 4, 5, 5] x, float[n, 6, 3, 3] z) => (float[] y) {
      y = com.microsoft.FusedConv<activation = "Relu">(x, w, b, z)
    }"""
    check(text, SIZES, w=(6, 4, 3, 3), b=(6,))


@pytest.mark.parametrize(
    "activation",
    [
        *SHARED,
        "Elu<alpha = 0.7>(z)",
        "Selu<gamma = 1.2>(z)",
        "Softplus(z)",
        "Softsign(z)",
        "ThresholdedRelu<alpha = 0.4>(z)",
    ],
)
def test_fused_dense_layers(check_optimised, activation):
    text = f"""(float[n, 8] x) => (float[] y) {{
      z = Gemm<alpha = 0.5, beta = 2.0, transB = 1>(x, w, b)
      y = {activation}
    }}"""
    check_optimised(text, "FusedGemm", w=(6, 8), b=(6,))


@pytest.mark.parametrize(("left", "right"), [("1, 2, 0, 3", "1, 2, 3, 0"), ("1, 2, 3, 0",) * 2])
def test_products_with_their_batch_inside(check_optimised, left, right):
    text = f"""(float[4, n, 3, 4] a, float[4, n, 3, 4] b) => (float[] y) {{
      left = Transpose<perm = [{left}]>(a)
      right = Transpose<perm = [{right}]>(b)
      y = MatMul(left, right)
    }}"""
    check_optimised(text, "FusedMatMul")


def test_a_channels_last_pool(check):
    text = """(uint8[2, 7, 6, 3] x) => (uint8[] y) {
      y = com.microsoft.NhwcMaxPool<kernel_shape = [3, 2], strides = [2, 2], ceil_mode = 1>(x)
    }"""
    check(text, {"x": octets(2, 7, 6, 3)})


def test_a_file_for_one_machine_is_refused_with_the_way_to_save_it(tmp_path):
    model = make_model("(float[1, 32, 8, 8] x) => (float[] y) { y = Conv(x, w) }", w=(32, 32, 3, 3))
    path = optimised(save(model, tmp_path), LEVELS.ORT_ENABLE_ALL)
    if "ReorderOutput" not in operators(path):
        pytest.skip("ONNX Runtime has no layout of its own for this processor")
    with pytest.raises(Refused, match="save it with ORT_ENABLE_EXTENDED"):
        run(path, make_inputs(model, {}), "cpu")


@pytest.fixture
def check_quantized(tmp_path):
    """Our distance from ONNX Runtime must be a small part of what quantizing costs."""

    def compare(text, made, given, options, **constants):
        model = make_model(text, **constants)
        for port in model.graph.output:
            port.type.tensor_type.ClearField("shape")
        original = save(model, tmp_path)
        path = tmp_path / "quantized.onnx"
        # Full 8-bit weights saturate in ONNX Runtime on processors without VNNI.
        quantize_dynamic(
            original,
            path,
            reduce_range=True,
            extra_options={"DefaultTensorType": TensorProto.FLOAT},
            **options,
        )
        assert made in operators(path)
        inputs = make_inputs(model, given)
        expected = run_oracle(path, inputs)
        loss = relative_l2(expected, run_oracle(original, inputs))
        for context in CONTEXTS:
            assert relative_l2(run(path, inputs, context), expected) < loss / 100

    return compare


QUANTISERS = [{}, {"per_channel": True}, {"weight_type": QuantType.QUInt8}]


@pytest.mark.parametrize("options", QUANTISERS)
@pytest.mark.parametrize(("direction", "count"), [("forward", 1), ("bidirectional", 2)])
def test_a_quantized_lstm(check_quantized, direction, count, options):
    text = f"""(float[t, n, 8] x, float[{count}, n, 6] h) => (float[] y, float[] s, float[] c) {{
      y, s, c = LSTM<hidden_size = 6, direction = "{direction}">(x, w, r, b, "", h, h)
    }}"""
    weights = {"w": (count, 24, 8), "r": (count, 24, 6), "b": (count, 48)}
    check_quantized(text, "DynamicQuantizeLSTM", SIZES, options, **weights)


@pytest.mark.parametrize("options", QUANTISERS)
def test_quantized_attention(check_quantized, options):
    text = """(float[n, t, 8] x, int32[n] ends) => (float[] y) {
      y = com.microsoft.Attention<num_heads = 2>(x, w, b, ends)
    }"""
    check_quantized(text, "QAttention", SIZES | {"ends": [5, 3]}, options, w=(8, 24), b=(24,))


def test_quantized_embeddings(check_quantized):
    text = """(int32[n, t] ids, int32[n, t] kinds, int32[n, t] mask) => (float[] y, int32[] ends) {
      y, ends = com.microsoft.EmbedLayerNormalization(ids, kinds, w, p, k, g, b, mask)
    }"""
    given = {"ids": [[3, 0, 9], [1, 1, 7]], "kinds": np.eye(2, 3), "mask": np.tri(2, 3, 1)}
    tables = {"w": (10, 8), "p": (4, 8), "k": (2, 8), "g": (8,), "b": (8,)}
    check_quantized(text, "QEmbedLayerNormalization", given, {}, **tables)


def few_bit_product(bits=4, block=16, zeros="", order="", dtype="float"):
    """A model whose 70 inputs end in a part of a block."""
    blocks = -(-70 // block)
    real = np.float32 if dtype == "float" else np.float16
    constants = {
        "w": octets(6, blocks, block * bits // 8),
        "scales": ((octets(6, blocks) - 99.0) / 2**bits / 100).astype(real),
        "bias": np.arange(6, dtype=real),
        "packed": octets(6, -(-blocks * bits // 8)),
        "plain": (octets(6, blocks) / 256 * 2**bits).astype(real),
        "order": np.random.default_rng(0).permutation(70).astype(np.int32) // block,
    }
    text = f"""({dtype}[n, t, 70] x) => ({dtype}[] y) {{
      y = com.microsoft.MatMulNBits<K = 70, N = 6, bits = {bits}, block_size = {block}>(
        x, w, scales, "{zeros}", "{order}", bias)
    }}"""
    return make_model(text, **constants)


@pytest.mark.parametrize(
    "case",
    [
        *[(bits, 16, zeros) for bits in (2, 4, 8) for zeros in ("", "packed")],
        (4, 32, "plain"),
        (4, 128, "packed"),
        (4, 16, "plain", "order"),
    ],
    ids=str,
)
def test_products_of_a_few_bits(tmp_path, case):
    model = few_bit_product(*case)
    assert_agrees(save(model, tmp_path), make_inputs(model, SIZES))


def test_a_half_precision_product_of_a_few_bits(tmp_path):
    model = few_bit_product(dtype="float16")
    path, inputs = save(model, tmp_path), make_inputs(model, SIZES)
    assert relative_l2(run(path, inputs, "cpu"), run_oracle(path, inputs)) < 2**-10


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("K", 81, '"B" must hold 288 elements'),
        ("N", -1, '"N" and "K"'),
        ("bits", 3, '"bits" must be 2, 4 or 8'),
        ("block_size", 24, "a power of 2"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, name, value, said):
    model = few_bit_product()
    next(each for each in model.graph.node[0].attribute if each.name == name).i = value
    with pytest.raises(Refused, match=said):
        run(save(model, tmp_path), make_inputs(model, SIZES), "cpu")


@pytest.mark.parametrize("kind", [0, 1])
def test_bitsandbytes_products(check, kind):
    text = f"""(float[n, 21] x) => (float[] y) {{
      y = com.microsoft.MatMulBnb4<K = 21, N = 7, block_size = 16, quant_type = {kind}>(x, w, most)
    }}"""
    check(text, SIZES, w=octets(74), most=(10,))


def few_bit_table(attributes, has_zeros, **constants):
    text = f"""(int64[2, 2] ids) => (float[] y) {{
      y = com.microsoft.GatherBlockQuantized<block_size = 16, {attributes}>(
        table, ids, scales{", zeros" if has_zeros else ""})
    }}"""
    return make_model(text, 21, **constants)


IDS = {"ids": np.int64([[4, 0], [-1, 17]])}


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_tables_of_packed_bytes(tmp_path, bits, zeros):
    stored = {"table": octets(20, 48 * bits // 8), "scales": (20, 3)}
    model = few_bit_table(f"bits = {bits}", zeros, zeros=octets(20, -(-3 * bits // 8)), **stored)
    assert_agrees(save(model, tmp_path), IDS)


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize(("gathered", "blocked"), [(0, 1), (1, 0), (0, 0)])
def test_tables_of_4_bit_elements(tmp_path, gathered, blocked, kind, zeros):
    blocks = (2, 36) if blocked == 0 else (20, 3)
    axes = f"gather_axis = {gathered}, quantize_axis = {blocked}"
    model = few_bit_table(axes, zeros, scales=blocks)
    for name, shape in {"table": (20, 36), "zeros": blocks}.items():
        data = octets(shape[0] * shape[1] // 2).tobytes()
        model.graph.initializer.append(helper.make_tensor(name, kind, shape, data, raw=True))
    assert_agrees(save(model, tmp_path), IDS)


def small_models():
    """For the fuzzer to start from."""
    yield few_bit_product(zeros="packed", order="order")
    yield few_bit_table("bits = 4", True, table=octets(2, 16), scales=(2, 2), zeros=octets(2, 1))
    for node, constants in {
        'FusedConv<activation = "Clip", activation_params = [0.0, 6.0]>(x, w)': {"w": (2, 2, 1)},
        "FusedMatMul<transBatchA = 1, transB = 1>(x, x)": {},
        "MatMulBnb4<K = 2, N = 1, block_size = 16, quant_type = 1>(x, w, s)": {
            "w": octets(1),
            "s": (1,),
        },
        'DynamicQuantizeLSTM<hidden_size = 2>(x, w, w, "", "", "", "", "", s, z, s, z)': {
            "w": octets(1, 2, 8),
            "s": (1,),
            "z": octets(1),
        },
    }.items():
        text = f"(float[2, 2, 2] x) => (float[] y) {{ y = com.microsoft.{node} }}"
        yield make_model(text, **constants)
