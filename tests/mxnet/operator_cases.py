"""One-node MXNet graphs, by family. record_operators.py has MXNet work out their outputs.

It imports nothing but NumPy, of any version, so that it also runs beside MXNet.
"""

import json
import re
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("operator_outputs.npz")
SOURCES = Path(__file__).parents[2] / "engine/import/mxnet"


@dataclass(frozen=True)
class Input:
    shape: tuple
    low: float = -2
    high: float = 2
    dtype: str = "float32"
    given: tuple = ()
    # "data" is sent with the request, "arg" is in the .params file, and "label" is in neither.
    role: str = "data"

    def array(self, random):
        if self.given:
            return np.array(self.given, self.dtype).reshape(self.shape)
        return random.uniform(self.low, self.high, self.shape).astype(self.dtype)


def x(*shape, **options):
    return Input(shape, **options)


def w(*shape, **options):
    return Input(shape, role="arg", **{"low": -1, "high": 1, **options})


def label(*shape):
    return Input(shape, low=0, high=1, role="label")


def of(values, dtype="float32"):
    array = np.array(values)
    return Input(array.shape, dtype=dtype, given=tuple(array.ravel().tolist()))


@dataclass(frozen=True)
class Case:
    op: str
    inputs: tuple
    attributes: dict
    needs_fixed_shapes: bool = False

    @property
    def key(self):
        """Changes whenever the case does, so that a stale recording is noticed."""
        return f"{self.op}-{zlib.crc32(repr((self.inputs, self.attributes)).encode()):08x}"

    def __str__(self):
        return f"{self.op} {[(i.dtype, i.shape) for i in self.inputs]} {self.attributes}"

    def arrays(self):
        random = np.random.RandomState(0)
        return [spec.array(random) for spec in self.inputs]

    def nodes(self, name, first=0):
        """Its variables and then its operator, as nodes of a symbol from index `first` on."""
        names = [f"{name}_{i}" for i in range(len(self.inputs))]
        inputs = [[first + i, 0, 0] for i in range(len(names))]
        node = {"op": self.op, "name": name, "inputs": inputs, "attrs": self.attributes}
        return [*({"op": "null", "name": n, "inputs": []} for n in names), node]


def case(op, *inputs, fixed=False, **attributes):
    return Case(op, inputs, {name: str(value) for name, value in attributes.items()}, fixed)


def symbol(nodes, heads):
    variables = [i for i, node in enumerate(nodes) if node["op"] == "null"]
    version = {"mxnet_version": ["int", 10901]}
    return {"nodes": nodes, "arg_nodes": variables, "heads": heads, "attrs": version}


def listed_operators(family):
    """Each entry of the importer's table, as its name and then its aliases."""
    table = (SOURCES / f"ops_{family}.cc").read_text().split("kOperators =")[1].split("});")[0]
    return [names.split() for names in re.findall(r'"([^"]+)"', re.sub(r'"\s+"', "", table))]


def with_aliases(family, cases):
    """Adds a case for each alias that has none."""
    first = {c.op: c for c in reversed(cases)}
    return cases + [
        replace(first[name], op=alias)
        for name, *aliases in listed_operators(family)
        for alias in aliases
        if name in first and alias not in first
    ]


def save_recording(outputs):
    """Packs all arrays as one, since each member of an .npz costs more than most of them."""
    index = {key: [(a.dtype.name, a.shape) for a in arrays] for key, arrays in outputs.items()}
    data = b"".join(a.tobytes() for arrays in outputs.values() for a in arrays)
    text = json.dumps(index).encode()
    np.savez_compressed(RECORDING, index=bytearray(text), data=bytearray(data))


def load_recording():
    with np.load(RECORDING) as file:
        index, data = json.loads(file["index"].tobytes()), file["data"].tobytes()
    outputs, offset = {key: [] for key in index}, 0
    for key, types in index.items():
        for dtype, shape in types:
            array = np.frombuffer(data, dtype, int(np.prod(shape)), offset)
            outputs[key].append(array.reshape(shape))
            offset += array.nbytes
    return outputs


CUBE = x(2, 3, 4)
MAP = x(2, 3, 5, 6)
SMALL_MAP = x(1, 2, 3, 4)
POSITIVE = x(2, 3, low=0.1, high=4)
INTEGERS = of([[7, -7, 0], [3, -2, 12]], "int32")
TIES = of([[1, 3, 3, 0], [2, 2, -1, -1], [0, 5, 0, 5]])


