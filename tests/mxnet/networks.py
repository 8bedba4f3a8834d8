"""Seeded networks and inputs, alike for MXNet and for Inferry."""

import json
import os
import zlib
from pathlib import Path

import numpy as np

from tests.mxnet.checkpoints import Net, save

HERE = Path(__file__).parent
EXPECTED = HERE / "expected.npz"
PUBLIC = Path(os.environ.get("INFERRY_SHARED_DIR", HERE.parents[2] / "shared")) / "models/mxnet"

# The shape of the input, and the range of its values.
PUBLIC_MODELS = {
    "mtcnn-det1": ((1, 3, 27, 32), -1, 1),
    "mtcnn-det2": ((3, 3, 24, 24), -1, 1),
    "mtcnn-det3": ((2, 3, 48, 48), -1, 1),
    "lffd-head": ((1, 3, 72, 96), 0, 255),
    "mobileface-id-v3": ((2, 3, 112, 112), 0, 255),
    "symonly-ssd-sagemaker": ((2, 3, 96, 128), 0, 255),
    "symonly-gluoncv-yolo3-face": ((2, 96, 128, 3), 0, 255),
}
SIDE = 32


def random_for(name):
    """RandomState, because its numbers are the same in every NumPy."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def uniform(name, shape, low=0.0, high=1.0):
    return random_for(name).uniform(low, high, shape).astype(np.float32)


def seeded_weight(name, shape):
    """Values that keep a deep network's scores from saturating, and so from tying."""
    for words, low, high in [
        (["bn_data_moving_mean", "init_mean"], 110, 130),
        (["bn_data_moving_var"], 3000, 4000),
        (["init_scale"], 55, 60),
        (["anchor", "offset"], 4, 12),
        (["gamma", "_var"], 0.8, 1.2),
    ]:
        if any(word in name for word in words):
            return uniform(name, shape, low, high)
    bound = np.sqrt(3 / np.prod(shape[1:])) if len(shape) > 1 else 0.1
    return uniform(name, shape, -bound, bound)


def with_seeded_weights(symbol_file, shapes, folder):
    """The prefix of a checkpoint of that symbol. `shapes` is by "arg:NAME" and "aux:NAME"."""
    params = {name: seeded_weight(name, shape) for name, shape in shapes.items()}
    return save(folder / "seeded", json.loads(symbol_file.read_text()), params)


def picture(name="picture", height=SIDE, width=SIDE):
    return random_for(name).randint(0, 256, (height, width, 3)).astype(np.uint8)


def convolve(net, x, name, inputs, outputs, kernel, scale=1):
    weight = seeded_weight(name, (outputs, inputs, kernel, kernel)) * np.float32(scale)
    return net.add(
        "Convolution",
        *[x, net.weight(f"{name}_weight", weight)],
        name=name,
        kernel=(kernel, kernel),
        stride=(kernel, kernel),
        num_filter=outputs,
        no_bias=True,
    )


def training_ssd():
    """The shape of what SageMaker leaves: two classes, with targets and losses."""
    net = Net()
    add = net.add
    maps = convolve(net, net.input("data"), "trunk", 3, 8, 8, scale=1 / 100)

    def head(name, channels):
        predictions = convolve(net, maps, name, 8, channels, 1)
        return add("Flatten", add("transpose", predictions, axes=(0, 2, 3, 1)))

    places = head("places", 2 * 4)
    scores = add("Reshape", head("scores", 2 * 3), shape=(0, -1, 3))
    scores = add("transpose", scores, axes=(0, 2, 1))
    anchors = add("_contrib_MultiBoxPrior", maps, sizes=(0.4,), ratios=(1, 2))
    target, *_ = add("_contrib_MultiBoxTarget", anchors, net.input("label"), scores)
    wanted, mask, classes = ([target, output, 0] for output in range(3))
    probabilities = add("SoftmaxOutput", scores, classes, multi_output=True, use_ignore=True)
    error = add(
        "smooth_l1", add("elemwise_mul", mask, add("elemwise_sub", places, wanted)), scalar=1
    )
    found = add(
        "_contrib_MultiBoxDetection",
        *[probabilities, places, anchors],
        name="detection",
        nms_threshold=0.45,
        nms_topk=20,
    )
    losses = [add("MakeLoss", x) for x in (error, classes, found)]
    return net.symbol(probabilities, *losses), net.params


