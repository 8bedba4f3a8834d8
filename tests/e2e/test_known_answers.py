"""Public models on photographs. The answers are ONNX Runtime's, with Pillow and NumPy."""

import json
import shutil

import pytest
from PIL import Image

import inferry
from tests.e2e.server_process import PATIENCE, ServerProcess

YOLOX_ANSWERS = {
    "chelsea.png": [("cat", 0.62, (0, 0, 450, 300))],
    "astronaut.png": [("person", 0.93, (11, 20, 368, 507))],
    "coffee.png": [("cup", 0.90, (162, 15, 422, 293)), ("diningtable", 0.73, (0, 0, 598, 398))],
    "camera.png": [("person", 0.93, (4, 64, 302, 502))],
    "Portrait_5.jpg": [("person", 0.87, (446, 1106, 596, 1604))],
    "Landscape_6.jpg": [],
}


@pytest.fixture(scope="module")
def public(shared):
    models = [shared / "models/onnx" / name for name in ("yolox-nano", "ultraface-rfb320")]
    with (
        ServerProcess(*models) as server,
        inferry.Client(server.address, timeout=PATIENCE) as client,
    ):
        yield client


def assert_answers(result, detections, answers):
    """Another resize filter moves a score by about 0.01, and a corner by 1% of the longer side."""
    assert [found.class_name for found in detections] == [name for name, _, _ in answers]
    for found, (_, probability, box) in zip(detections, answers, strict=True):
        assert found.probability == pytest.approx(probability, abs=0.015)
        assert found.box == pytest.approx(box, abs=max(result.width, result.height) / 100)


@pytest.mark.parametrize("image", YOLOX_ANSWERS)
def test_yolox(public, shared, image):
    result = public.detect("yolox-nano", shared / "images" / image)
    assert_answers(result, result, YOLOX_ANSWERS[image])


def test_yolox_in_batches(public, shared):
    assert public.describe("yolox-nano").batchable
    results = public.detect_batch("yolox-nano", [shared / "images" / i for i in YOLOX_ANSWERS])
    for result, answers in zip(results, YOLOX_ANSWERS.values(), strict=True):
        assert_answers(result, result, answers)


def reconfigured(shared, folder, section, **keys):
    folder.mkdir()
    for file in (shared / "models/onnx/yolox-nano").iterdir():
        shutil.copyfile(file, folder / file.name)
    config = json.loads((folder / "inferry.json").read_text())
    config[section] |= keys
    (folder / "inferry.json").write_text(json.dumps(config))
    return folder


def test_a_jpeg_and_its_decoded_pixels_get_the_same_answer(public, shared):
    path = shared / "images/Portrait_5.jpg"
    with Image.open(path) as decoded:
        assert list(public.detect("yolox-nano", path)) == list(public.detect("yolox-nano", decoded))


def test_yolox_from_a_downscaled_jpeg(start_server, shared, tmp_path):
    folder = reconfigured(shared, tmp_path / "yolox", "image", jpeg_downscale=True)
    with inferry.Client(start_server(folder).address, timeout=PATIENCE) as client:
        for image in ["Portrait_5.jpg", "Landscape_6.jpg"]:
            result = client.detect("yolox", shared / "images" / image)
            assert_answers(result, result, YOLOX_ANSWERS[image])


def test_yolox_with_the_head_of_yolov5_is_refused(start_server, shared, tmp_path):
    folder = reconfigured(shared, tmp_path / "yolox", "detector", head="yolov5")
    with inferry.Client(start_server(folder).address, timeout=PATIENCE) as client:
        assert "detect" not in client.describe("yolox").tasks
        with pytest.raises(inferry.InferryError, match=r"detector\.head to yolox"):
            client.detect("yolox", shared / "images/coffee.png")


def test_ultraface(public, shared):
    result = public.detect("ultraface-rfb320", shared / "images/astronaut.png")
    assert_answers(result, result[:1], [("face", 1.00, (180, 62, 268, 174))])
