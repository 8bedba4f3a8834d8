"""Classify and Detect, against Pillow, ONNX Runtime and NumPy."""

import io

import numpy as np
import pytest
from PIL import Image

import inferry
from tests.e2e.generated_models import node, save, value
from tests.e2e.oracle import assert_classes, assert_detections, picture, prepare

DETECTORS = ["detector", "detector-single", "detector-pairs"]


def test_classifies_more_pictures_than_a_batch(client, oracle):
    files = [picture(seed, 32, 32) for seed in range(40)]
    results = client.classify_batch("classifier", files)
    for result, file in zip(results, files, strict=True):
        assert_classes(result, oracle.classify(file))
        assert result.model_version == "1"


@pytest.mark.parametrize("top_k", [1, 10, 99])
def test_gives_the_top_classes(client, oracle, top_k):
    file = picture(1, 32, 32)
    assert_classes(client.classify("classifier", file, top_k=top_k), oracle.classify(file, top_k))


@pytest.mark.parametrize("file_format", ["JPEG", "WEBP"])
def test_takes_each_format(client, oracle, file_format):
    file = picture(2, 32, 32, file_format)
    assert_classes(client.classify("classifier", file), oracle.classify(file))


@pytest.mark.parametrize("model", DETECTORS)
@pytest.mark.parametrize("count", [1, 35])
def test_detects_in_each_picture(client, oracle, model, count):
    files = [picture(seed) for seed in range(count)]
    for result, file in zip(client.detect_batch(model, files), files, strict=True):
        assert_detections(result, oracle.detect(file))


@pytest.mark.parametrize("model", DETECTORS)
@pytest.mark.parametrize("count", [1, 35])
def test_detects_in_ready_tensors(client, oracle, model, count):
    files = [picture(seed) for seed in range(count)]
    pixels = np.stack([prepare(file, 64) for file in files])
    for result, file in zip(client.detect_tensor(model, pixels), files, strict=True):
        assert_detections(result, oracle.detect(file))


@pytest.mark.parametrize("batch", [1, 4, "batch"])
@pytest.mark.parametrize("shape", [[], [1], [1, 3], ["rows", 1]])
def test_a_constant_suits_any_batch(start_server, tmp_path, batch, shape):
    nodes = [
        node("ReduceMean", ["pixels"], ["means"], axes=[2, 3], keepdims=0),
        node("Mul", ["means", "gain"], ["y"]),
    ]
    inputs = [value("pixels", [batch, 3, 4, 4]), value("gain", shape)]
    config = {"image": {}, "constants": {"gain": 2}}
    folder = save(tmp_path / "gained", nodes, inputs, [value("y", [batch, 3])], config=config)
    colours = np.arange(15, dtype=np.uint8).reshape(5, 3)
    with inferry.Client(start_server(folder).address) as client:
        outputs = client.predict_images("gained", [np.tile(rgb, (4, 4, 1)) for rgb in colours])
    np.testing.assert_allclose(outputs["y"], 2 * colours)


def test_a_ready_picture_may_leave_out_the_batch_axis(client, oracle):
    [result] = client.detect_tensor("detector", prepare(picture(1), 64))
    assert_detections(result, oracle.detect(picture(1)))


def test_maps_boxes_back_to_each_pictures_own_size(client, oracle):
    # A plain colour is the same after any resize, so only the boxes can differ.
    sizes = [(200, 100), (30, 90)]
    files = [io.BytesIO() for _ in sizes]
    for size, file in zip(sizes, files, strict=True):
        Image.new("RGB", size, (250, 20, 90)).save(file, "PNG")
    results = client.detect_batch("detector", [file.getvalue() for file in files], min_score=0)
    for result, size, file in zip(results, sizes, files, strict=True):
        assert (result.width, result.height) == size
        expected = sorted((i, *box) for i, _, _, box in oracle.detect(file.getvalue(), 0))
        actual = sorted((found.class_id, *found.box) for found in result)
        np.testing.assert_allclose(actual, expected, atol=1e-2)


@pytest.mark.parametrize("min_score", [0, 0.7])
def test_min_score_replaces_the_models_own(client, oracle, min_score):
    expected = oracle.detect(picture(5), min_score)
    assert len(expected) != len(oracle.detect(picture(5)))
    assert_detections(client.detect("detector", picture(5), min_score=min_score), expected)


def test_top_k_keeps_the_best(client, oracle):
    assert_detections(client.detect("detector", picture(6), top_k=2), oracle.detect(picture(6))[:2])