def gluon_trunk(net):
    x = net.input("data")
    for op, name in [("broadcast_sub", "init_mean"), ("broadcast_div", "init_scale")]:
        x = net.add(op, x, net.weight(name, seeded_weight(name, (1, 1, 1, 3))))
    return convolve(net, net.add("transpose", x, axes=(0, 3, 1, 2)), "trunk", 3, 6, 8)


def gluon_classifier():
    """Its pooling takes a picture of any size, and gives six scores."""
    net = Net()
    pooled = net.add("Pooling", gluon_trunk(net), global_pool=True, kernel=(1, 1), pool_type="max")
    return net.symbol(net.add("Flatten", pooled)), net.params


def gluon_detector():
    """The shape of a GluonCV export: preprocessing first, and ids, scores and boxes last."""
    net = Net()
    add = net.add
    x = gluon_trunk(net)
    rows = add("Reshape", add("transpose", add("sigmoid", x), axes=(0, 2, 3, 1)), shape=(0, -1, 6))
    for op, name, row in [
        ("broadcast_mul", "spread", [2, 1, 14, 14, 14, 14]),
        ("broadcast_add", "corner", [0, 0, 0, 0, 16, 16]),
    ]:
        rows = add(op, rows, net.weight(name, np.float32([[row]])))

    def columns(x, begin, end):
        return add("slice_axis", x, axis=-1, begin=begin, end=end)

    rows = add("Concat", add("floor", columns(rows, 0, 1)), columns(rows, 1, 6), dim=2, num_args=2)
    rows = add("_contrib_box_nms", rows, id_index=0, overlap_thresh=0.45, valid_thresh=0.3)
    return net.symbol(columns(rows, 0, 1), columns(rows, 1, 2), columns(rows, 2, 6)), net.params


def classifier():
    """Takes [N, 12], or anything else that flattens to it."""
    net = Net()
    data = net.input("data")
    weights = [net.weight(f"fc_{n}", seeded_weight(n, s)) for n, s in DENSE_SHAPES.items()]
    scores = net.add("FullyConnected", data, *weights, name="fc", num_hidden=3)
    head = net.add("SoftmaxOutput", scores, net.input("softmax_label"), name="softmax")
    return net.symbol(head), net.params


DENSE_SHAPES = {"weight": (3, 12), "bias": (3,)}
SAMPLES = uniform("samples", (2, 3, 2, 2))


def oldest_symbol():
    """As version 0.8 wrote it: `param` beside `attr`, no moving statistics, argmax's axis -1."""
    net = Net()
    inputs = [net.weight(f"bn_{n}", seeded_weight(n, (3,))) for n in ("gamma", "beta")]
    normal = net.add("BatchNorm", net.input("data"), *inputs, name="bn", fix_gamma=False)
    symbol = net.symbol(normal, net.add("argmax", normal, axis=-1))
    del symbol["attrs"]
    symbol["heads"] = [head[:2] for head in symbol["heads"]]
    for node in symbol["nodes"]:
        node.update(param=node.pop("attrs", {}), attr={"lr_mult": "2"}, backward_source_id=-1)
        node["inputs"] = [entry[:2] for entry in node["inputs"]]
    moving = {f"aux:{n}": seeded_weight(n, (3,)) for n in ("bn_moving_mean", "bn_moving_var")}
    return symbol, {**net.params, **moving}


def detections_of(outputs):
    """For each picture, the rows of class, score and box that are in use."""
    if len(outputs) > 1:
        columns = [x.reshape(*x.shape[:2], -1) for x in outputs[:3]]
        outputs = [np.concatenate(columns, axis=2)]
    return [rows[rows[:, 0] >= 0].astype(np.float64) for rows in outputs[0]]


def set_error(actual, expected):
    """The larger relative L2 error of scores and of boxes, with rows paired in any order.

    It is infinite unless both hold the same detections.
    """
    errors = []
    for ours, theirs in zip(detections_of(actual), detections_of(expected), strict=True):
        if len(ours) != len(theirs) or len(ours) == 0:
            return np.inf
        free = np.ones(len(ours), bool)
        paired = []
        for row in theirs:
            distances = np.linalg.norm(ours - row, axis=1)
            nearest = np.argmin(np.where(free & (ours[:, 0] == row[0]), distances, np.inf))
            if not free[nearest] or ours[nearest, 0] != row[0]:
                return np.inf
            free[nearest] = False
            paired.append(ours[nearest])
        for part in [slice(1, 2), slice(2, 6)]:
            difference = np.linalg.norm((np.array(paired) - theirs)[:, part])
            errors.append(difference / np.linalg.norm(theirs[:, part]))
    return np.max(errors)
