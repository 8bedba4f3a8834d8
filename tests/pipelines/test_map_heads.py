"""The heads for faces, class maps and lines of text, and the presets."""

import shutil

import cv2
import numpy as np
import PIL.Image
import pytest
import skimage.data

import inferry
from tests.e2e.cli_process import cli, failure
from tests.e2e.repositories import connect
from tests.pipelines import models
from tests.vision.pictures import noise

STRIDES = (8, 16, 32)


@pytest.fixture
def ask(start_server):
    def detect(folder, *pictures, **options):
        with connect(start_server(folder)) as client:
            return client.detect_batch(folder.name, pictures, **options)

    return detect


def faces():
    photo = PIL.Image.fromarray(skimage.data.astronaut())
    crowd = np.hstack(
        [np.asarray(photo.resize((s, s)).crop((0, 0, s, 301))) for s in (333, 401, 250)]
    )
    return [np.asarray(photo), np.asarray(photo.rotate(17).resize((451, 390))), crowd]


def test_yunet_agrees_with_opencv(shared, tmp_path, ask):
    file = shared / "models/onnx/yunet/yunet_n_dynamic.onnx"
    shutil.copy(file, models.configure(tmp_path / "yunet", preset="yunet"))
    for picture, found in zip(
        faces(), ask(tmp_path / "yunet", *faces(), min_score=0.6), strict=True
    ):
        oracle = cv2.FaceDetectorYN.create(str(file), "", picture.shape[1::-1], 0.6)
        rows = oracle.detect(np.ascontiguousarray(picture[..., ::-1]))[1]
        assert len(found) == len(rows) > 0
        for face, row in zip(found, rows, strict=True):
            assert face.probability == pytest.approx(row[14], abs=1e-3)
            np.testing.assert_allclose(face.box, np.r_[row[:2], row[:2] + row[2:4]], atol=0.05)
            np.testing.assert_allclose(
                np.array(face.keypoints)[:, :2].ravel(), row[4:14], atol=0.05
            )


