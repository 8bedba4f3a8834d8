"""Each detection operator with its attributes and inputs."""

import numpy as np

from tests.mxnet.checkpoints import Net
from tests.mxnet.networks import random_for, uniform


def corners(name, *shape, scale=1):
    low = uniform(name, (*shape, 2), -0.05, 0.5)
    return np.concatenate([low, low + uniform(f"{name} size", low.shape, 0.2, 0.55)], -1) * scale


def table(name, *shape, boxes_first=False):
    """Rows of class, score, box and one more number. Scores tie, and some are not above 0."""
    ids = random_for(name).randint(-2, 3, (*shape, 1))
    scores = np.round(uniform(name, (*shape, 1), -0.2, 1), 1)
    parts = [ids, scores, corners(name, *shape), uniform(f"{name} extra", (*shape, 1))]
    return np.concatenate(parts[2::-1] if boxes_first else parts, -1).astype(np.float32)


def regions(pictures):
    boxes = corners("regions", len(pictures), scale=22)
    boxes[0] = [5, 3, 5.2, 3.1]  # Within a pixel, and on a half when scaled.
    boxes[1] = [-9, -7, 40, 35]  # Past every edge.
    return np.concatenate([np.float32(pictures)[:, None], boxes], 1)


def proposal(pictures, kinds, spread=0.4):
    return [
        uniform("scores", (pictures, 2 * kinds, 5, 6)),
        uniform("deltas", (pictures, 4 * kinds, 5, 6), -spread, spread),
        np.float32([[70, 96, 1.5], [80, 75, 1]])[:pictures],
    ]


MAPS = [uniform("maps", (2, 12, 7, 9), -1, 1)]
SSD = [uniform("classes", (2, 4, 40)), uniform("places", (2, 160), -1, 1), corners("a", 1, 40)]
# The second box overlaps the first by exactly a half.
HALF = np.float32([[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.25]]])
DELTAS = [uniform("deltas", (2, 9, 4), -2, 2), corners("a", 1, 9, scale=30)]
PRIOR, DETECT = "_contrib_MultiBoxPrior", "_contrib_MultiBoxDetection"
NMS, DECODE, ALIGN = "_contrib_box_nms", "_contrib_box_decode", "_contrib_ROIAlign"
FEW_ANCHORS = {"scales": (1, 2.5), "ratios": (0.7, 2), "rpn_min_size": 6, "output_score": True}

CASES = {
    "prior": (PRIOR, MAPS, {}),
    "prior shapes": (PRIOR, MAPS, {"sizes": (0.3, 0.8), "ratios": (2, 0.5, 3), "clip": True}),
    "prior steps": (PRIOR, MAPS, {"sizes": [0.2], "steps": (0.1, 0.2), "offsets": (0.25, 0.75)}),
    "detect": (DETECT, SSD, {}),
    "detect few": (DETECT, SSD, {"threshold": 0.7, "nms_topk": 9, "nms_threshold": 0.2}),
    "detect all classes": (
        DETECT,
        SSD,
        {"force_suppress": True, "clip": False, "variances": (0.2, 0.3, 0.4, 0.5), "nms_topk": 99},
    ),
    "detect no nms": (DETECT, SSD, {"nms_threshold": 0, "threshold": 0.6, "background_id": 2}),
    "detect nothing": (DETECT, SSD, {"threshold": 2}),
    "detect at threshold": (
        DETECT,
        [np.float32([[[0.1, 0.2], [0.9, 0.8]]]), np.zeros((1, 8), np.float32), HALF],
        {"threshold": 0.8},
    ),
    "nms": (NMS, [table("a", 30)], {}),
    "nms classes": (NMS, [table("b", 2, 2, 30)], {"id_index": 0, "overlap_thresh": 0.2}),
    "nms few": (
        "_contrib_box_non_maximum_suppression",
        [table("c", 2, 30)],
        {"id_index": 0, "background_id": 1, "topk": 11, "valid_thresh": 0.3},
    ),
    "nms all classes": (
        NMS,
        [table("d", 2, 30, boxes_first=True)],
        {"coord_start": 0, "score_index": 4, "id_index": 5, "force_suppress": True},
    ),
    "nms from centres": (NMS, [table("e", 2, 30)], {"in_format": "center"}),
    "nms to centres": (NMS, [table("f", 2, 30)], {"out_format": "center", "valid_thresh": -1}),
    "nms nothing": (NMS, [table("g", 2, 5)], {"valid_thresh": 2}),
    "nms top 0": (NMS, [table("h", 2, 5)], {"topk": 0}),
    "nms at threshold": (
        NMS,
        [np.concatenate([np.float32([[[0.9], [0.8]]]), HALF], 2)],
        {"score_index": 0, "coord_start": 1},
    ),
    "decode": (DECODE, DELTAS, {}),
    "decode corners": (
        DECODE,
        DELTAS,
        {"format": "corner", "clip": 0.3, "std0": 0.1, "std1": 0.2, "std2": 0.3, "std3": 0.4},
    ),
    "align": (ALIGN, [*MAPS, regions([0, 1, 1, 0])], {"pooled_size": (2, 3), "spatial_scale": 0.5}),
    "align samples": (
        ALIGN,
        [*MAPS, regions([1, 0, 0, 1])],
        {"pooled_size": (3, 2), "spatial_scale": 0.25, "sample_ratio": 2, "aligned": True},
    ),
    "align by position": (
        ALIGN,
        [*MAPS, regions([0, 1, 1])],
        {"pooled_size": (2, 3), "spatial_scale": 0.375, "position_sensitive": True},
    ),
    "pool": (
        "ROIPooling",
        [*MAPS, regions([0, 1, -1, 1, 0])],
        {"pooled_size": (3, 2), "spatial_scale": 0.5},
    ),
    "proposal": ("_contrib_Proposal", proposal(1, 12), {"rpn_pre_nms_top_n": 150}),
    "proposal few": (
        "_contrib_Proposal",
        proposal(1, 4),
        {**FEW_ANCHORS, "rpn_pre_nms_top_n": 40, "rpn_post_nms_top_n": 10, "threshold": 0.3},
    ),
    "proposal offsets": (
        "_contrib_Proposal",
        proposal(1, 4, spread=5),
        {**FEW_ANCHORS, "rpn_pre_nms_top_n": 30, "iou_loss": True, "feature_stride": 15},
    ),
    "proposal batch": (
        "_contrib_MultiProposal",
        proposal(2, 4),
        {**FEW_ANCHORS, "rpn_pre_nms_top_n": 30, "rpn_post_nms_top_n": 35},
    ),
}


def case(name):
    """Its symbol, and its inputs by name."""
    op, arrays, attributes = CASES[name]
    net = Net()
    inputs = {f"x{i}": array for i, array in enumerate(arrays)}
    node, *_ = net.add(op, *map(net.input, inputs), **attributes)
    outputs = 2 if attributes.get("output_score") else 1
    return net.symbol(*([node, output, 0] for output in range(outputs))), inputs