def activation():
    kinds = ("relu", "sigmoid", "tanh", "softrelu", "softsign")
    yield from (case("Activation", of([-90, -3, -0.5, 0, 0.5, 3, 90]), act_type=k) for k in kinds)
    yield from (case(op, CUBE) for op in ("relu", "sigmoid", "tanh", "softsign", "hard_sigmoid"))
    yield case("hard_sigmoid", CUBE, alpha=0.7, beta=0.4)
    for kind in ("leaky", "elu", "gelu", "selu", "rrelu"):
        yield case("LeakyReLU", CUBE, act_type=kind)
        yield case("LeakyReLU", CUBE, act_type=kind, slope=0.6, lower_bound=0.2, upper_bound=0.7)
    yield from (case("LeakyReLU", CUBE, w(*s), act_type="prelu") for s in ((3,), (1,), (2, 3)))
    yield case("LeakyReLU", x(4), w(4), act_type="prelu")
    yield case("Dropout", CUBE, p=0.3, axes=(1,), cudnn_off=True)
    for op in ("softmax", "log_softmax", "softmin"):
        yield case(op, CUBE)
        yield case(op, CUBE, axis=1, temperature=2.5, dtype="float64")
    yield case("softmax", CUBE, of([[1, 3, 2, 0], [2, 2, 3, 1]], "int32"), axis=1, use_length=True)
    yield case("SoftmaxActivation", x(2, 5))
    yield case("SoftmaxActivation", CUBE)
    yield case("SoftmaxActivation", SMALL_MAP, mode="channel")


def arithmetic():
    anywhere = "abs arcsinh arctan cbrt cos cosh degrees erf exp expm1 negative radians rcbrt"
    for op in f"{anywhere} reciprocal sin sinh square tan".split():
        yield from (case(op, x(2, 3, dtype=t)) for t in ("float32", "float64"))
    yield from (case(op, POSITIVE) for op in ("log", "log10", "log1p", "log2", "rsqrt", "sqrt"))
    yield from (case(op, x(2, 3, low=-1, high=1)) for op in ("arccos", "arcsin", "arctanh"))
    yield case("arccosh", x(2, 3, low=1, high=9))
    yield from (case(op, of([1e-20, -1e-9, 3e-6, 2e-5])) for op in ("log1p", "expm1"))
    halves = of([-2.5, -1.5, -0.7, -0.5, 0, 0.49999997, 0.5, 1.5, 2.5, 2.6, 8388609])
    for op in ("ceil", "floor", "logical_not", "rint", "round", "sign", "trunc"):
        yield case(op, halves)
    yield from (case(op, INTEGERS) for op in ("abs", "negative", "square", "sign"))

    left, right = of([[1.5, -2, 0], [0, 3, -7.5]]), of([[1.5, 3, 2], [0, -2, 0.5]])
    shared = "equal greater greater_equal hypot lesser lesser_equal logical_and logical_or"
    shared = f"{shared} logical_xor maximum minimum mod not_equal".split()
    for op in shared:
        yield case(f"_{op}", left, right)
        yield case(f"broadcast_{op}", left, of([[0], [3]]))
    for op in ("add", "sub", "mul", "div"):
        yield case(f"elemwise_{op}", x(2, 3), POSITIVE)
        yield case(f"broadcast_{op}", x(2, 1, 3), x(2, 1))
    yield case("_power", POSITIVE, x(2, 3))
    yield case("broadcast_power", POSITIVE, x(1, 3))
    for op in ("div", "mod", "greater"):
        yield case(f"broadcast_{op}", of([[7], [-7]], "int64"), of([[2, -3]], "int64"))
    yield case("broadcast_mod", INTEGERS, of([[0], [5]], "int32"))
    for op in [*shared, "div", "minus", "mul", "plus", "rminus", "rmod"]:
        yield case(f"_{op}_scalar", left, scalar=1.5, is_int=False)
    yield from (case(f"_{op}_scalar", POSITIVE, scalar=1.5) for op in ("power", "rpower", "rdiv"))
    for op in ("div", "mul", "plus", "mod", "greater", "maximum"):
        yield case(f"_{op}_scalar", INTEGERS, scalar=2, is_int=True)
        yield case(f"_{op}_scalar", INTEGERS, scalar=2.5, is_int=False)
        yield case(f"_{op}_scalar", INTEGERS, scalar=2.5)
    yield case("_mod_scalar", left, scalar=0)

    yield from (case("Cast", x(5, low=0, high=99), dtype=t) for t in ("float16", "uint8", "int64"))
    yield case("Cast", x(5, low=-9, high=9), dtype="int32")
    yield case("amp_cast", x(5), dtype="float16")
    for narrow in (False, True):
        yield case("amp_multicast", x(3, dtype="float16"), x(2), num_outputs=2, cast_narrow=narrow)
    yield case("add_n", x(2, 3), x(2, 3), w(2, 3), num_args=3)
    yield case("clip", CUBE, a_min=-0.5, a_max=1)
    yield case("clip", CUBE, a_min="-inf", a_max="1e-1")
    yield case("smooth_l1", CUBE, scalar=1.3)
    yield case("_contrib_div_sqrt_dim", CUBE)


