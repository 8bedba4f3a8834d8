"""Pipelines of tiny models, against crops that OpenCV cuts."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import cv2
import grpc
import numpy as np
import PIL.Image
import pytest
import skimage.transform

import inferry
from inferry.v1.object_detector_pb2 import DetectRequest
from inferry.v1.object_detector_pb2_grpc import ObjectDetectorStub
from tests.e2e.cli_process import cli, failure
from tests.e2e.repositories import connect
from tests.e2e.server_process import ServerProcess, run_server, wait_until
from tests.e2e.triton_calls import Triton, exchange
from tests.pipelines import models
from tests.pipelines.models import LANDMARKS, OBJECTS, SIDE, as_picture, pipeline
from tests.vision.pictures import assert_within_one_level, encode, noise

# Three times the detectors' input, so that crops show whether they are of the full picture.
PICTURE = cv2.GaussianBlur(noise(300, 300), (0, 0), 1)
BOXES = np.int32(3 * OBJECTS[:, :4])
ROTATED = [[50, 40, 60.2, 20.2, 0.9, 0, 0.3]]
ARCFACE = [
    [38.2946, 51.6963],
    [73.5318, 51.5014],
    [56.0252, 71.7366],
    [41.5493, 92.3655],
    [70.7299, 92.2041],
]
MANY = [[x, y, x + 9, y + 9, 0.9, 0] for x in range(8) for y in range(9)]
PIPELINES = {
    "crops": ["boxes", "pixels"],
    "named": ["boxes", {"model": "colours", "classes": ["Cat"], "top_k": 2}],
    "sure": ["boxes", {"model": "pixels", "min_score": 0.85}],
    "large": ["boxes", {"model": "pixels", "min_size": 30}],
    "dogs": [{"model": "boxes", "classes": ["dog"]}, "pixels"],
    "margin": ["boxes", {"model": "pixels", "margin": 0.1}],
    "straight": ["rotated", "pixels"],
    "aligned": ["faces", "arcface"],
    "turned": ["boxes", "turner", "pixels"],
    "nested": [{"model": "boxes", "top_k": 1}, "faces", {"model": "pixels", "classes": ["face"]}],
    "of-pipeline": [{"model": "boxes", "top_k": 1}, "faces-pixels"],
    "faces-pixels": ["faces", "pixels"],
    "masked": [{"model": "boxes", "top_k": 1}, "turner", "masks"],
    "turned-nested": [{"model": "boxes", "top_k": 1}, "turner", "faces", "pixels"],
    "boxes-turner": ["boxes", "turner"],
    "turned-inside": ["boxes-turner", "pixels"],
    "faces-in-turned": [{"model": "boxes", "top_k": 1}, "turner", "faces"],
    "turned-nested-inside": ["faces-in-turned", "pixels"],
    "late": ["boxes", "held"],
    "crowd": ["many", "many"],
}


def write_members(folder):
    models.detector(folder / "boxes")
    models.detector(folder / "many", MANY)
    models.detector(folder / "rotated", ROTATED, extra="angle")
    face = [[20, 20, 70, 70, 0.9, 0, *LANDMARKS.ravel()]]
    models.detector(folder / "faces", face, ["face"], extra="keypoints", keypoint_shape=[5, 2])
    left_half = np.float32([[[1] * 10 + [-1] * 10] * 20])
    models.detector(
        folder / "masks", [[0, 0, 100, 50, 0.9, 0, 1]], prototypes=left_half, extra="mask"
    )
    models.pixels(folder / "pixels")
    models.pixels(folder / "arcface", 112, preset="arcface", embedder={"normalize": False})
    models.colours(folder / "colours")
    delay = """max_batch_size: 64
        dynamic_batching { preferred_batch_size: 64 max_queue_delay_microseconds: 600000000 }"""
    (models.colours(folder / "held") / "config.pbtxt").write_text(delay)
    models.colours(folder / "turner", ["90", "180", "270"], turn_above=0.9)
    return folder


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = write_members(tmp_path_factory.mktemp("pipelines"))
    for name, steps in PIPELINES.items():
        pipeline(folder / name, *steps)
    with ServerProcess("--model-repository", folder) as process:
        yield process


@pytest.fixture(scope="module")
def client(server):
    with connect(server) as connection:
        yield connection


def cut(picture, box):
    left, top, right, bottom = np.int32(np.round(box))
    return picture[top:bottom, left:right]


def assert_shows(found, crop):
    assert_within_one_level(as_picture(found.embedding), cv2.resize(crop, (SIDE, SIDE)))


def tinted(channel):
    picture = PICTURE // 2
    picture[..., channel] += 120
    return picture


def test_crops_come_from_the_full_picture(client):
    found = client.detect("crops", PICTURE)
    assert [one.class_name for one in found] == ["cat", "dog", "cat"]
    for one, box in zip(found, BOXES, strict=True):
        assert one.box == pytest.approx(box)
        assert_shows(one, cut(PICTURE, box))


def test_a_rotated_photo_is_cut_upright(client):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    stored = encode(np.ascontiguousarray(np.rot90(PICTURE[:240])), exif=exif)
    assert client.detect("crops", stored) == client.detect("crops", PICTURE[:240])


def test_no_objects_is_an_empty_answer(client):
    found = client.detect_batch("crops", [np.zeros((30, 40, 3), np.uint8), PICTURE])
    assert (found[0], found[0].width, len(found[1])) == ([], 40, 3)


@pytest.mark.parametrize(
    ("name", "answered"),
    [
        ("named", [True, False, True]),
        ("sure", [True, False, False]),
        ("large", [True, True, False]),
        ("dogs", [True]),
    ],
)
def test_steps_choose_their_objects(client, name, answered):
    assert [bool(one.classes or one.embedding) for one in client.detect(name, PICTURE)] == answered


def test_classes_are_those_of_the_crop(client):
    picture = PICTURE.copy()
    cut(picture, BOXES[0])[:] = (10, 30, 20)
    best = client.detect("named", picture)[0].classes
    assert [one.class_name for one in best] == ["green", "blue"]
    assert best[0].probability == pytest.approx(np.exp(3) / np.exp([1, 3, 2]).sum())


def test_a_request_s_options_reach_the_first_step(client):
    assert len(client.detect("crops", PICTURE, min_score=0.5)) == 2
    assert [one.class_name for one in client.detect("dogs", PICTURE, top_k=1)] == ["dog"]


def test_a_margin(client):
    assert_shows(client.detect("margin", PICTURE)[0], cut(PICTURE, BOXES[0] + [-15, -15, 15, 15]))


def test_a_rotated_box_is_straightened(client):
    (found,) = client.detect("straight", PICTURE)
    corners = cv2.boxPoints(((150, 120), (180.6, 60.6), np.degrees(0.3)))
    np.testing.assert_allclose(sorted(found.polygon), sorted(corners.tolist()), atol=1e-3)
    bottom_right, top_right, top_left, _ = np.float32(found.polygon)
    width, height = (
        int(np.hypot(*side)) for side in (top_right - top_left, bottom_right - top_right)
    )
    to = np.float32([[0, 0], [width, 0], [width, height]])
    warp = cv2.getAffineTransform(np.float32([top_left, top_right, bottom_right]), to)
    assert_shows(found, cv2.warpAffine(PICTURE, warp, (width, height), flags=cv2.INTER_CUBIC))


def test_a_face_is_aligned(client):
    (found,) = client.detect("aligned", PICTURE)
    np.testing.assert_allclose(found.keypoints, np.c_[3 * LANDMARKS, np.ones(5)])
    warp = skimage.transform.SimilarityTransform.from_estimate(3 * LANDMARKS, ARCFACE).params[:2]
    levels = np.round(as_picture(found.embedding) * 127.5 + 127.5)
    assert_within_one_level(levels, cv2.warpAffine(PICTURE, warp, (112, 112)))


@pytest.mark.parametrize("channel", range(3))
@pytest.mark.parametrize("name", ["turned", "turned-inside"])
def test_a_classifier_turns_the_crop(client, name, channel):
    picture = tinted(channel)
    found = client.detect(name, picture)[1]
    assert found.classes[0].class_name == str(90 * (channel + 1))
    assert_shows(found, np.ascontiguousarray(np.rot90(cut(picture, BOXES[1]), channel + 1)))


def test_an_unsure_classifier_turns_nothing(client):
    assert_shows(client.detect("turned", PICTURE)[1], cut(PICTURE, BOXES[1]))


@pytest.mark.parametrize("name", ["nested", "of-pipeline"])
def test_nested_objects_are_in_the_picture_s_pixels(client, name):
    (cat,) = client.detect(name, PICTURE)
    (face,) = cat.detections
    assert cat.embedding == ()
    assert face.box == pytest.approx([60, 90, 135, 165])
    np.testing.assert_allclose(np.array(face.keypoints)[:, :2], 1.5 * LANDMARKS + BOXES[0, :2])
    assert_shows(face, cut(PICTURE, face.box))


@pytest.mark.parametrize("channel", range(3))
def test_a_nested_mask_is_turned_back(client, channel):
    (inner,) = client.detect("masked", tinted(channel))[0].detections
    upright, expected = np.zeros((150, 150), bool), np.zeros((300, 300), bool)
    upright[:75, :75] = True
    cut(expected, BOXES[0])[:] = np.rot90(upright, -(channel + 1))
    assert np.array_equal(inner.mask.to_array(), expected)


@pytest.mark.parametrize("channel", range(3))
@pytest.mark.parametrize("name", ["turned-nested", "turned-nested-inside"])
def test_an_object_inside_a_turned_one_is_turned_too(client, name, channel):
    (face,) = client.detect(name, tinted(channel))[0].detections
    upright = np.rot90(cut(tinted(channel), BOXES[0]), channel + 1)
    assert_shows(face, upright[30:105, 30:105])


def test_many_pictures_and_requests_get_their_own_answers(client):
    pictures = [noise(40 + seed, 60, seed=seed) for seed in range(40)]
    alone = [client.detect("crops", picture) for picture in pictures]
    with ThreadPoolExecutor(4) as pool:
        for together in pool.map(lambda _: client.detect_batch("crops", pictures), range(4)):
            assert together == alone


def test_fan_out_has_a_limit(client):
    with pytest.raises(inferry.InferryError, match="may have 4096 objects") as caught:
        client.detect("crowd", PICTURE)
    assert caught.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert len(client.detect("crowd", PICTURE, top_k=2)[1].detections) == len(MANY)


@pytest.mark.parametrize("length", [10, 5000])
def test_a_bad_picture_is_named(client, server, length):
    with pytest.raises(inferry.InferryError, match=r"images\[1\]: cannot decode"):
        client.detect_batch("crops", [PICTURE, encode(PICTURE)[:length], PICTURE])
    wait_until(lambda: server.metric("inferry_memory_budget_used_bytes") == 0)


def test_cancelling_ends_the_steps(server):
    before = server.metric("inferry_requests_total", model="crops")
    request = DetectRequest(model="crops", images=[encode(noise(600, 600), "JPEG")] * 300)
    asked = server.metric("inferry_requests_total", model="boxes")
    call = ObjectDetectorStub(server.channel).Detect.future(request)
    wait_until(lambda: server.metric("inferry_requests_total", model="boxes") > asked)
    call.cancel()
    wait_until(lambda: server.metric("inferry_requests_total", model="crops") > before)
    assert server.metric("inferry_requests_total", model="crops", code="CANCELLED") == 1
    assert server.metric("inferry_requests_total", model="boxes") - asked < 300


def test_cancelling_reaches_a_later_step(server):
    request = DetectRequest(model="late", images=[encode(PICTURE)])
    call = ObjectDetectorStub(server.channel).Detect.future(request)
    wait_until(lambda: server.metric("inferry_queue_depth", model="held") == 1)
    call.cancel()
    wait_until(lambda: server.metric("inferry_requests_total", model="held", code="CANCELLED"))


def test_a_deadline_reaches_a_later_step(server):
    """The member would wait for ten minutes for others to share its batch."""
    before = server.metric("inferry_requests_total", model="held")
    status, _, _ = exchange(
        server, "/v1/models/late:detect", encode(PICTURE), {"grpc-timeout": "2S"}
    )
    assert status == 503
    assert server.metric("inferry_requests_total", model="held") == before + 1


def test_every_protocol_gives_the_same_json(server, tmp_path):
    file = tmp_path / "picture.png"
    file.write_bytes(encode(PICTURE))
    printed = json.loads(cli("detect", "nested", file, "--json", "--server", server.address).stdout)
    (cat,) = printed["detections"]
    assert set(cat) - {"x_min", "y_min", "x_max", "y_max"} == {
        "class_id",
        "class_name",
        "probability",
        "detections",
    }
    assert set(cat["detections"][0]["keypoints"][0]) == {"x", "y", "score"}
    answers = [exchange(server, "/v1/models/nested:detect", file.read_bytes())[2]]
    for protocol in ("grpc", "http"):
        with Triton(protocol, server) as triton:
            result = triton.infer("nested", {"images": np.array([[file.read_bytes()]], object)})
            answers.append(result.as_numpy("detections")[0, 0])
    assert [json.loads(answer)["detections"] for answer in answers] == [[cat]] * 3


def test_other_tasks_are_refused(client):
    assert client.describe("crops").tasks == ("detect",)
    with pytest.raises(inferry.InferryError, match="use Detect"):
        client.predict_images("crops", [PICTURE])
    with pytest.raises(inferry.InferryError, match="takes `images`"):
        client.detect_tensor("crops", np.zeros((1, 3, 8, 8), np.float32))


@pytest.mark.parametrize("name", ["masked", "aligned", "straight"])
def test_the_command_and_python_draw_the_same_shapes(server, client, tmp_path, name):
    picture = np.full((300, 300, 3), (140, 0, 0), np.uint8)
    (tmp_path / "in.png").write_bytes(encode(picture))
    cli("detect", name, tmp_path / "in.png", "--draw", tmp_path / "out", "--server", server.address)
    found = client.detect(name, picture)
    marked = [(150, 100), *(k[:2] for k in found[0].keypoints), *found[0].polygon[:2]]
    for drawn in (PIL.Image.open(tmp_path / "out/in.png"), inferry.draw(picture, found)):
        greens = [drawn.getpixel((round(x), round(y)))[1] for x, y in marked]
        assert min(greens[1:], default=255) > 150
        assert (greens[0] > 0) == (name == "masked")


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (["boxes", "absent"], "pipeline[1] ('absent')"),
        (["broken"], "form a cycle: 'broken' calls 'broken'"),
        (["colours"], "pipeline[0] ('colours'): it cannot detect"),
        (["boxes", {"model": "pixels", "classes": ["cow"]}], "the class 'cow'; they have cat, dog"),
        (["boxes", "arcface"], "five landmarks"),
        (["boxes", "pixels", "pixels"], "has one embedding"),
        (["boxes", {"model": "pixels", "margin": -1}], "pipeline[1]: `margin` is -1"),
        (["boxes", {"model": "pixels", "task": "classify"}], "cannot classify"),
        (["boxes", {"modle": "pixels"}], "unknown key"),
        ([{"model": "boxes", "version": 7}], "version"),
        ([], "must list some steps"),
    ],
)
def test_what_does_not_fit_is_refused_at_load(tmp_path, steps, message):
    pipeline(write_members(tmp_path) / "broken", *steps)
    result = run_server("--model-repository", tmp_path, "--exit-on-error")
    assert result.returncode != 0
    assert message in result.stderr


def test_local_commands_say_what_it_is(tmp_path):
    assert "is a pipeline" in failure("inspect", pipeline(tmp_path / "p", "boxes"))


def test_members_load_with_it_and_swap_under_load(tmp_path, start_server):
    models.detector(tmp_path / "boxes")
    models.pixels(tmp_path / "pixels" / "1")
    pipeline(tmp_path / "crops", "boxes", "pixels")
    server = start_server("--model-repository", tmp_path, "--model-control-mode", "explicit")
    with connect(server) as client, ThreadPoolExecutor(3) as pool:
        client.load("crops")

        def sizes():
            return {len(one.embedding) for one in client.detect("crops", PICTURE)}

        waiting = [pool.submit(wait_until, lambda: sizes() != {3 * SIDE**2}) for _ in range(3)]
        os.rename(models.pixels(tmp_path / "pixels" / ".draft", 4), tmp_path / "pixels" / "2")
        client.load("pixels")
        assert all(each.result() for each in waiting)
        assert sizes() == {48}
        client.unload("pixels")
        with pytest.raises(inferry.InferryError, match=r"pipeline\[1\]"):
            sizes()
