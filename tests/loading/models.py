"""Models whose weights are large enough to be deferred, and whose answers tell them apart."""

import numpy as np
import onnx
from onnx import TensorProto

from tests.e2e.generated_models import node, save, value

WIDTH = 512
X = np.random.default_rng(0).random((2, WIDTH), np.float32)
MIXED_INPUTS = {
    "pixels": X.reshape(2, 32, 4, 4).repeat(4, 2).repeat(4, 3),
    "ids": np.int64([3, 1999]),
}


def turner(folder, turn, mebibytes=1):
    """y is x, turned by `turn` places, through layers of 1 MiB."""
    eye = np.eye(WIDTH, dtype=np.float32)
    # The turns cancel but for the first, and no two layers are alike.
    turns = [turn - sum(range(1, mebibytes)), *range(1, mebibytes)]
    weights = {f"w{i}": np.roll(eye, each, axis=1) for i, each in enumerate(turns)}
    names = ["x", *(f"x{i}" for i in range(1, mebibytes)), "y"]
    nodes = [node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(mebibytes)]
    x, y = (value(name, ["batch", WIDTH]) for name in "xy")
    return save(folder, nodes, [x], [y], weights)


def levels(folder, mebibytes):
    """Passes whole numbers from 0 to 100 through int8 layers of 1 MiB, or more when packed."""
    weights = {"one": np.float32(1), "zero": np.uint8(0), "none": np.int8(0)}
    nodes = []
    for i in range(mebibytes):
        # The upper half of x is 0, so its weights can be anything.
        weights[f"w{i}"] = np.random.default_rng(i).integers(-30, 30, (1024, 1024), np.int8)
        weights[f"w{i}"][:WIDTH] = np.eye(WIDTH, 1024, dtype=np.int8)
        nodes += [
            node("QuantizeLinear", [f"x{i}", "one", "zero"], [f"q{i}"]),
            node("DequantizeLinear", [f"q{i}", "one", "zero"], [f"d{i}"]),
            node("DequantizeLinear", [f"w{i}", "one", "none"], [f"f{i}"]),
            node("MatMul", [f"d{i}", f"f{i}"], [f"x{i + 1}"]),
        ]
    ends = [[value(f"x{i}", ["n", 1024])] for i in (0, mebibytes)]
    return save(folder, nodes, *ends, weights)


def counter(folder, mebibytes):
    """y is the sum of the steps' x so far. Its state passes through layers of 1 MiB."""
    eye = np.eye(WIDTH, dtype=np.float32)
    weights = {f"w{i}": np.roll(eye, i, axis=1) for i in range(mebibytes)}
    nodes = [node("Add", ["before", "x"], ["y"]), node("Identity", ["y"], ["t0"])]
    nodes += [node("MatMul", [f"t{i}", f"w{i}"], [f"t{i + 1}"]) for i in range(mebibytes)]
    before, x, after, y = (value(n, ["n", WIDTH]) for n in ("before", "x", f"t{mebibytes}", "y"))
    config = {"state": [{"input": "before", "output": after.name}]}
    return save(folder, nodes, [before, x], [after, y], weights, config)


def assert_turns(client, model, turn):
    np.testing.assert_array_equal(client.predict(model, {"x": X})["y"], np.roll(X, turn, axis=1))


def mixed(folder, seed=0, external=False):
    """Each way in which weights are folded and packed, some in several parts."""
    random = np.random.default_rng(seed)

    def normal(*shape):
        return (random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))).astype(np.float32)

    weights = {"filters": normal(96, 32, 3, 3), "table": normal(2000, 96)}
    weights |= {name: random.uniform(0.5, 1.5, 96).astype(np.float32) for name in "sbmv"}
    weights |= {"halves": normal(1500, 96).T.astype(np.float16), "left": normal(500, 1500).T}
    weights |= {"right": normal(700, 1500).T, "both": normal(800, 1200)}
    weights |= {"half": np.float32(0.5), "from": np.int64([100]), "to": np.int64([790])}
    nodes = [
        node("Conv", ["pixels", "filters"], ["map"], pads=[1] * 4),
        node("BatchNormalization", ["map", *"sbmv"], ["normal"]),
        node("Relu", ["normal"], ["active"]),
        node("ReduceMean", ["active"], ["pooled"], axes=[2, 3], keepdims=0),
        node("Gather", ["table", "ids"], ["rows"]),
        node("Add", ["pooled", "rows"], ["sum"]),
        node("Cast", ["halves"], ["widened"], to=TensorProto.FLOAT),
        node("MatMul", ["sum", "widened"], ["wide"]),
        node("Concat", ["left", "right"], ["joined"], axis=1),
        node("MatMul", ["wide", "joined"], ["product"]),
        node("Mul", ["product", "half"], ["scaled"]),
        node("Slice", ["both", "from", "to"], ["some"]),
        node("Gemm", ["scaled", "some"], ["y"], transB=1),
    ]
    inputs = [value("pixels", ["n", 32, 16, 16]), value("ids", ["n"], TensorProto.INT64)]
    save(folder, nodes, inputs, [value("y", ["n", 690])], weights)
    if external:
        file = folder / "model.onnx"
        onnx.save(onnx.load(file), file, save_as_external_data=True, location="weights.bin")
    return folder