def convolution():
    picture = x(1, 4, 6, 7)
    yield case("Convolution", picture, w(2, 4, 3, 3), w(2), kernel=(3, 3), num_filter=2)
    window = {"kernel": "(3L, 2L)", "stride": "[2,1]", "pad": "(1, 2)", "dilate": "(1,2)"}
    grouped = {**window, "num_group": 2, "num_filter": 4}
    for op in ("Convolution", "Convolution_v1"):
        yield case(op, picture, w(4, 2, 3, 2), no_bias=1, workspace=64, cudnn_tune="off", **grouped)
    line = {"kernel": 3, "stride": "(2,)", "pad": (1,), "num_filter": 2, "layout": "NCW"}
    yield case("Convolution", x(2, 3, 7), w(2, 3, 3), w(2), **line)
    solid = {"kernel": (2, 3, 2), "stride": (1, 2, 2), "pad": (0, 1, 0), "num_filter": 2}
    yield case("Convolution", x(1, 2, 3, 4, 4), w(2, 2, 2, 3, 2), w(2), **solid)

    yield case("Deconvolution", SMALL_MAP, w(2, 2, 2, 2), kernel=(2, 2), num_filter=2)
    yield case("Deconvolution", x(1, 4, 3, 4), w(4, 2, 3, 2), w(4), no_bias=False, **grouped)
    square = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "num_filter": 1}
    yield case("Deconvolution", SMALL_MAP, w(2, 1, 3, 3), adj=(1, 0), target_shape=(0, 0), **square)
    yield case("Deconvolution", SMALL_MAP, w(2, 1, 3, 3), target_shape=(6, 6), **square)
    yield case("Deconvolution", x(2, 3, 4), w(3, 2, 3), adj=(1,), **line)
    yield case("Deconvolution", x(1, 2, 2, 2, 2), w(2, 2, 2, 3, 2), **solid)

    deformed = (x(1, 4, 4, 4), x(1, 24, 2, 6), x(1, 12, 2, 6), w(4, 2, 3, 2), w(4))
    op = "_contrib_ModulatedDeformableConvolution"
    yield case(op, *deformed, num_deformable_group=2, **grouped)

    yield case("im2col", SMALL_MAP, **window)
    yield case("im2col", x(2, 2, 3, 3), kernel=(2, 2))
    yield case("col2im", x(1, 8, 4), output_size=(3, 3), kernel=(2, 2))
    yield case("col2im", x(2, 12, 12), output_size=(3, 4), **window)
    yield case("Correlation", SMALL_MAP, SMALL_MAP, pad_size=1)
    patches = {"kernel_size": 3, "max_displacement": 3, "stride1": 2, "stride2": 2, "pad_size": 3}
    yield from (case("Correlation", MAP, MAP, is_multiply=m, **patches) for m in (True, False))


def generator():
    yield case("_zeros", shape=(2, 3), ctx="cpu(0)")
    yield case("_ones", shape=3, dtype="int32")
    yield case("_full", shape=(2, 1), value=2.5, dtype="float64")
    yield from (case(op, INTEGERS) for op in ("zeros_like", "ones_like"))
    yield case("_arange", start=4, stop=None)
    yield case("_arange", start=3, stop=-1, step=-0.75, repeat=2, infer_range=False)
    yield case("_arange", start=1, stop=8, step=3, dtype="int64")
    yield case("_contrib_arange_like", CUBE, start=1, step=0.5, repeat=2)
    yield case("_contrib_arange_like", CUBE, axis=-2, start=-1)
    yield from (case("_linspace", start=1, stop=3, num=5, endpoint=e) for e in (True, False))
    yield case("_eye", N=3)
    yield case("_eye", N=3, M=4, k=-1, dtype="int32")


