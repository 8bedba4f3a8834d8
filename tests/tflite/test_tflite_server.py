"""Files in a model repository, through a real server. LiteRT gives the expected answers."""

import io
import json
from functools import cache

import cv2
import numpy as np
import pytest
from PIL import Image

import inferry
from tests.e2e.server_process import PATIENCE, ServerProcess
from tests.tflite import metadata, pictures
from tests.tflite.files import Graph, describe, fed, make, pack, result, single, write
from tests.tflite.litert import run_litert
from tests.tflite.pictures import LABELS, NORMALIZED, PIXELS, classifier, described_classifier
from tests.vision.pictures import encode, noise

U8, I8 = np.uint8, np.int8
SHIFTED = (PIXELS.astype(int) - 128).astype(I8)


def quantized(dtype, zero):
    """No pixel falls halfway between two levels of this scale."""
    return fed((np.round(NORMALIZED / 0.0207) + zero).astype(dtype), 0.0207, zero)


@cache
def classifiers():
    """By name: the graph, with what its input must hold for PIXELS, and the file.

    Google's runtimes give a uint8 input the pixels, whatever the metadata's mean and std are.
    """
    graphs = {
        "floats": classifier(),
        "logits": classifier(softmax=False),
        "u8": classifier(fed(PIXELS, 0.0207, 120), out=result(U8, 1 / 256)),
        "i8": classifier(quantized(I8, -5), out=result(I8, 1 / 256, -128)),
        "i8-logits": classifier(quantized(I8, -5), softmax=False, out=result(I8, 0.05, 7)),
    }
    files = {name: (graph, described_classifier(graph)) for name, graph in graphs.items()}
    for name, picture, image in [
        ("u8-as-is", fed(PIXELS, 1 / 128, 128), metadata.image()),
        ("u8-round-trip", fed(PIXELS, 1 / 128, 128), metadata.image([127.5], [127.5])),
        ("i8-round-trip", fed(SHIFTED, 1 / 255, -128), metadata.image([0], [255])),
    ]:
        files[name] = (graph := classifier(picture), described_classifier(graph, image))
    graph = classifier(fed(SHIFTED, 1 / 64, 3))
    return files | {"configured": (graph, pack(describe(graph)))}


@cache
def detectors():
    graphs = {
        "fast": pictures.detector(),
        "regular": pictures.detector(use_regular_nms=True),
        "u8-ssd": pictures.detector(fed(PIXELS, 0.0207, 120)),
        "by-names": pictures.detector(hides_operator=True),
    }
    return {name: (graph, pictures.described_detector(graph)) for name, graph in graphs.items()}


def ultralytics(rows, file="metadata.json", **settings):
    """Its input has its channels last, as from the exporter through TensorFlow."""
    graph = Graph(fed(NORMALIZED))
    graph.add("QUANTIZE", [np.float32(rows)[None]], out=result(I8, 0.01, -100))
    names = dict(enumerate(LABELS))
    settings |= {"description": "it's {odd}", "imgsz": [4, 5], "names": names, "stride": 32}
    if file == "metadata.json":
        return metadata.with_files(pack(describe(graph)), {file: json.dumps(settings)})
    scores = metadata.output("output", metadata.AXIS_LABELS)
    scores[6][0][0] = file
    described = metadata.with_metadata(graph, [metadata.image()], [scores], None)
    return metadata.with_files(described, {file: repr(settings)})


# Each gives one box, from a quarter to three quarters of the input, with class 1.
COLUMN = [[0.5], [0.5], [0.5], [0.5], [0], [0.9], [0]]
CORNERS = [[0.25, 0.25, 0.75, 0.75, 0.9, 1]]
YOLOS = {
    "yolo": ultralytics(COLUMN, task="detect"),
    "yolo-end-to-end": ultralytics(CORNERS, task="detect", end2end=True),
    "yolo-8.3": ultralytics(COLUMN, "temp_meta.txt", task="detect", args={"nms": False}),
    "yolo-8.3-nms": ultralytics(CORNERS, "temp_meta.txt", task="detect", args={"nms": True}),
    "yolov5": ultralytics([[0.5, 0.5, 0.5, 0.5, 1, 0, 0.9, 0]], "meta.txt"),
}


