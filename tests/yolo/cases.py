"""The kinds of Ultralytics export, and a stand-in for each.

A real export is under Ultralytics' licence, so none is kept here. Its stand-in has its metadata
and its shapes, but only moves seeded boxes by a few of the input's pixels. So its answer shows how
the picture was prepared and how the output was read.
"""

import ast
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
    "segment": ("yolo11n-seg", {}),
    "segment-end-to-end": ("yolo26n-seg", {"nms": False}),
    "pose": ("yolo11n-pose", {}),
    "pose-with-nms": ("yolo11n-pose", {"nms": True}),
    "obb": ("yolo11n-obb", {}),
    "obb-end-to-end": ("yolo26n-obb", {"nms": False}),
}
# These have only a stand-in: that of an ONNX export, as a TFLite file with its channels first, as
# from litert-torch, or last, as from TensorFlow.
CONVERTED = {
    f"{converter}-{name}": (name, converter == "tensorflow")
    for converter, names in [
        ("litert", ["segment", "pose", "obb"]),
        ("tensorflow", ["segment-end-to-end", "pose-with-nms", "obb-end-to-end"]),
    ]
    for name in names
}
KEYPOINTS = 17
EXTRA_VALUES = {"segment": 32, "pose": 3 * KEYPOINTS, "obb": 1}
# At a short side of 64, the crops of these leave 83 and 47 pixels, whose halves round up.
PICTURES = [noise(230, 100), noise(75, 131)]
KEPT_ROWS = 8
KEPT_SHAPES = 3


def pictures_of_size(height, width):
    """These need no resizing, whose rounding a seeded network would magnify."""
    return [noise(width, height - 41), noise(width - 70, height)]


def _has_channels_last(export):
    return export["input"][-1] == 3


def _extras(task, boxes, unit, rng):
    """`boxes` start with a point in pixels."""
    count = len(boxes)
    if task == "pose":
        places = boxes[:, None, :2] + rng.uniform(-30, 30, (count, KEYPOINTS, 2))
        return np.dstack([places / unit[:2], rng.random((count, KEYPOINTS))]).reshape(count, -1)
    if task == "obb":
        return rng.uniform(-np.pi / 4, 3 * np.pi / 4, (count, 1))
    return rng.standard_normal((count, EXTRA_VALUES.get(task, 0)))


def _prototypes(export, rng):
    """Waves, so that masks are blobs."""
    y, x = np.mgrid[: SIZE[0] // 4, : SIZE[1] // 4]
    waves = rng.uniform(-0.6, 0.6, (EXTRA_VALUES["segment"], 3))
    maps = np.float32([[np.sin(a * x + b * y + 9 * c) for a, b, c in waves]])
    return maps.transpose(0, 2, 3, 1).copy() if _has_channels_last(export) else maps


def _boxes(export, rng):
    """The output for a black picture, and how far a white pixel moves each number."""
    metadata, shape = export["metadata"], export["output"]
    height, width = export["input"][1:3] if _has_channels_last(export) else export["input"][2:]
    task = metadata["task"]
    are_rows = shape[2] == 6 + EXTRA_VALUES.get(task, 0)
    count = shape[1] if are_rows else shape[2]
    sides = np.array([width, height] * 2)
    most = 0.1 if task == "detect" else 0.4
    boxes = rng.uniform([0.1, 0.1, 0.03, 0.03], [0.9, 0.9, most, most], (count, 4)) * sides
    if are_rows and metadata["head"] != "RTDETRDecoder" and task != "obb":
        boxes = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    is_litert = export["suffix"] == ".tflite"
    in_fractions = is_litert and (not are_rows or _has_channels_last(export))
    unit = sides if metadata["head"] == "RTDETRDecoder" or in_fractions else np.ones(4)
    scores, classes = np.linspace(0.99, 0.1, count), rng.integers(0, CLASSES, count)
    rest = np.c_[scores, classes] if are_rows else np.eye(CLASSES)[classes] * scores[:, None]
    if task != "detect":
        rest = np.hstack([rest, _extras(task, boxes, unit, rng)])
    base = np.hstack([boxes / unit, rest])
    reach = np.hstack([np.full((count, 4), 3) / unit, 0 * rest])
    return (base, reach) if are_rows else (base.T, reach.T)


def converted(export, has_channels_last):
    """The description of an ONNX export as a TFLite file has it."""
    metadata = dict(export["metadata"])
    for key in {
        "stride",
        "batch",
        "imgsz",
        "names",
        "args",
        "channels",
        "end2end",
        "kpt_shape",
    } & set(metadata):
        metadata[key] = ast.literal_eval(metadata[key])
    metadata.pop("kpt_names", None)
    shape = [1, *SIZE, 3] if has_channels_last else export["input"]
    return {"suffix": ".tflite", "metadata": metadata, "input": shape, "output": export["output"]}


def run_lengths(mask):
    """COCO's counts for an array."""
    flat = np.r_[False, np.ravel(mask, "F") > 0]
    changes = np.flatnonzero(flat[1:] != flat[:-1])
    return np.diff(np.r_[0, changes, mask.size]).tolist()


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
    prototypes = _prototypes(export, rng) if export["metadata"]["task"] == "segment" else None
    write(path, export, places, np.float32(reach), np.float32(base), prototypes)
    return path


def _write_onnx(path, export, places, reach, base, prototypes):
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
    if prototypes is not None:
        weights.update(maps=prototypes, first=np.zeros([1, 1, 1], np.int64), zero=np.float32(0))
        nodes += [
            node("Gather", ["flat", "first"], ["corner"], axis=1),
            node("Mul", ["corner", "zero"], ["rows"]),
            node("Add", ["rows", "maps"], ["output1"]),
        ]
        shape = [shapes["images"][0], *prototypes.shape[1:]]
        ends[1].append(helper.make_tensor_value_info("output1", TensorProto.FLOAT, shape))
    constants = [numpy_helper.from_array(array, name) for name, array in weights.items()]
    graph = helper.make_graph(nodes, "stand-in", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, export["metadata"])
    onnx.save(model, path)


def _write_tflite(path, export, places, reach, base, prototypes):
    graph = Graph()
    flat = graph.add("RESHAPE", [fed(np.zeros(export["input"], np.float32)), [1, -1]])
    picked = graph.add("GATHER", [flat, places], Options("Gather", axis=1))
    moves = graph.add("MUL", [picked, reach], Options("Mul"))
    sums = graph.add("ADD", [moves, base], Options("Add"), result(shape=export["output"]))
    if base.ndim == 1:
        graph.add("SOFTMAX", [sums], Options("Softmax", beta=1), result(shape=export["output"]))
    if prototypes is not None:
        corner = graph.add("GATHER", [flat, [[[0]]]], Options("Gather", axis=1))
        rows = graph.add("MUL", [corner, np.float32(0)], Options("Mul"))
        maps = graph.add("ADD", [rows, prototypes], Options("Add"), result(shape=prototypes.shape))
        graph.giving(*([maps, sums] if _has_channels_last(export) else [sums, maps]))
    files = {"metadata.json": json.dumps(export["metadata"])}
    path.write_bytes(with_files(pack(describe(graph)), files))