def indexing():
    stray = of([[0, 2.9], [-1, 7]])
    yield case("Embedding", stray, w(4, 3), input_dim=4, output_dim=3, dtype="float32")
    yield case("take", CUBE, stray)
    yield from (case("take", CUBE, stray, axis=-2, mode=mode) for mode in ("clip", "wrap"))
    yield case("take", CUBE, of([3, 0], "int32"), axis=2, mode="raise")
    yield case("pick", x(3, 4), of([3, 0, 1]))
    yield case("batch_take", x(3, 4), of([3, 0, 1], "int32"))
    for mode in ("clip", "wrap"):
        yield case("pick", x(2, 3, 2), stray, axis=1, keepdims=True, mode=mode)
    yield case("pick", x(4), of([2]), axis=0)
    yield case("one_hot", stray, depth=3)
    yield case("one_hot", of([1, 0], "int32"), depth=3, on_value=8, off_value=-1, dtype="int32")
    yield case("gather_nd", CUBE, of([[[1, 0, 1]], [[2, 2, 0]]]), fixed=True)
    yield case("gather_nd", CUBE, of([[1, 0], [2, 1], [3, 0]], "int64"), fixed=True)
    yield case("scatter_nd", x(2, 2), of([[1, 0], [2, 1]]), shape=(2, 3, 2), fixed=True)
    yield case("where", of([[1, 0, -2], [0, 0.5, 0]]), x(2, 3), x(2, 3))
    yield case("where", of([0, 1], "int32"), x(2, 2), x(2, 2))


def loss():
    yield case("SoftmaxOutput", CUBE, label(2, 3, 4), grad_scale=2, normalization="valid")
    yield case("SoftmaxOutput", CUBE, label(2, 4), multi_output=True, use_ignore=True)
    yield case("SoftmaxOutput", CUBE, label(2, 3), preserve_shape=True, smooth_alpha=0.1)
    for kind in ("Linear", "Logistic", "MAE"):
        yield case(f"{kind}RegressionOutput", x(2, 3), label(2, 3), grad_scale=3)
    yield case("SVMOutput", x(2, 3), label(2), margin=2, use_linear=True)
    yield case("IdentityAttachKLSparseReg", x(2, 3), label(3), penalty=0.1, sparseness_target=0.3)
    yield case("MakeLoss", x(2, 3), grad_scale=2, valid_thresh=0.1, normalization="batch")
    yield case("BlockGrad", x(2, 3))
    scores = x(6, 3, 5)
    yield case("CTCLoss", scores, of([[1, 1, 4], [2, 3, 0], [4, 0, 0]]))
    yield case("CTCLoss", scores, of([[0, 0, 3], [2, -1, -1], [3, 1, -1]]), blank_label="last")
    labels = of([[1, 2, 2], [3, 1, 4], [4, 4, 1]])
    yield case("CTCLoss", scores, labels, of([6, 4, 5]), use_data_lengths=True)
    yield case("CTCLoss", scores, labels, of([3, 1, 2]), use_label_lengths=True)
    both = {"use_data_lengths": True, "use_label_lengths": True}
    yield case("CTCLoss", scores, labels, of([4, 2, 6]), of([3, 2, 1]), **both)
    yield case("CTCLoss", x(2, 2, 3), of([[1, 1], [1, 2]]))
    yield case("CTCLoss", x(3, 2, 3), of([[0, 0], [1, 0]]))


