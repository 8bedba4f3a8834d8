"""Small models with seeded weights, each in a folder of its own name.

classifier       pixels f32[batch, 3, 32, 32] -> logits f32[batch, 10]
detector         pixels f32[1, 3, 64, 64] -> scores f32[1, 16, 3], boxes f32[1, 16, 4]
detector-single  the same, but not batchable
detector-pairs   the same, not batchable, and with its batch fixed at 2
tinted           pixels f32[batch, 3, h, w], tint f32[batch, 3] -> colour, red
affine           x f32[batch, 4] -> y f32[batch, 3], total f32[batch]
lookup           ids i64[batch, length] -> vectors f32[batch, length, 8]
centred          x f32[rows, 4] -> y, less the mean of the rows, so not batchable
echo             an input [batch, 2] named after each element type -> NAME_out
slow             x f32[batch, length, 1] -> y f32[batch], at 4 MFLOP an element
"""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node as node

CLASSES = [f"class {i}" for i in range(9)] + ["crème brûlée"]
OBJECTS = ["ant", "bee", "cat"]
MIN_SCORE = 0.6
MEAN, STD = 128, 64
LOOKUP_ROWS = 50
ECHO_TYPES = {
    "f32": TensorProto.FLOAT,
    "f64": TensorProto.DOUBLE,
    "f16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    "i8": TensorProto.INT8,
    "i16": TensorProto.INT16,
    "i32": TensorProto.INT32,
    "i64": TensorProto.INT64,
    "u8": TensorProto.UINT8,
    "u16": TensorProto.UINT16,
    "u32": TensorProto.UINT32,
    "u64": TensorProto.UINT64,
    "bool": TensorProto.BOOL,
}
_IMAGE = {"resize": "stretch", "channels": "RGB", "mean": [MEAN] * 3, "std": [STD] * 3}


def value(name, shape, element_type=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, element_type, shape)


