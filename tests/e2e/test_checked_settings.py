"""Settings that the network's outputs prove wrong are refused, and no others."""

import json
import shutil

import numpy as np
import pytest
from onnx.helper import make_node as node

import inferry
from tests.e2e.cli_process import cli
from tests.e2e.generated_models import save, value
from tests.e2e.server_process import PATIENCE, ServerProcess
from tests.vision.pictures import encode, noise

SIDE = 64
WHITE, BLACK = (np.full((SIDE, SIDE, 3), level, np.uint8) for level in (255, 0))
CELLS = np.array([(x, y, 9, 7) for y in range(4, SIDE, 8) for x in range(4, SIDE, 8)], float)
FAINT = np.full((len(CELLS), 2), 0.001)
FOUND = np.vstack([FAINT[:-1], [0.001, 0.9]])
BOX = [16, 8, 48, 40]
END_TO_END = {"head": "yolo_end_to_end"}
V5, V8 = {"head": "yolov5"}, {"head": "yolov8"}


def columns(*parts):
    return np.hstack(parts).T


def model(folder, usual, config, on_white=None):
    """Gives `usual`, or `on_white` for a picture that is all white."""
    usual = np.float32(usual)[None]
    nodes = [
        node("ReduceMin", ["pixels"], ["least"], keepdims=0),
        node("Equal", ["least", "white"], ["is_white"]),
        node("Where", ["is_white", "on_white", "usual"], ["out"]),
    ]
    weights = {"usual": usual, "white": np.array(255, np.float32)}
    weights["on_white"] = usual if on_white is None else np.float32(on_white)[None]
    ends = [value("pixels", [1, 3, SIDE, SIDE])], [value("out", usual.shape)]
    return save(folder, nodes, *ends, weights, {"image": {}, "label_names": ["a", "b"], **config})


def colours(folder, config, shares=False):
    """Gives the mean of each channel, or its share of their sum."""
    nodes = [node("ReduceMean", ["pixels"], ["means"], axes=[2, 3], keepdims=0)]
    if shares:
        nodes += [node("ReduceL1", ["means"], ["sum"]), node("Div", ["means", "sum"], ["shares"])]
    ends = [value("pixels", [1, 3, SIDE, SIDE])], [value(nodes[-1].output[0], [1, 3])]
    return save(folder, nodes, *ends, {}, {"image": {}, "label_names": [*"rgb"], **config})