def matrix():
    yield case("FullyConnected", CUBE, w(5, 12), w(5), num_hidden=5)
    yield case("FullyConnected", CUBE, w(2, 4), num_hidden=2, no_bias="true", flatten="false")
    yield case("FullyConnected", x(2, 3), x(4, 3), x(4), num_hidden=4)
    yield case("dot", x(4), x(4))
    yield case("dot", x(3, 4), x(4))
    yield case("dot", CUBE, w(4, 2, 2))
    yield case("dot", CUBE, x(2, 3), transpose_a=True)
    yield case("dot", CUBE, x(3, 2, 2), transpose_a=True, transpose_b=True)
    yield case("batch_dot", CUBE, x(2, 4, 2))
    yield case("batch_dot", x(2, 1, 3, 4), x(2, 1, 2, 3), transpose_a=True, transpose_b=True)
    yield case("_linalg_gemm", CUBE, x(2, 2, 4), x(2, 3, 2), transpose_b=True, alpha=2, beta=-0.5)
    yield case("_linalg_gemm", x(3, 2, 4), x(4, 2, 2), x(3, 2, 2), axis=0)
    yield case("_linalg_gemm2", CUBE, x(2, 3, 2), transpose_a=True, alpha=0.5)
    yield case("_linalg_gemm2", x(3, 2, 1, 4), x(2, 2, 1, 4), axis=-4, transpose_b=True)
    yield from (case("_linalg_syrk", CUBE, transpose=t, alpha=1.5) for t in (False, True))
    square = x(2, 5, 5, low=1, high=2)
    for op, fixed in (("_linalg_trmm", False), ("_linalg_trsm", True)):
        yield case(op, square, x(2, 5, 2), fixed=fixed)
        yield case(op, square, x(2, 5, 2), lower=False, transpose=True, alpha=2, fixed=fixed)
        yield case(op, square, x(2, 2, 5), lower=False, rightside=True, fixed=fixed)
        yield case(op, square, x(2, 2, 5), transpose=True, rightside=True, fixed=fixed)
    for options in ({}, {"lower": False}, {"offset": 1}, {"offset": -2, "lower": False}):
        yield case("_linalg_maketrian", x(2, 6), fixed=True, **options)
        yield case("_linalg_extracttrian", x(2, 4, 4), **options)
    for k in (0, 2, -1):
        yield case("diag", x(3), k=k)
        yield case("diag", x(3, 4), k=k)
        yield case("diag", x(3, 2, 4), k=k, axis1=-1, axis2=0)
        yield case("_linalg_makediag", x(2, 2), offset=k)
        yield case("_linalg_extractdiag", x(2, 3, 3), offset=k)


def movement():
    yield case("Concat", CUBE, x(2, 1, 4), num_args=2)
    yield case("Concat", CUBE, w(2, 3, 1), CUBE, num_args=3, dim=-1)
    yield case("_rnn_param_concat", w(3), w(2), num_args=2, dim=0)
    yield case("stack", x(2, 3), x(2, 3), num_args=2)
    yield case("stack", x(2, 3), x(2, 3), num_args=2, axis=-1)
    yield case("SliceChannel", CUBE, num_outputs=3, squeeze_axis=1)
    yield case("SliceChannel", CUBE, num_outputs=2, axis=-1)
    yield case("SliceChannel", x(2), num_outputs=2, axis=0, squeeze_axis=True)
    yield case("_split_v2", CUBE, indices=(0, 1, 3), axis=2)
    yield case("_split_v2", CUBE, indices=(), sections=2, axis=0, squeeze_axis=True)
    yield case("slice", CUBE, begin=(0, 1), end=(1, None))
    yield case("slice", CUBE, begin="(None, -2L, 3)", end=(None, 9, 0), step=(-1, None, -2))
    yield case("slice", x(7), begin=(-6,), end=(-1,), step=(2,))
    yield case("slice", x(7), begin=(9,), end=(None,), step=(-3,))
    yield case("slice", x(7), begin=(2,), end=(2**31 - 1,), step="[]")
    yield case("slice_axis", CUBE, axis=1, begin=1, end=None)
    yield case("slice_axis", CUBE, axis=-1, begin=-3, end=-1)
    yield case("slice_like", CUBE, x(1, 2, 3))
    yield case("slice_like", w(1, 1, 4, 5, 2), SMALL_MAP, axes=(2, 3))
    yield case("slice_like", CUBE, x(1, 2, 3, 1), axes=(-1,))
    yield case("Crop", MAP, num_args=1, h_w=(2, 3), offset=(1, 2))
    yield case("Crop", MAP, x(2, 1, 2, 3), num_args=2, center_crop=True)
    for mode in ("constant", "edge", "reflect"):
        widths = (0, 0, 0, 0, 1, 2, 2, 0)
        yield case("Pad", SMALL_MAP, mode=mode, pad_width=widths, constant_value=1.5)
    yield case("Pad", x(1, 1, 2, 2, 2), mode="edge", pad_width=(0, 0, 0, 0, 1, 0, 0, 1, 1, 1))
    yield case("SwapAxis", CUBE, dim1=2)
    yield from (case("transpose", CUBE, axes=axes) for axes in ((), (1, 2, 0)))
    yield from (case("reverse", CUBE, axis=axis) for axis in (1, (0, 2)))
    yield from (case("repeat", x(2, 3), repeats=2, axis=axis) for axis in (None, 0, -1))
    yield from (case("tile", x(2, 3), reps=reps) for reps in ((2,), (2, 1), (2, 1, 2)))
    yield case("broadcast_axis", x(1, 2, 1), axis=(0, 2), size=(2, 3))
    yield case("broadcast_to", x(1, 2, 1), shape=(2, 0, 3))
    yield case("broadcast_like", x(1, 3, 1), CUBE)
    yield case("broadcast_like", x(1, 2), CUBE, lhs_axes=(0,), rhs_axes=(-1,))
    yield case("depth_to_space", x(1, 8, 2, 3), block_size=2)
    yield case("space_to_depth", x(1, 2, 4, 6), block_size=2)


