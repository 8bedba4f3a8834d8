"""A small detector with YOLOv8's output and seeded weights, as an ONNX file. Needs only NumPy."""

import json

import numpy as np

SIDE, STRIDE, WIDTH, CLASSES = 640, 8, 32, 80
MIN_SCORE = 0.25
EDGES = ("x_min", "y_min", "x_max", "y_max")


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields):
    """Protobuf's encoding of pairs of a field's number and its value."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def node(kind, inputs, output, **attributes):
    fields = [*((1, name) for name in inputs), (2, output), (4, kind)]
    for name, value in attributes.items():
        values = [(20, 2), (3, value)] if name == "group" else [(20, 7), *((8, i) for i in value)]
        fields.append((5, message((1, name), *values)))
    return 1, message(*fields)


def weights(name, array):
    kind, array = (7, array) if array.dtype == np.int64 else (1, array.astype(np.float32))
    sizes = ((1, size) for size in array.shape)
    return 5, message(*sizes, (2, kind), (8, name), (9, array.tobytes()))


def port(name, *shape):
    sizes = [(1, message((2, "batch"))), *((1, message((1, size))) for size in shape)]
    return message((1, name), (2, message((1, message((1, 1), (2, message(*sizes)))))))


def save(folder):
    random = np.random.default_rng(0)

    def layer(name, source, shape, gain, bias=0.0, **attributes):
        filters = random.standard_normal(shape)
        # With a sum of 0, a filter ignores the brightness that all cells share.
        filters -= filters.mean((1, 2, 3), keepdims=True)
        return [
            weights(f"{name}.weight", filters * gain / np.prod(shape[1:]) ** 0.5),
            weights(f"{name}.bias", np.zeros(shape[0]) + bias),
            node("Conv", [source, f"{name}.weight", f"{name}.bias"], f"{name}.sum", **attributes),
            node("Sigmoid", [f"{name}.sum"], f"{name}.gate"),
            node("Mul", [f"{name}.sum", f"{name}.gate"], name),
        ]

    rows = 4 + CLASSES
    graph = message(
        *layer("stem", "images", (WIDTH, 3, STRIDE, STRIDE), 8, strides=[STRIDE] * 2),
        *layer("mix", "stem", (WIDTH, 1, 3, 3), 1.5, pads=[1] * 4, group=WIDTH),
        *layer("head", "mix", (rows, WIDTH, 1, 1), 1, np.where(np.arange(rows) < 4, 0, -5))[:-1],
        weights("shape", np.int64([0, rows, -1])),
        weights("scales", np.float32([SIDE, SIDE, 60, 60, *[1] * CLASSES])[:, None]),
        node("Reshape", ["head.gate", "shape"], "cells"),
        node("Mul", ["cells", "scales"], "output0"),
        (11, port("images", 3, SIDE, SIDE)),
        (12, port("output0", rows, (SIDE // STRIDE) ** 2)),
    )
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(message((1, 8), (7, graph), (8, message((2, 17)))))
    # Without suppression, a rounding error cannot change which of two boxes stays.
    head = {"head": "yolov8", "min_score": MIN_SCORE, "nms_iou": 1, "max_boxes": 1000}
    image = {"resize": "letterbox", "pad": 114, "std": 255}
    (folder / "inferry.json").write_text(json.dumps({"image": image, "detector": head}))


def error_between(boxes, others):
    """How far the farthest sure box of either side is from its nearest on the other."""
    sides = [
        np.float64([[*(box[edge] / SIDE for edge in EDGES), box["probability"]] for box in side])
        for side in (boxes, others)
    ]
    sure = [side[side[:, 4] > MIN_SCORE + 0.1] if len(side) else [] for side in sides]
    if not all(map(len, sure)):
        return np.inf
    return max(
        np.abs(ours[:, None] - theirs).max(2).min(1).max()
        for ours, theirs in zip(sure, sides[::-1], strict=True)
    )