@pytest.mark.parametrize("batch", ["n", None])
@pytest.mark.parametrize("landmarks", [True, False])
def test_scrfd_with_outputs_in_any_order(tmp_path, ask, batch, landmarks):
    parts = {
        (s, n): np.zeros((2 * (64 // s) ** 2, n), np.float32) for s in STRIDES for n in (1, 4, 10)
    }
    # The second anchor of the cell (3, 2), and the first of (0, 1).
    for stride, row, score in [(8, 2 * (2 * 8 + 3) + 1, 0.7), (32, 2 * 2, 0.9)]:
        parts[stride, 1][row], parts[stride, 4][row] = score, [0, 0.5, 1, 0.75]
        parts[stride, 10][row] = np.arange(10) / 10
    arrays = [array for (_, n), array in parts.items() if landmarks or n < 10]
    order = np.random.default_rng(1).permutation(len(arrays))
    models.constant_outputs(tmp_path / "m", 64, {str(400 + i): arrays[i] for i in order}, batch)
    for found in ask(models.configure(tmp_path / "m", preset="scrfd"), *[noise(128, 120)] * 2):
        assert [tuple(face.box) for face in found] == [(0, 32, 64, 112), (48, 24, 64, 44)]
        points = [[48 + 3.2 * i, 33.6 + 3.2 * i, 1] for i in range(5 if landmarks else 0)]
        np.testing.assert_allclose(found[1].keypoints, points, rtol=1e-6)


def test_a_class_map_is_the_best_of_the_enlarged_scores(tmp_path, ask):
    scores = np.random.default_rng(0).standard_normal((4, 9, 12), np.float32)
    models.constant_outputs(tmp_path / "m", 32, {"scores": scores})
    folder = models.configure(tmp_path / "m", preset="deeplab", label_names=list("abcd"))
    (found,) = ask(folder, noise(157, 101))
    best = cv2.resize(scores.transpose(1, 2, 0), (157, 101)).argmax(2)
    assert sorted(one.class_name for one in found) == ["b", "c", "d"]
    for one in found:
        mask = one.mask.to_array()
        assert np.array_equal(mask, best == one.class_id)
        x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask, np.uint8))
        assert one.box == (x, y, x + width, y + height)


def test_a_class_map_in_the_other_layout_is_refused(tmp_path, ask):
    models.constant_outputs(tmp_path / "m", 32, {"y": np.ones((32, 32, 3), np.float32)})
    with pytest.raises(inferry.InferryError, match="classes on the same axis"):
        ask(models.configure(tmp_path / "m", preset="deeplab"), noise(40, 40))


def test_a_segmenter_s_output_for_training_is_passed_over(tmp_path, ask):
    out, aux = (np.broadcast_to(np.eye(3, dtype="f")[i, :, None, None], (3, 8, 8)) for i in (1, 2))
    models.constant_outputs(tmp_path / "m", 32, {"out": out, "aux": aux})
    ((found,),) = ask(models.configure(tmp_path / "m", preset="deeplab"), noise(40, 40))
    assert found.class_id == 1


@pytest.mark.parametrize("preset", ["scrfd", "yolov8"])
def test_nothing_but_nan_is_an_error(tmp_path, ask, preset):
    shapes = [(2 * (64 // s) ** 2, n) for s in STRIDES for n in (1, 4)]
    shapes = shapes if preset == "scrfd" else [(6, 84)]
    outputs = {f"y{i}": np.full(shape, np.nan, np.float32) for i, shape in enumerate(shapes)}
    models.constant_outputs(tmp_path / "m", 64, outputs)
    with pytest.raises(inferry.InferryError, match=r"(?i)nan"):
        ask(models.configure(tmp_path / "m", preset=preset), noise(64, 64))


def test_a_box_with_an_empty_mask_takes_no_place_of_top_k(tmp_path, ask):
    rows = [[0, 0, 40, 40, 0.9, 0, -1], [50, 50, 90, 90, 0.8, 1, 1]]
    models.detector(tmp_path / "m", rows, prototypes=np.ones((1, 20, 20), np.float32), extra="mask")
    ((found,),) = ask(tmp_path / "m", noise(100, 100), top_k=1)
    assert found.class_id == 1


def test_a_filtering_pipeline_keeps_the_best_lines_and_not_the_first(tmp_path, start_server):
    chances = np.zeros((1, 64, 64), np.float32)
    chances[0, 8:20, 8:56], chances[0, 40:52, 8:56] = 0.7, 0.95
    models.constant_outputs(tmp_path / "db", 64, {"y": chances})
    models.configure(tmp_path / "db", preset="paddleocr_det")
    models.pipeline(tmp_path / "best", {"model": "db", "top_k": 1, "min_size": 2})
    with connect(start_server("--model-repository", tmp_path)) as client:
        upper, lower = client.detect("db", noise(64, 64))
        assert upper.probability < lower.probability
        assert client.detect("best", noise(64, 64)) == [lower]


def test_a_preset_s_crop_follows_a_stated_size(tmp_path):
    pool = [("ReduceMean", "x", "y", {"axes": [2, 3], "keepdims": 0})]
    models.save(tmp_path, pool, ["n", 3, "h", "w"], {"y": ["n", 3]}, {})
    models.configure(tmp_path, preset="torchvision", image={"width": 448, "height": 448})
    settings = [line.split()[:2] for line in cli("inspect", tmp_path).stdout.splitlines()]
    assert ["image.short_side", "512"] in settings


def test_a_single_map_holds_probabilities(tmp_path, ask):
    chances = np.random.default_rng(0).random((1, 8, 8), np.float32)
    config = {"image": {"resize": "letterbox"}, "detector": {"head": "class_map"}}
    models.configure(models.constant_outputs(tmp_path / "m", 32, {"y": chances}), **config)
    ((found,),) = ask(tmp_path / "m", noise(64, 32))
    assert np.array_equal(found.mask.to_array(), cv2.resize(chances[0, 2:6], (64, 32)) > 0.5)
    models.constant_outputs(tmp_path / "m", 32, {"y": 9 * chances})
    with pytest.raises(inferry.InferryError, match="must hold probabilities"):
        ask(tmp_path / "m", noise(64, 32))


@pytest.mark.parametrize("form", [np.log, np.asarray])
def test_ctc_merges_repeats_and_drops_blanks(tmp_path, ask, form):
    steps = np.full((9, 5), 0.05, np.float32)
    steps[range(9), [0, 1, 1, 0, 1, 4, 3, 3, 2]] = 0.8
    folder = models.constant_outputs(tmp_path / "m", 48, {"y": form(steps)})
    (folder / "alphabet.txt").write_bytes("\ufeffa\r\n字\r\né\r\n".encode())
    models.configure(folder, preset="paddleocr_rec", labels="alphabet.txt")
    ((line,),) = ask(folder, noise(30, 20))
    assert (line.text, line.text_probability) == ("aa é字", pytest.approx(0.8))
    assert ask(folder, noise(30, 20), min_score=0.9) == [[]]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"preset": "yolo9"}, "expected one of arcface, deeplab"),
        ({"preset": "yunet"}, 'needs an output "cls_8"'),
        ({"preset": "scrfd"}, "scores [anchors, 1]"),
        ({"preset": "paddleocr_det"}, "one map"),
        ({"preset": "paddleocr_rec"}, "needs an alphabet"),
        ({"preset": "paddleocr_rec", "label_names": list("ab")}, "alphabet has 2 characters"),
        ({"preset": "arcface"}, "an embedder's is"),
        ({"detector": {"head": "ssd", "extra": "angle"}}, "detector.extra has no effect"),
        ({"detector": {"head": "yolov8", "extra": "keypoints"}}, "detector.keypoint_shape"),
        ({"detector": {"head": "yolo_end_to_end", "extra": "mask"}}, "detector."),
    ],
)
def test_a_head_that_does_not_fit_is_refused_at_load(tmp_path, config, message):
    models.constant_outputs(tmp_path, 32, {"y": np.ones((9, 7), np.float32)})
    assert message in failure("inspect", models.configure(tmp_path, **config))


def test_a_preset_gives_the_known_answer_and_yields_to_other_keys(shared, tmp_path, ask):
    folder = tmp_path / "yolox"
    shutil.copytree(
        shared / "models/onnx/yolox-nano",
        folder,
        copy_function=shutil.copyfile,
        ignore=lambda *_: ["inferry.json"],
    )
    folder.chmod(0o755)
    others = {"image": {"filter": "bilinear"}, "detector": {"min_score": 0.8}}
    models.configure(folder, preset="YOLOX", labels="coco_classes.txt", **others)
    ((cup,),) = ask(folder, shared / "images/coffee.png")
    assert (cup.class_name, cup.box) == ("cup", pytest.approx((162, 15, 422, 293), abs=1))
    settings = [line.split() for line in cli("inspect", folder).stdout.splitlines()]
    assert ["image.pad", "114", "from", "preset", "yolox"] in settings
