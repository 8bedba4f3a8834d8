"""Tiny models whose answers show exactly which pixels they were given."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

SIDE = 16
LANDMARKS = np.float32([[30, 34], [52, 30], [43, 45], [36, 58], [54, 54]])
# Box, score and class, in a picture of 100x100.
OBJECTS = np.float32([[10, 20, 60, 70, 0.9, 0], [50, 10, 90, 30, 0.8, 1], [70, 70, 76, 90, 0.4, 0]])
CLASSES = ["cat", "dog"]
PLAIN = {"resize": "stretch", "filter": "plain_bilinear"}


def configure(folder, **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "inferry.json").write_text(json.dumps(config))
    return folder


def save(folder, nodes, shape, outputs, weights):
    """The input is `x`. `outputs` has the shape of each."""
    values = [
        [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)
            for name, dims in ends.items()
        ]
        for ends in ({"x": shape}, outputs)
    ]
    constants = [numpy_helper.from_array(np.asarray(a), name) for name, a in weights.items()]
    steps = [
        helper.make_node(op, ins.split(), [out], **dict(*rest)) for op, ins, out, *rest in nodes
    ]
    graph = helper.make_graph(steps, "test", *values, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    return folder


def constant_outputs(folder, side, outputs, batch="n"):
    """Gives each of `outputs` for any picture but a black one, for which it gives zeros."""
    nodes = [("Flatten", "x", "flat"), ("ReduceMax", "flat", "most", {"axes": [1]})]
    nodes.append(("Sign", "most", "lit"))
    weights, shapes = {}, {}
    for name, array in outputs.items():
        ones = [1] * array.ndim
        weights |= {
            f"{name}.all": np.float32(array),
            f"{name}.shape": np.int64([-1, *ones] if batch else ones),
        }
        nodes.append(("Reshape", f"lit {name}.shape", f"{name}.lit"))
        nodes.append(("Mul", f"{name}.lit {name}.all", name))
        shapes[name] = [batch, *array.shape] if batch else array.shape
    return save(folder, nodes, [batch or 1, 3, side, side], shapes, weights)


def detector(folder, rows=OBJECTS, labels=CLASSES, prototypes=None, **keys):
    outputs = {"rows": np.float32(rows)} | ({} if prototypes is None else {"maps": prototypes})
    constant_outputs(folder, 100, outputs)
    return configure(
        folder, label_names=labels, image=PLAIN, detector={"head": "yolo_end_to_end", **keys}
    )


def pixels(folder, side=SIDE, **config):
    """Embeds a picture as its resized pixels."""
    save(folder, [("Flatten", "x", "y")], ["n", 3, side, side], {"y": ["n", 3 * side * side]}, {})
    return configure(folder, **(config or {"image": PLAIN, "embedder": {}}))


def as_picture(embedding):
    side = round((len(embedding) / 3) ** 0.5)
    return np.reshape(embedding, (3, side, side)).transpose(1, 2, 0)


def colours(folder, labels=("red", "green", "blue"), **keys):
    """Its logits are a tenth of each channel's mean."""
    nodes = [("ReduceMean", "x", "y", {"axes": [2, 3], "keepdims": 0})]
    save(folder, nodes, ["n", 3, SIDE, SIDE], {"y": ["n", 3]}, {})
    return configure(folder, label_names=labels, image={**PLAIN, "std": [10]}, classifier=keys)


def pipeline(folder, *steps):
    return configure(folder, pipeline=[{"model": s} if isinstance(s, str) else s for s in steps])