# The output, the detector's settings, and what the refusal says.
WRONG = {
    "logits": (columns(CELLS, FOUND * 8 - 4.5), V8, r"detector\.head yolov8: .* score -4\.49"),
    "mask coefficients": (columns(CELLS, FAINT * [1, -200]), V8, r"detector\.head .* score -0\.2"),
    "percentages": ([[*BOX, 90, 1]], END_TO_END, r"detector\.head .* score 90"),
    "class past the labels": ([[*BOX, 0.05, 2]], END_TO_END, "class 2, .* only 2 labels"),
    "columns in another order": ([[1, 0.9, 0.1, 0.1, 0.5, 0.5]], END_TO_END, r"detector\.head"),
    "normalised grid": (columns(CELLS / SIDE, FAINT), V8, "box_units to normalized"),
    "normalised box": ([[0.2, 0.1, 0.7, 0.6, 0.9, 1]], END_TO_END, "box_units is input_pixels"),
    "pixels": ([[1, 0.9, *BOX]], {"head": "ssd"}, "box_units is normalized"),
    "offsets in cells": (np.c_[CELLS % 3 - 0.5, FAINT, FAINT[:, 0]], V5, r"head to yolox"),
    "offsets as fractions": (
        np.c_[CELLS % 3 - [0.5, 0.5, -1.8, -1.2], FAINT, FAINT[:, 0]],
        {**V5, "box_units": "normalized"},
        r"head to yolox",
    ),
    "decoded cells": (
        np.c_[CELLS * [1, 1, 2, 2], FAINT, FAINT[:, 0]],
        {"head": "yolox", "strides": [8]},
        r"another detector\.head",
    ),
}
# The output, the detector's settings, and the number of boxes.
RIGHT = {
    "nothing found": (columns(CELLS, FAINT), V8, 0),
    "zeros": (np.zeros((6, 64)), V8, 0),
    "rounding": (columns(CELLS, (FOUND > 0.5) * 1.008 - 0.004), V8, 1),
    "padding rows": ([[*BOX, 0.9, 1], *[[-1] * 6, [0, 0, 1, 1, 0, 99]] * 20], END_TO_END, 1),
    "padding cells": (np.vstack([[*BOX, 1, 0, 0.9], np.full((40, 7), -1)]), V5, 1),
    "over the edge": ([[1, 0.9, -0.6, -0.4, 1.9, 2.5]], {"head": "ssd"}, 1),
    "large cells": (
        np.c_[CELLS / [SIDE, SIDE, 6, 6], FOUND[:, 1], FOUND],
        {**V5, "box_units": "normalized"},
        1,
    ),
    "small in the corner": ([[0, 0, 3, 2, 0.9, 1]], END_TO_END, 1),
    "one speck among boxes": ([[*BOX, 0.9, 1], [0, 0, 1, 1, 0.8, 0]], END_TO_END, 2),
    "a faint speck": ([[0, 0, 1, 1, 0.02, 0]], END_TO_END, 0),
}
UNIT = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
# The image's settings, and those that the refusal offers.
STATISTICS = {
    "imagenet": (UNIT, '"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]'),
    "mean alone": ({"mean": 0.5}, '"mean": [127.5], "std": [255]'),
    "std alone": ({"mean": 127.5, "std": 0.5}, '"mean": [127.5], "std": [127.5]'),
    "a factor": ({"std": 1 / 255}, '"mean": [0], "std": [255]'),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    for name, (output, detector, _) in (WRONG | RIGHT).items():
        model(folder / name, output, {"detector": detector})
    for name, (output, detector, _) in WRONG.items():
        model(folder / f"late {name}", np.zeros_like(output), {"detector": detector}, output)
    for name, (image, _) in STATISTICS.items():
        colours(folder / name, {"image": image})
    colours(folder / "on purpose", {"image": {**UNIT, "mean_std_as_given": True}})
    colours(folder / "twice", {}, shares=True)
    colours(folder / "once", {"classifier": {"activation": "none"}}, shares=True)
    colours(folder / "scores", {"classifier": {"activation": "none"}})
    model(folder / "unit detector", [[*BOX, 0.9, 1]], {"image": UNIT, "detector": END_TO_END})
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with (
        ServerProcess("--model-repository", folder) as server,
        inferry.Client(server.address, timeout=PATIENCE) as connection,
    ):
        yield connection


def tensor_of(picture):
    return np.float32(picture.transpose(2, 0, 1)[None])


@pytest.mark.parametrize("name", WRONG)
def test_a_contradiction_at_load_refuses_detect(client, name):
    output, _, reason = WRONG[name]
    assert list(client.describe(name).tasks) == ["predict"]
    with pytest.raises(inferry.InferryError, match=reason):
        client.detect(name, BLACK)
    np.testing.assert_array_equal(
        client.predict(name, tensor_of(BLACK))["out"][0], np.float32(output)
    )


@pytest.mark.parametrize("name", WRONG)
def test_an_impossible_answer_fails_only_its_request(client, name):
    with pytest.raises(inferry.InferryError, match=WRONG[name][2]):
        client.detect(f"late {name}", WHITE, min_score=0.04)
    assert len(client.detect(f"late {name}", BLACK)) == 0


@pytest.mark.parametrize("name", RIGHT)
def test_what_proves_nothing_is_answered(client, name):
    assert len(client.detect(name, BLACK)) == RIGHT[name][2]


def test_probabilities_get_no_second_softmax(client):
    with pytest.raises(inferry.InferryError, match=r"classifier\.activation is softmax"):
        client.classify("twice", WHITE)
    orange = WHITE // np.uint8([1, 3, 15])
    assert client.classify("once", orange)[0].probability == pytest.approx(255 / (255 + 85 + 17))
    assert client.classify("scores", orange)[0].probability == pytest.approx(255)


def test_inspect_shows_the_contradiction(folder):
    report = cli("inspect", folder / "pixels").stdout
    assert "box_units is normalized, but" in report
    assert "predict, detect" not in report
    assert "predict, detect" in cli("inspect", folder / "over the edge").stdout


@pytest.mark.parametrize("name", STATISTICS)
def test_statistics_for_0_to_1_refuse_pictures_alone(client, name):
    with pytest.raises(inferry.InferryError, match="mean_std_as_given") as refusal:
        client.classify(name, WHITE)
    assert STATISTICS[name][1] in str(refusal.value)
    assert client.predict(name, tensor_of(WHITE))["means"].tolist() == [[255] * 3]


def test_a_detector_with_such_statistics_takes_tensors(client):
    with pytest.raises(inferry.InferryError, match=r"123\.675"):
        client.detect("unit detector", WHITE)
    assert list(client.detect_tensor("unit detector", tensor_of(WHITE))[0][0].box) == BOX


def test_such_statistics_may_be_stated_on_purpose(client):
    assert client.classify("on purpose", WHITE)[0].class_name == "g"


def test_a_quantized_folder_keeps_the_statistics_that_it_was_written_with(tmp_path, start_server):
    nodes = [node("Conv", ["pixels", "filters"], ["map"]), node("Flatten", ["map"], ["out"])]
    ends = [value("pixels", [1, 3, 4, 4])], [value("out", [1, 3])]
    filters = np.float32(np.eye(3)[..., None, None] * np.full((4, 4), 1e-4))
    config = {"image": {**UNIT, "mean_std_as_given": True}, "label_names": [*"rgb"]}
    source = save(tmp_path / "source", nodes, *ends, {"filters": filters}, config)
    (tmp_path / "samples").mkdir()
    for seed in range(12):
        (tmp_path / f"samples/{seed}.png").write_bytes(encode(noise(4, 4, seed=seed)))
    written = tmp_path / "repository/written"
    cli("quantize", source, "--calibration", tmp_path / "samples", "--output", written)
    config = json.loads((written / "inferry.json").read_text())
    assert config["image"].pop("mean_std_as_given")
    images = {
        "without-the-key": config["image"],
        "edited": {**config["image"], "mean_std_as_given": False},
        "by-hand": UNIT,
    }
    for name, image in images.items():
        copy = shutil.copytree(written, written.with_name(name))
        (copy / "inferry.json").write_text(json.dumps({**config, "image": image}))
    server = start_server("--model-repository", written.parent)
    with inferry.Client(server.address, timeout=PATIENCE) as client:
        for name in ("written", "without-the-key"):
            assert client.classify(name, WHITE * np.uint8([0, 0, 1]))[0].class_name == "b"
        for name in ("edited", "by-hand"):
            with pytest.raises(inferry.InferryError, match="mean_std_as_given"):
                client.classify(name, WHITE)