def normalization():
    def statistics(size):
        return w(size), w(size), w(size), w(size, low=0.001, high=0.01)

    yield case("BatchNorm", SMALL_MAP, *statistics(2))
    for op in ("BatchNorm", "BatchNorm_v1"):
        yield case(op, SMALL_MAP, *statistics(2), fix_gamma=False, eps=0.02, momentum=0.5)
    yield case("BatchNorm", CUBE, *statistics(4), fix_gamma=0, axis=-1, use_global_stats=True)
    yield case("BatchNorm", x(2, 3), *statistics(3), output_mean_var=True)
    yield case("_contrib_SyncBatchNorm", SMALL_MAP, *statistics(2), key="a", ndev=1, fix_gamma=0)
    yield case("LayerNorm", CUBE, w(4), w(4))
    yield case("LayerNorm", CUBE, w(3), w(3), axis=1, eps=0.1, output_mean_var=True)
    yield case("GroupNorm", SMALL_MAP, w(1), w(1))
    yield case("GroupNorm", x(2, 4, 3), w(2), w(2), num_groups=2, eps=0.1, output_mean_var=True)
    yield case("InstanceNorm", x(2, 3, 4, low=0, high=0.1), w(3), w(3))
    yield case("InstanceNorm", SMALL_MAP, w(2), w(2), eps=0.1)
    yield case("L2Normalization", CUBE)
    yield from (case("L2Normalization", SMALL_MAP, mode=m, eps=0.5) for m in ("channel", "spatial"))
    yield case("LRN", x(1, 6, 2, 2, low=-50, high=50), nsize=5)
    yield case("LRN", x(1, 6, 2, 2), nsize=3, alpha=0.4, beta=0.6, knorm=1.5)


def ordering():
    for op in ("argmax", "argmin"):
        yield case(op, TIES, axis=1)
        yield case(op, CUBE)
        yield case(op, CUBE, keepdims=True)
        yield case(op, CUBE, axis=-2, keepdims=True)
        yield case(op, INTEGERS, axis=0)
    yield case("argmax_channel", TIES)
    for op in ("sort", "argsort"):
        yield case(op, CUBE)
        yield case(op, CUBE, axis=1, is_ascend=False)
        yield case(op, CUBE, axis=None)
    yield case("argsort", CUBE, dtype="int32")
    yield case("topk", CUBE)
    yield case("topk", CUBE, k=0, axis=0)
    for result in ("value", "indices", "both", "mask"):
        yield case("topk", CUBE, k=2, axis=1, ret_typ=result, is_ascend=True, dtype="int32")
        yield case("topk", CUBE, k=3, axis=None, ret_typ=result)