def save(folder, nodes, inputs, outputs, weights=None, config=None, labels=None):
    """Writes `folder`/model.onnx, with its inferry.json and labels if given."""
    constants = [numpy_helper.from_array(array, name) for name, array in (weights or {}).items()]
    graph = helper.make_graph(nodes, folder.name, inputs, outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    if labels:
        (folder / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
        config = {**config, "labels": "labels.txt"}
    if config:
        (folder / "inferry.json").write_text(json.dumps(config))
    return folder


def _random(*shape, scale=1.0):
    return (np.random.default_rng(shape).standard_normal(shape) * scale).astype(np.float32)


def classifier(folder, labels=CLASSES):
    nodes = [
        node("Conv", ["pixels", "filters"], ["features"], strides=[8, 8]),
        node("Relu", ["features"], ["active"]),
        node("Flatten", ["active"], ["flat"]),
        node("Gemm", ["flat", "dense", "bias"], ["logits"]),
    ]
    weights = {
        "filters": _random(4, 3, 8, 8, scale=0.07),
        "dense": _random(64, 10, scale=0.3),
        "bias": _random(10, scale=0.1),
    }
    inputs, outputs = [value("pixels", ["batch", 3, 32, 32])], [value("logits", ["batch", 10])]
    return save(folder, nodes, inputs, outputs, weights, {"image": _IMAGE}, labels)


def detector(folder, batch=1, batchable=True):
    """A box inside each cell of a 4x4 grid, so that no box suppresses another."""
    nodes = [
        # The second pair changes no value, but mixes the rows as far as any analysis can tell.
        *(
            [node("Identity", ["pixels"], ["same"])]
            if batchable
            else [
                node("ReduceMin", ["pixels"], ["least"], axes=[0]),
                node("Max", ["pixels", "least"], ["same"]),
            ]
        ),
        *_cell_values("class"),
        *_cell_values("offset"),
        node("Identity", ["class_values"], ["scores"]),
        node("Mul", ["offset_values", "reach"], ["offsets"]),
        node("Add", ["offsets", "cells"], ["boxes"]),
    ]
    cells = [[x, y, x + 0.7, y + 0.7] for y in range(4) for x in range(4)]
    weights = {
        "class_filters": _random(3, 3, 16, 16, scale=0.03),
        "class_shape": np.array([batch, 3, 16]),
        "offset_filters": _random(4, 3, 16, 16, scale=0.03),
        "offset_shape": np.array([batch, 4, 16]),
        "reach": np.array(0.3 / 4, np.float32),
        "cells": np.array(cells, np.float32) / 4,
    }
    inputs = [value("pixels", [batch, 3, 64, 64])]
    outputs = [value("scores", [batch, 16, 3]), value("boxes", [batch, 16, 4])]
    config = {"image": _IMAGE, "detector": {"head": "scores_boxes", "min_score": MIN_SCORE}}
    return save(folder, nodes, inputs, outputs, weights, config, OBJECTS)


def _cell_values(name):
    return [
        node("Conv", ["same", f"{name}_filters"], [f"{name}_map"], strides=[16, 16]),
        node("Reshape", [f"{name}_map", f"{name}_shape"], [f"{name}_flat"]),
        node("Transpose", [f"{name}_flat"], [f"{name}_rows"], perm=[0, 2, 1]),
        node("Sigmoid", [f"{name}_rows"], [f"{name}_values"]),
    ]


def tinted(folder):
    nodes = [
        node("ReduceMean", ["pixels"], ["mean"], axes=[2, 3], keepdims=0),
        node("Mul", ["mean", "tint"], ["colour"]),
        node("Gather", ["pixels", "zero"], ["red"], axis=1),
    ]
    inputs = [value("pixels", ["batch", 3, "h", "w"]), value("tint", ["batch", 3])]
    outputs = [value("colour", ["batch", 3]), value("red", ["batch", "h", "w"])]
    config = {"image": {"input": "pixels", "layout": "NCHW", "resize": "none", "channels": "RGB"}}
    return save(folder, nodes, inputs, outputs, {"zero": np.array(0)}, config)


def affine(folder):
    nodes = [
        node("Gemm", ["x", "matrix", "bias"], ["y"]),
        node("ReduceSum", ["x", "axis"], ["total"], keepdims=0),
    ]
    weights = {"matrix": _random(4, 3), "bias": _random(3), "axis": np.array([1])}
    outputs = [value("y", ["batch", 3]), value("total", ["batch"])]
    return save(folder, nodes, [value("x", ["batch", 4])], outputs, weights)


def lookup(folder):
    return save(
        folder,
        [node("Gather", ["table", "ids"], ["vectors"])],
        [value("ids", ["batch", "length"], TensorProto.INT64)],
        [value("vectors", ["batch", "length", 8])],
        {"table": _random(LOOKUP_ROWS, 8)},
    )


def centred(folder):
    nodes = [node("ReduceMean", ["x"], ["mean"], axes=[0]), node("Sub", ["x", "mean"], ["y"])]
    return save(folder, nodes, [value("x", ["rows", 4])], [value("y", ["rows", 4])])


def echo(folder):
    return save(
        folder,
        [node("Identity", [name], [f"{name}_out"]) for name in ECHO_TYPES],
        [value(name, ["batch", 2], code) for name, code in ECHO_TYPES.items()],
        [value(f"{name}_out", ["batch", 2], code) for name, code in ECHO_TYPES.items()],
    )


def slow(folder):
    nodes = [node("Mul", ["x", "spread"], ["h0"])]
    for i in range(8):
        nodes += [
            node("MatMul", [f"h{i}", "matrix"], [f"m{i}"]),
            node("Relu", [f"m{i}"], [f"h{i + 1}"]),
        ]
    nodes.append(node("ReduceMean", ["h8"], ["y"], axes=[1, 2], keepdims=0))
    weights = {"spread": _random(512), "matrix": _random(512, 512, scale=1 / 16)}
    inputs = [value("x", ["batch", "length", 1])]
    return save(folder, nodes, inputs, [value("y", ["batch"])], weights)


def relu(folder):
    """As little work as a model can be."""
    x, y = (value(name, ["batch", 16]) for name in "xy")
    return save(folder, [node("Relu", ["x"], ["y"])], [x], [y])


def spin(folder):
    """Counts to its input, one turn of a loop at a time."""
    truth, count = value("goes", [], TensorProto.BOOL), value("turn", [], TensorProto.INT64)
    steps = [node("Identity", ["goes"], ["goes_on"]), node("Add", ["sum", "one"], ["next"])]
    carried = [value("goes_on", [], TensorProto.BOOL), value("next", [1])]
    body = helper.make_graph(steps, "body", [count, truth, value("sum", [1])], carried)
    nodes = [node("Loop", ["turns", "", "zero"], ["total"], body=body)]
    weights = {"zero": np.zeros(1, np.float32), "one": np.ones(1, np.float32)}
    inputs = [value("turns", [], TensorProto.INT64)]
    return save(folder, nodes, inputs, [value("total", [1])], weights)


def suppression(folder):
    """Keeps nearly every box, and so takes minutes on `piled_boxes`."""
    nodes = [node("NonMaxSuppression", ["boxes", "scores", "most", "overlap"], ["kept"])]
    inputs = [value("boxes", [1, "count", 4]), value("scores", [1, 1, "count"])]
    weights = {"most": np.array([1 << 40]), "overlap": np.array([0.999], np.float32)}
    return save(folder, nodes, inputs, [value("kept", ["found", 3], TensorProto.INT64)], weights)


def piled_boxes(count=400_000):
    corners = np.random.default_rng(0).random((1, count, 4), np.float32)
    return {"boxes": corners + np.float32([0, 0, 1, 1]), "scores": corners[None, :, :, 0].copy()}


def write_all(repository):
    for write in (classifier, detector, tinted, affine, lookup, centred, echo, slow):
        write(repository / write.__name__)
    detector(repository / "detector-single", batchable=False)
    detector(repository / "detector-pairs", batch=2, batchable=False)