def signed():
    model = describe(single("NEG", [fed(NORMALIZED)]))
    inputs, outputs = ([make("TensorMap", name=n, tensorIndex=i)] for i, n in enumerate("xy"))
    model.signatureDefs = [make("SignatureDef", inputs=inputs, outputs=outputs)]
    return pack(model)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    sure = pictures.described_detector(pictures.detector(), [metadata.threshold(0.85)])
    files = {name: file for name, (_, file) in (classifiers() | detectors()).items()}
    files |= {
        "sure": sure,
        **YOLOS,
        "bare": pack(describe(pictures.detector())),
        "unnormalised": described_classifier(classifier(), metadata.image()),
        "no-labels": described_classifier(classifier(), labels=None),
        "bomb": described_classifier(classifier(), labels="a" * (17 << 20)),
        "calibrated": described_classifier(classifier(), units=[metadata.union(2, {})]),
        "triton/3": signed(),
    }
    for name, content in files.items():
        write(folder / name, content)
    (folder / "loose.TFLite").write_bytes(signed())
    (folder / "triton/config.pbtxt").write_text('backend: "armnn_tflite"')
    (folder / "configured/inferry.json").write_text(
        json.dumps({"image": {}, "label_names": LABELS})
    )
    return folder


@pytest.fixture(scope="module")
def client(repository):
    with (
        ServerProcess("--model-repository", repository) as server,
        inferry.Client(server.address, timeout=PATIENCE) as connection,
    ):
        yield connection


@cache
def png():
    file = io.BytesIO()
    Image.fromarray(PIXELS[0]).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize("name", classifiers())
def test_classify(client, repository, name):
    graph, _ = classifiers()[name]
    [[scores]] = run_litert(repository / name / "model.tflite", graph.feeds())
    if scale := graph.outputs[0].scale:
        scores = (scores.astype(float) - graph.outputs[0].zero) * scale
    if "logits" in name:
        scores = np.exp(scores) / np.exp(scores).sum()
    found = {best.class_name: best.probability for best in client.classify(name, png())}
    assert found == pytest.approx(dict(zip(LABELS, scores, strict=True)), abs=1e-5)


def test_a_large_picture_is_shrunk_with_no_averaging(client, repository):
    """As by the Task library and MediaPipe."""
    large = noise(35, 28)
    small = cv2.resize(large, (5, 4), interpolation=cv2.INTER_LINEAR)
    tensor = np.float32((small[None] - np.float32(pictures.MEAN)) / pictures.STD)
    [[scores]] = run_litert(repository / "floats/model.tflite", [tensor])
    found = {best.class_name: best.probability for best in client.classify("floats", encode(large))}
    assert found == pytest.approx(dict(zip(LABELS, scores, strict=True)), abs=1e-5)


@pytest.mark.parametrize("name", detectors())
def test_detect(client, repository, name):
    graph, _ = detectors()[name]
    [scores], [boxes], [count], [classes] = run_litert(
        repository / name / "model.tflite", graph.feeds()
    )
    first, second = client.detect_batch(name, [png(), png()])
    for found in (first, second):
        assert len(found) == count > 3
        for detection, score, box, label in zip(found, scores, boxes, classes, strict=False):
            assert detection.class_name == LABELS[int(label)]
            assert detection.probability == pytest.approx(score, abs=1e-5)
            pixels = np.clip(box[[1, 0, 3, 2]], 0, 1) * [5, 4, 5, 4]
            assert detection.box == pytest.approx(pixels, abs=1e-4)


def test_the_metadata_sets_the_least_score(client):
    everything = client.detect("fast", png())
    sure = client.detect("sure", png())
    assert sure == [found for found in everything if found.probability >= 0.85]
    assert 0 < len(sure) < len(everything)


@pytest.mark.parametrize("name", YOLOS)
def test_an_ultralytics_export(client, name):
    [found] = client.detect(name, png())
    assert (found.class_name, found.probability) == ("dog", pytest.approx(0.9))
    assert found.box == pytest.approx([1.25, 1, 3.75, 3])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("bare", "do not say how to prepare a picture"),
        ("unnormalised", "gives no mean and std"),
        ("no-labels", "labels.txt is not among the files appended"),
        ("bomb", "labels.txt: it expands past its limit"),
        ("calibrated", "score calibration is not supported"),
    ],
)
def test_what_is_not_said_is_not_guessed(client, name, reason):
    with pytest.raises(inferry.InferryError, match=reason):
        (client.detect if name == "bare" else client.classify)(name, png())
    assert client.predict(name, NORMALIZED)


@pytest.mark.parametrize("model", ["loose", "triton"])
@pytest.mark.parametrize("name", ["x", "t0"])
def test_an_input_has_its_signatures_name_and_its_tensors(client, model, name):
    np.testing.assert_array_equal(client.predict(model, {name: NORMALIZED})["y"], -NORMALIZED)