def pooling():
    picture = x(1, 2, 6, 7)
    windows = [
        {"kernel": (3, 2), "stride": (2, 3), "pad": (1, 0)},
        {"kernel": (3, 3), "stride": (2, 2), "pooling_convention": "full"},
        {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"},
        # The last window of these lies wholly in the padding and beyond.
        {"kernel": (2, 2), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"},
        {"kernel": (1, 1), "global_pool": True, "pad": (1, 1)},
    ]
    for window in windows:
        for kind in ("max", "avg", "sum"):
            yield case("Pooling", picture, pool_type=kind, **window)
            yield case("Pooling_v1", picture, pool_type=kind, **window)
        yield case("Pooling", picture, pool_type="avg", count_include_pad=False, **window)
        yield case("Pooling", picture, pool_type="lp", p_value=2, **window)
    yield from (case("Pooling", CUBE, pool_type="lp", p_value=p, kernel=(2,)) for p in (1, 3))
    same = {"pooling_convention": "same", "pad": (0, 0, 0)}
    yield case("Pooling", x(1, 2, 7), kernel=(4,), stride=(2,), **same)
    yield case("Pooling", x(1, 2, 8), kernel=(2,), stride=(3,), **same)
    for kind in ("max", "avg"):
        solid = {"kernel": (2, 2, 3), "stride": (1, 2, 2), "pad": (0, 1, 1)}
        yield case("Pooling", x(1, 2, 3, 4, 4), pool_type=kind, **solid)
        yield case("Pooling", x(1, 4, 5, 2), pool_type=kind, layout="NHWC", **windows[0])
        yield case("Pooling", CUBE, pool_type=kind, layout="NWC", global_pool=True)
    for size in ((), 2, (3, 7), (4, 3), (7, 2)):
        yield case("_contrib_AdaptiveAvgPooling2D", picture, output_size=size)


def reduction():
    holed = of([[1.5, np.nan, 2], [np.nan, np.nan, -3]])
    for op in ("sum", "mean", "prod", "max", "min"):
        yield case(op, CUBE, axis=-2)
        yield case(op, CUBE)
        yield case(op, CUBE, axis=(0, 2), keepdims=True)
        yield case(op, x(2, 3, 4, dtype="float64"), axis=-1, exclude=True)
    yield case("sum", CUBE, axis=(), exclude=True)
    yield case("sum", CUBE, axis=None, keepdims=True)
    yield case("sum", INTEGERS, axis=1)
    yield from (case(op, holed, axis=axis) for op in ("nansum", "nanprod") for axis in (0, None))
    yield case("norm", CUBE)
    yield case("norm", CUBE, ord=1, axis=1, keepdims=True)
    yield case("norm", CUBE, axis=(1, 2))
    yield case("norm", CUBE, axis=0, out_dtype="float32")
    yield case("moments", CUBE, axes=(1,))
    yield case("moments", CUBE, axes=(0, 2), keepdims=True)
    yield case("_np_cumsum", CUBE)
    yield case("_np_cumsum", CUBE, axis=1, dtype="float64")


def reshaping():
    codes = [(4, 0, 2), (6, 1, -1), (-2, 1), (2, -2), (-3, 4), (0, -3), (-4, 1, 2, -2), (-1,)]
    codes += [(2, -4, -1, 3, -2), (0, 0, -4, 2, -1), "(0L, -1L)"]
    yield from (case("Reshape", CUBE, shape=shape) for shape in codes)
    for shape in ((-1, 0), (-1, -3), (-2, 2, 2, -4)):
        yield case("Reshape", CUBE, shape=shape, reverse=True)
    yield case("Reshape", CUBE, target_shape=(3, 0))
    yield case("Reshape", CUBE, target_shape=(9, 0, 2), keep_highest=True, shape=())
    yield case("reshape_like", CUBE, x(6, 4))
    yield case("reshape_like", CUBE, x(5, 6, 2), lhs_begin=-2, rhs_begin=1, rhs_end=3)
    yield from (case("Flatten", data) for data in (CUBE, x(3)))
    yield from (case("expand_dims", x(2, 3), axis=axis) for axis in (1, -1))
    yield case("squeeze", x(1, 2, 1), axis=-1)
    yield from (case("squeeze", data) for data in (x(1, 2, 1), x(1, 1)))
    yield from (case(op, CUBE) for op in ("shape_array", "size_array", "_copy"))
    yield case("_identity_with_attr_like_rhs", x(3), x(3))
    yield case("cast_storage", x(2, 3), stype="default")


def sampling():
    nearest = {"sample_type": "nearest", "scale": 2}
    yield case("UpSampling", SMALL_MAP, num_args=1, **nearest)
    for mode in ("concat", "sum"):
        maps = (x(1, 2, 2, 4), x(1, 2, 1, 2))
        yield case("UpSampling", *maps, num_args=2, multi_input_mode=mode, **nearest)
    for scale, kernel in ((2, 4), (3, 5)):
        options = {"scale": scale, "num_filter": 2, "num_args": 2, "sample_type": "bilinear"}
        yield case("UpSampling", x(1, 2, 2, 3), w(2, 1, kernel, kernel), **options)
    op = "_contrib_BilinearResize2D"
    for align in (True, False):
        yield case(op, SMALL_MAP, height=5, width=3, align_corners=align)
        yield case(op, SMALL_MAP, height=1, width=6, align_corners=align)
    yield case(op, SMALL_MAP, scale_height=2, scale_width=0.8)
    yield case(op, SMALL_MAP, scale_height=1.5, scale_width=2, mode="odd_scale")
    yield case(op, SMALL_MAP, x(1, 1, 4, 2), mode="like")
    for mode in ("to_even_down", "to_even_up", "to_odd_down", "to_odd_up"):
        yield case(op, SMALL_MAP, mode=mode)
    affine = {"transform_type": "affine", "target_shape": (3, 4)}
    yield case("GridGenerator", x(2, 6), **affine)
    yield case("GridGenerator", x(2, 2, 3, 4), transform_type="warp")
    yield case("BilinearSampler", MAP, x(2, 2, 2, 3, low=-1.3, high=1.3))
    yield case(
        "SpatialTransformer", MAP, x(2, 6, low=-1, high=1), sampler_type="bilinear", **affine
    )


def rnn(mode, layers=1, directions=1, projection=None, **attributes):
    hidden, inputs, batch = 4, 3, 2
    gates = hidden * {"lstm": 4, "gru": 3}.get(mode, 1)
    state = projection or hidden
    widths = [inputs] + [state * directions] * (layers - 1)
    size = sum(gates * (width + state + 2) + (projection or 0) * hidden for width in widths)
    states = [x(layers * directions, batch, state)]
    if mode == "lstm":
        states.append(x(layers * directions, batch, hidden))
    attributes.update(num_layers=layers, bidirectional=directions == 2, projection_size=projection)
    tensors = (x(5, batch, inputs), w(size * directions), *states)
    return case("RNN", *tensors, mode=mode, state_size=hidden, **attributes)


def sequence():
    for mode in ("rnn_tanh", "rnn_relu", "gru", "lstm"):
        yield rnn(mode, lstm_state_clip_min=None, lstm_state_clip_nan=False)
        yield rnn(mode, layers=2, directions=2, state_outputs=True, p=0.5)
    yield rnn("lstm", projection=2, state_outputs=True)
    yield rnn("lstm", layers=2, directions=2, projection=2, state_outputs=True)
    for op in ("SequenceLast", "SequenceMask", "SequenceReverse"):
        yield case(op, x(4, 3, 2))
        yield case(op, x(4, 3, 2), of([2, 4, 1]), use_sequence_length=True)
    yield case("SequenceLast", CUBE, of([3, 1]), use_sequence_length=True, axis=1)
    yield case("SequenceMask", x(2, 3), of([0, 2]), use_sequence_length=True, axis=1, value=-1.5)


FAMILIES = {
    family.__name__: with_aliases(family.__name__, list(family()))
    for family in (
        *(activation, arithmetic, convolution, generator, indexing, loss, matrix, movement),
        *(normalization, ordering, pooling, reduction, reshaping, sampling, sequence),
    )
}

DRAWS = 20000


def random_cases():
    """Each draws DRAWS numbers along its last axis."""
    laws = {
        "uniform": {"low": -1, "high": 3},
        "normal": {"loc": 2, "scale": 0.5},
        "gamma": {"alpha": 2.5, "beta": 1.5},
        "exponential": {"lam": 4},
        "poisson": {"lam": 3.5},
        "negative_binomial": {"k": 3, "p": 0.4},
        "generalized_negative_binomial": {"mu": 2, "alpha": 0.3},
    }
    for name, parameters in laws.items():
        yield case(f"_random_{name}", shape=(DRAWS,), **parameters)
        yield case(f"_random_{name}", shape=(1, DRAWS), dtype="float64")
        yield case(f"_random_{name}_like", x(DRAWS), **parameters)
        tensors = [of([value, value * 2]) for value in parameters.values()]
        yield case(f"_sample_{name}", *tensors, shape=DRAWS)
    yield case("_random_randint", low=-3, high=5, shape=(DRAWS,))
    chances = of([[0.1, 0, 0.6, 0.3], [0.5, 0.25, 0.25, 0]])
    yield case("_sample_multinomial", chances, shape=DRAWS, get_prob=True)
    yield case("_shuffle", x(DRAWS))
    yield case("Dropout", x(2, DRAWS, low=1, high=2), p=0.3, mode="always", axes=(0,))


RANDOM_CASES = with_aliases("random", list(random_cases()))


def moments(draws):
    """The mean, deviation and mean distance from the mean of each row."""
    draws = draws.astype(np.float64)
    distance = np.abs(draws - draws.mean(-1, keepdims=True))
    return np.stack([draws.mean(-1), draws.std(-1), distance.mean(-1)])
