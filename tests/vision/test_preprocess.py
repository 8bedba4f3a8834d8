"""Resizing, padding, normalising and laying out, against Pillow, OpenCV and NumPy."""

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.vision.pictures import assert_within_one_level, encode, noise
from tests.vision.probe import RefusedError, prepare, probe

FILTERS = ["bilinear", "bicubic", "lanczos", "nearest", "plain_bilinear"]


def resized(pixels, size, name="bilinear"):
    if name == "plain_bilinear":
        return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR)
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling[name.upper()]))


@pytest.mark.parametrize("name", FILTERS)
def test_filters(tmp_path, name):
    cases = [(640, 480, 320, 240), (1, 1, 5, 4), (33, 20, 33, 47), (3, 900, 9, 40), (50, 9, 1, 1)]
    cases += [(50, 60, 40, 40), (50, 61, 40, 40)]  # Around a change in the passes' order.
    cases += np.random.default_rng(2).integers(1, 200, (15, 4)).tolist()
    for from_width, from_height, width, height in cases:
        pixels = noise(from_width, from_height)
        actual = prepare(tmp_path, encode(pixels), filter=name, width=width, height=height)
        expected = resized(pixels, (width, height), name)
        assert_within_one_level(actual, expected)
        assert name == "plain_bilinear" or np.array_equal(actual, expected)


@pytest.mark.parametrize(
    ("mode", "picture", "size", "corner"),
    [
        ("letterbox", (150, 100), (64, 43), (0, 10)),
        ("letterbox", (100, 150), (43, 64), (10, 0)),
        ("letterbox", (500, 1), (64, 1), (0, 31)),
        ("letterbox_top_left", (150, 100), (64, 42), (0, 0)),
    ],
)
def test_letterbox_and_its_mask(tmp_path, mode, picture, size, corner):
    pixels = noise(*picture)
    inputs = {"pixels": ("f32", [1, 64, 64, 3]), "pixel_mask": ("i64", [-1, -1, -1])}
    config = {"image": {"resize": mode, "pad": 114}}
    (actual, mask), _ = probe(tmp_path, config, [encode(pixels)], inputs)
    inside = np.s_[corner[1] : corner[1] + size[1], corner[0] : corner[0] + size[0]]
    expected, expected_mask = np.full((64, 64, 3), 114), np.zeros((64, 64))
    expected[inside], expected_mask[inside] = resized(pixels, size), 1
    assert_within_one_level(actual[0], expected)
    assert (mask[0] == expected_mask).all()


@pytest.mark.parametrize("name", FILTERS)
def test_centre_crop(tmp_path, name):
    pixels = noise(203, 97)
    actual = prepare(
        tmp_path,
        encode(pixels),
        resize="center_crop",
        short_side=40,
        width=32,
        height=30,
        filter=name,
    )
    assert_within_one_level(actual, resized(pixels, (83, 40), name)[5:35, 25:57])


@pytest.mark.parametrize(("picture", "size"), [((60, 45), (53, 40)), ((30, 100), (21, 70))])
def test_short_side_with_a_cap(tmp_path, picture, size):
    pixels = noise(*picture)
    actual = prepare(tmp_path, encode(pixels), resize="short_side", short_side=40, max_long_side=70)
    assert_within_one_level(actual, resized(pixels, size))


def test_a_sliver_is_cropped_but_not_blown_up(tmp_path):
    sliver = encode(noise(60000, 1))
    assert prepare(tmp_path, sliver, resize="center_crop", width=224, height=224).shape[1] == 224
    with pytest.raises(RefusedError, match="would make an input of 13440000x224"):
        prepare(tmp_path, sliver, resize="short_side", short_side=224)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "CHW", "HWC"])
def test_layouts_in_bgr_with_mean_and_std(tmp_path, layout, dtype):
    pictures = [noise(7, 5, seed=seed) for seed in range(3 if "N" in layout else 1)]
    shape = [{"N": -1, "C": 3, "H": 5, "W": 7}[axis] for axis in layout]
    config = {"image": {"channels": "BGR", "mean": [10, 20, 30], "std": [2, 4, 8]}}
    (actual,), _ = probe(tmp_path, config, list(map(encode, pictures)), {"x": (dtype, shape)})
    expected = (np.stack(pictures)[..., ::-1] - np.array([10, 20, 30])) / [2, 4, 8]
    assert (actual == np.einsum(f"NHWC->{layout}", expected)).all()


def test_grey_bytes(tmp_path):
    pixels = noise(50, 40)
    (actual,), _ = probe(tmp_path, {"image": {}}, [encode(pixels)], {"x": ("u8", [1, 1, 28, 28])})
    gray = np.asarray(Image.fromarray(pixels).convert("L"))
    assert_within_one_level(actual[0, 0], resized(gray, (28, 28)))


def test_sizes_and_constants_for_each_row(tmp_path):
    inputs = {
        "orig_target_sizes": ("i64", [-1, 2]),
        "x": ("f32", [1, 3, 8, 8]),
        "scale_factor": ("f32", [1, 2]),
        "threshold": ("f32", []),
    }
    config = {"image": {}, "constants": {"scale_factor": [0.5, 2], "threshold": 0.25}}
    pictures = [encode(noise(30, 20)), encode(noise(11, 17))]
    (sizes, _, scales, threshold), _ = probe(tmp_path, config, pictures, inputs)
    assert sizes.tolist() == [[30, 20], [11, 17]]
    assert scales.tolist() == [[0.5, 2], [0.5, 2]]
    assert threshold == 0.25


def test_no_resize_needs_the_fixed_size(tmp_path):
    with pytest.raises(RefusedError, match="has 9x8 pixels, but the model takes 8x8"):
        probe(
            tmp_path,
            {"image": {"resize": "none"}},
            [encode(noise(9, 8))],
            {"x": ("f32", [1, 3, 8, 8])},
        )
