"""The kinds of Ultralytics export, and a stand-in for each.

A real export is under Ultralytics' licence, so none is kept here. Its stand-in has its metadata
and its shapes, but only moves seeded boxes by a few of the input's pixels. So its answer shows how
the picture was prepared and how the output was read.
"""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tests.tflite.files import Graph, Options, describe, fed, pack, result
from tests.tflite.metadata import with_files
from tests.vision.pictures import noise

EXPECTED = Path(__file__).with_name("expected.json")
CLASSES = 5
SIZE = (160, 192)
# By name: the network, and the arguments of its export.
EXPORTS = {
    "raw": ("yolo11n", {}),
    "dynamic": ("yolo11n", {"dynamic": True}),
    "with-nms": ("yolo11n", {"nms": True}),
    "end-to-end": ("yolo26n", {"nms": False}),
    "rt-detr": ("rtdetr-l", {"imgsz": (160, 160)}),
    "classifier": ("yolo11n-cls", {"imgsz": (64, 64)}),
    "oblong-classifier": ("yolo11n-cls", {"imgsz": (128, 224)}),
    "litert-raw": ("yolo11n", {"format": "litert"}),
    "litert-end-to-end": ("yolo26n", {"format": "litert", "nms": False}),
    "litert-classifier": ("yolo11n-cls", {"format": "litert", "imgsz": (64, 64)}),
}
# At a short side of 64, the crops of these leave 83 and 47 pixels, whose halves round up.
PICTURES = [noise(230, 100), noise(75, 131)]
KEPT_ROWS = 8


def pictures_of_size(height, width):
    """These need no resizing, whose rounding a seeded network would magnify."""
    return [noise(width, height - 41), noise(width - 70, height)]


def _boxes(export, rng):
    """The output for a black picture, and how far a white pixel moves each number."""
    metadata, shape = export["metadata"], export["output"]
    height, width = export["input"][2:]
    are_rows = shape[2] == 6
    count = shape[1] if are_rows else shape[2]
    sides = np.array([width, height] * 2)
    boxes = rng.uniform([0.1, 0.1, 0.03, 0.03], [0.9, 0.9, 0.1, 0.1], (count, 4)) * sides
    if are_rows and metadata["head"] != "RTDETRDecoder":
        boxes = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    is_litert = export["suffix"] == ".tflite"
    unit = sides if metadata["head"] == "RTDETRDecoder" or (is_litert and not are_rows) else 1
    scores, classes = np.linspace(0.99, 0.1, count), rng.integers(0, CLASSES, count)
    rest = np.c_[scores, classes] if are_rows else np.eye(CLASSES)[classes] * scores[:, None]
    base = np.hstack([boxes / unit, rest])
    reach = np.hstack([np.full((count, 4), 3) / unit, 0 * rest])
    return (base, reach) if are_rows else (base.T, reach.T)


def write_stand_in(export, folder):
    """`export` has the suffix, metadata and shapes of a real one."""
    rng = np.random.default_rng(0)
    classifies = len(export["output"]) == 2
    base, reach = (np.zeros(CLASSES), np.full(CLASSES, 3)) if classifies else _boxes(export, rng)
    # With the least padding, an input has half of the pixels or more.
    places = rng.integers(0, np.prod(export["input"]) // 2, base.shape, np.int32)
    write = _write_tflite if export["suffix"] == ".tflite" else _write_onnx
    folder.mkdir(parents=True)
    path = folder / f"model{export['suffix']}"
    write(path, export, places, np.float32(reach), np.float32(base))
    return path


def _write_onnx(path, export, places, reach, base):
    node = helper.make_node
    nodes = [
        node("Flatten", ["images"], ["flat"]),
        node("Gather", ["flat", "places"], ["picked"], axis=1),
        node("Mul", ["picked", "reach"], ["moves"]),
        node("Add", ["moves", "base"], ["sums"]),
        node("Softmax" if base.ndim == 1 else "Identity", ["sums"], ["output0"]),
    ]
    shapes = {"images": export["input"], "output0": export["output"]}
    if "'dynamic': True" in export["metadata"]["args"]:
        shapes = {"images": ["batch", 3, "height", "width"], "output0": ["batch", *base.shape]}
    ends = [[helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in shapes.items()]
    weights = {"places": places, "reach": reach, "base": base}
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "stand-in", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, export["metadata"])
    onnx.save(model, path)


def _write_tflite(path, export, places, reach, base):
    graph = Graph()
    flat = graph.add("RESHAPE", [fed(np.zeros(export["input"], np.float32)), [1, -1]])
    picked = graph.add("GATHER", [flat, places], Options("Gather", axis=1))
    moves = graph.add("MUL", [picked, reach], Options("Mul"))
    sums = graph.add("ADD", [moves, base], Options("Add"), result(shape=export["output"]))
    if base.ndim == 1:
        graph.add("SOFTMAX", [sums], Options("Softmax", beta=1), result(shape=export["output"]))
    files = {"metadata.json": json.dumps(export["metadata"])}
    path.write_bytes(with_files(pack(describe(graph)), files))
