"""Every detector head against NumPy, on a batch of two letterboxed pictures."""

import numpy as np
import pytest

from tests.vision.pictures import encode, noise
from tests.vision.probe import probe

WIDTH, HEIGHT = 96, 64
SIDES = np.array([WIDTH, HEIGHT] * 2)
# Each picture's size, and its scale and corner in the input.
PICTURES = [((192, 64), 0.5, (0, 16)), ((128, 256), 0.25, (32, 0))]
BOXES = 12 * 8 + 6 * 4 + 3 * 2  # The cells of YOLOX's three grids.
CLASSES, MIN_SCORE, IOU = 3, 0.3, 0.4

rng = np.random.default_rng(3)
CENTRED = rng.uniform([0, 0, 0.1, 0.1], [1, 1, 0.6, 0.6], (2, BOXES, 4))
SCORES = rng.uniform(0, 1, (2, BOXES, CLASSES))
OBJECTNESS = rng.uniform(0, 1, (2, BOXES, 1))
LOGITS = rng.normal(0, 2, (2, BOXES, CLASSES + 1))
LABELS = rng.integers(0, CLASSES, (2, BOXES, 1))


def join(*parts):
    return np.concatenate(parts, -1)


def corners(centred):
    centre, size = centred[..., :2], centred[..., 2:]
    return join(centre - size / 2, centre + size / 2)


CORNERS = corners(CENTRED)


def best_class(scores, boxes=CORNERS):
    return join(scores.argmax(-1)[..., None], scores.max(-1)[..., None], boxes)


def every_class(scores):
    ids = np.broadcast_to(np.arange(CLASSES), scores.shape).reshape(2, -1, 1)
    return join(ids, scores.reshape(2, -1, 1), CORNERS.repeat(CLASSES, 1))


