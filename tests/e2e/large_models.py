"""Models that take much memory and little time, with what NumPy or ONNX Runtime answers.

photo   pixels f32[batch, 3, h, w] -> y, with about 160 bytes of arena a pixel
table   ids i64[n] -> rows f32[n, 1024], from one large tensor
layers  x f32[batch, 512] -> y, through many matrices of 1 MiB
tiles   x f32[batch, 64] -> y, through many matrices too small to be deferred or reserved singly
folded  ids i64[n] -> rows f32[n, 1024], from a small file whose constants unfold at load
shifted x f32[batch, n] -> y = x + 1
square  x f32[1, n] -> y f32[n], by way of an n by n running sum
largest x f32[batch, n] -> y f32[batch, 3], with 16 bytes of a kernel's scratch for each of n
"""

import io

import numpy as np
from onnx import TensorProto
from PIL import Image

from tests.e2e.generated_models import node, save, value

ROW = 1024
ROWS_PER_MIB = 256
WIDTH = 512
TILE_WIDTH = 64
_IDS, _ROWS = value("ids", ["n"], TensorProto.INT64), value("rows", ["n", ROW])


def photo(folder):
    nodes = [
        node("Conv", ["pixels", "filters"], ["features"]),
        node("MaxPool", ["features"], ["peaks"], kernel_shape=[2, 2]),
        node("AveragePool", ["peaks"], ["y"], kernel_shape=[16, 16], strides=[16, 16]),
    ]
    filters = np.random.default_rng(0).uniform(0, 0.01, (32, 3, 1, 1)).astype(np.float32)
    inputs, outputs = [value("pixels", ["batch", 3, "h", "w"])], [value("y", None)]
    config = {"image": {"layout": "NCHW", "resize": "none", "channels": "RGB"}}
    return save(folder, nodes, inputs, outputs, {"filters": filters}, config)


def photograph(oracle, seed, width, height):
    """A JPEG, and what `photo` makes of it."""
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(coarse).resize((width, height), Image.BILINEAR).save(file, "JPEG")
    pixels = np.asarray(Image.open(file), np.float32).transpose(2, 0, 1)
    return file.getvalue(), oracle.run("photo", pixels=pixels[None])


def rows_at(ids):
    """Of `table` and `folded`."""
    return ids.astype(np.float32)[:, None] + np.arange(ROW, dtype=np.float32)


def table(folder, mebibytes):
    weights = {"table": rows_at(np.arange(mebibytes * ROWS_PER_MIB))}
    return save(folder, [node("Gather", ["table", "ids"], ["rows"])], [_IDS], [_ROWS], weights)


def folded(folder, mebibytes):
    parts = [f"part{i}" for i in range(mebibytes)]
    nodes = [node("Add", ["first", f"{part}_start"], [part]) for part in parts]
    nodes += [node("Concat", parts, ["table"], axis=0), node("Gather", ["table", "ids"], ["rows"])]
    weights = {f"{part}_start": np.float32(i * ROWS_PER_MIB) for i, part in enumerate(parts)}
    weights["first"] = rows_at(np.arange(ROWS_PER_MIB))
    return save(folder, nodes, [_IDS], [_ROWS], weights)


def layers(folder, mebibytes, width=WIDTH):
    """Layer i turns its input by i places."""
    eye = np.eye(width, dtype=np.float32)
    count = mebibytes * (WIDTH // width) ** 2
    weights = {f"w{i}": np.roll(eye, i, axis=1) for i in range(count)}
    names = ["x", *(f"x{i}" for i in range(1, count)), "y"]
    nodes = [node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(count)]
    x, y = (value(name, ["batch", width]) for name in "xy")
    return save(folder, nodes, [x], [y], weights)


def tiles(folder, mebibytes):
    return layers(folder, mebibytes, TILE_WIDTH)


def through_layers(x, mebibytes):
    """Or through `tiles`."""
    return np.roll(x, sum(range(mebibytes * (WIDTH // x.shape[1]) ** 2)), axis=1)


def largest(folder):
    nodes = [node("TopK", ["x", "k"], ["y", "places"])]
    return save(
        folder, nodes, [value("x", ["batch", "n"])], [value("y", None)], {"k": np.array([3])}
    )


def shifted(folder):
    x, y = (value(name, ["batch", "n"]) for name in "xy")
    return save(folder, [node("Add", ["x", "one"], ["y"])], [x], [y], {"one": np.float32(1)})


def square(folder):
    nodes = [
        node("Transpose", ["x"], ["column"]),
        node("Mul", ["x", "column"], ["products"]),
        node("CumSum", ["products", "one"], ["sums"]),
        node("ReduceMax", ["sums"], ["y"], axes=[1], keepdims=0),
    ]
    return save(folder, nodes, [value("x", [1, "n"])], [value("y", ["n"])], {"one": np.array(1)})