def iou(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def finish(candidates, picture, suppress):
    """(class, score, corners in 0..1) rows to the answer for one picture."""
    kept = []
    for row in sorted(candidates[candidates[:, 1] >= MIN_SCORE], key=lambda row: -row[1]):
        if not (suppress and any(k[0] == row[0] and iou(k[2:], row[2:]) > IOU for k in kept)):
            kept.append(row)
    size, scale, corner = picture
    kept = np.array(kept)
    return join(kept[:, :2], np.clip((kept[:, 2:] * SIDES - corner * 2) / scale, 0, size * 2))


LABELLED = join(LABELS, OBJECTNESS, CORNERS)
LISTS = {"scores": OBJECTNESS[..., 0], "labels": LABELS[..., 0]}


def yolox_rows():
    cells = np.array(
        [(x, y, s) for s in (8, 16, 32) for y in range(HEIGHT // s) for x in range(WIDTH // s)]
    )
    pixels = CENTRED * SIDES / cells[:, 2:]
    return join(pixels[..., :2] - cells[:, :2], np.log(pixels[..., 2:]), OBJECTNESS, SCORES)


def rt_detr_candidates():
    pairs = every_class(1 / (1 + np.exp(-LOGITS[..., :CLASSES])))
    return [rows[np.argsort(-rows[:, 1])[:BOXES]] for rows in pairs]


SOFTMAX = np.exp(LOGITS) / np.exp(LOGITS).sum(-1, keepdims=True)
UNUSED = np.broadcast_to([-1, 1, 0.9, 0, 0, 1, 1], (2, 1, 7))
# The config, the network's outputs and the candidates that they stand for.
CASES = {
    "ssd": ({"head": "ssd"}, {"rows": LABELLED}, LABELLED),
    "ssd with picture numbers": (
        {"head": "ssd"},
        {"rows": np.concatenate([join(0 * LABELS, LABELLED), UNUSED], 1)[:, None]},
        LABELLED,
    ),
    "tensorflow lists": (
        {"head": "boxes_scores_labels", "box_order": "yxyx", "box_units": "normalized"},
        {"num_detections": np.array([40.0, 40.0]), **LISTS, "boxes": CORNERS[..., [1, 0, 3, 2]]},
        LABELLED[:, :40],
    ),
    "corner and size": (
        {"head": "boxes_scores_labels", "box_order": "xywh", "box_units": "input_pixels"},
        {"dets": join(CORNERS[..., :2], CENTRED[..., 2:]) * SIDES, **LISTS},
        LABELLED,
    ),
    "orig_target_sizes": (
        {"head": "boxes_scores_labels"},
        {**LISTS, "boxes": CORNERS * np.array([size * 2 for size, _, _ in PICTURES])[:, None]},
        LABELLED,
    ),
    "scores_boxes": (
        {"head": "scores_boxes", "background_class": 0, "nms_iou": IOU},
        {"scores": SCORES, "boxes": CORNERS},
        every_class(SCORES * [0, 1, 1]),
    ),
    "yolov5": (
        {"head": "yolov5", "nms_iou": IOU},
        {"rows": join(CENTRED * SIDES, OBJECTNESS, SCORES)},
        best_class(OBJECTNESS * SCORES),
    ),
    "yolov8": (
        {"head": "yolov8", "nms_iou": IOU},
        {"rows": join(CENTRED * SIDES, SCORES).transpose(0, 2, 1)},
        best_class(SCORES),
    ),
    "yolo_end_to_end": (
        {"head": "yolo_end_to_end"},
        {"rows": join(CORNERS * SIDES, OBJECTNESS, LABELS)},
        LABELLED,
    ),
    "yolox": (
        {"head": "yolox", "nms_iou": IOU},
        {"rows": yolox_rows()},
        best_class(OBJECTNESS * SCORES),
    ),
    "detr": (
        {"head": "detr"},
        {"logits": LOGITS, "pred_boxes": CENTRED},
        best_class(SOFTMAX[..., :-1]),
    ),
    "rt_detr": (
        {"head": "rt_detr"},
        {"logits": LOGITS[..., :CLASSES], "pred_boxes": CENTRED},
        rt_detr_candidates(),
    ),
    "rt_detr_rows": ({"head": "rt_detr_rows"}, {"rows": join(CENTRED, SCORES)}, best_class(SCORES)),
}


@pytest.mark.parametrize("batched", [True, False], ids=["batch", "no batch axis"])
@pytest.mark.parametrize("name", CASES)
def test_head(tmp_path, name, batched):
    detector, outputs, candidates = CASES[name]
    pictures = PICTURES if batched else PICTURES[:1]
    inputs = {"pixels": ("f32", [-1, 3, HEIGHT, WIDTH])}
    if name == "orig_target_sizes":
        inputs[name] = ("i64", [-1, 2])
    outputs = {
        key: np.asarray(a if batched else a[0], np.float32 if a.dtype == float else np.int64)
        for key, a in outputs.items()
    }
    config = {
        "label_names": ["a", "b", "c"],
        "image": {"resize": "letterbox"},
        "detector": {**detector, "min_score": MIN_SCORE},
    }
    encoded = [encode(noise(*size)) for size, _, _ in pictures]
    _, answers = probe(tmp_path, config, encoded, inputs, outputs)
    for answer, rows, picture in zip(answers, candidates, pictures, strict=False):
        expected = finish(rows, picture, "nms_iou" in detector)
        assert len(expected) > 10
        np.testing.assert_allclose(answer[:, :2], expected[:, :2], atol=1e-6)
        np.testing.assert_allclose(answer[:, 2:], expected[:, 2:], atol=1e-3)


def test_boxes_come_back_through_a_crop(tmp_path):
    config = {
        "image": {"resize": "center_crop", "short_side": 50, "width": 40, "height": 40},
        "detector": {"head": "yolo_end_to_end"},
    }
    outputs = {"rows": np.array([[[0, 10, 40, 30, 0.5, 7]]], np.float32)}
    _, (answer,) = probe(tmp_path, config, [encode(noise(200, 100))], outputs=outputs)
    assert answer.tolist() == [[7, 0.5, 60, 30, 140, 70]]


def test_ssd_rows_of_a_fixed_batch_stay_apart(tmp_path):
    rows = np.array([[[[0, 1, 0.5, 0, 0, 1, 1], [1, 2, 0.9, 0, 0, 1, 1]]]], np.float32)
    config = {"image": {}, "detector": {"head": "ssd"}}
    inputs = {"pixels": ("f32", [2, 3, 8, 8])}
    (pixels,), (answer,) = probe(tmp_path, config, [encode(noise(4, 6))], inputs, {"rows": rows})
    assert not pixels[1].any()
    assert answer.tolist() == [[1, 0.5, 0, 0, 4, 6]]
