"""The JPEG decoder's share of shrinking, against Pillow's `draft`."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.vision.pictures import assert_within_one_level, encode, noise
from tests.vision.probe import prepare
from tests.vision.test_decode import FILES
from tests.vision.turned import exif


def downscaled(folder, encoded, **image):
    return prepare(folder, encoded, jpeg_downscale=True, **image)


def drafted(encoded, size, divisor):
    picture = Image.open(io.BytesIO(encoded))
    width, height = picture.size
    _, box = picture.draft(picture.mode, size)
    assert box == (0, 0, width / divisor, height / divisor)
    return picture.convert("RGB").resize(size, Image.BILINEAR, box)


@pytest.mark.parametrize(
    ("size", "divisor"),
    [((42, 35), 1), ((41, 35), 2), ((20, 18), 2), ((20, 17), 4), ((10, 8), 8), ((3, 2), 8)],
)
@pytest.mark.parametrize("name", ["baseline", "jpeg 4:4:4", "progressive", "grey jpeg", "cmyk"])
def test_shrinks_as_far_as_leaves_enough_pixels(tmp_path, name, size, divisor):
    actual = downscaled(tmp_path, FILES[name], width=size[0], height=size[1])
    assert_within_one_level(actual, drafted(FILES[name], size, divisor))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_partial_pixel_stays_at_its_edge_in_every_orientation(tmp_path, orientation):
    encoded = encode(noise(161, 81), "JPEG", exif=exif(orientation))
    expected = drafted(encoded, (20, 10), 8)
    expected.info["exif"] = exif(orientation)
    expected = ImageOps.exif_transpose(expected)
    actual = downscaled(tmp_path, encoded, width=expected.width, height=expected.height)
    assert_within_one_level(actual, expected)


@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos", "plain_bilinear"])
def test_things_stay_where_they_are(tmp_path, name):
    """The centre of a blob, which ignoring the partial pixel would move by 0.6 pixels."""
    y, x = np.mgrid[:401, :801] + 0.5
    blob = 250 * np.exp(-((x - 640) ** 2 + (y - 280) ** 2) / 2000)
    encoded = encode(blob.round().astype(np.uint8), "JPEG", quality=100)
    actual = downscaled(tmp_path, encoded, width=90, height=45, filter=name)[..., 0]
    centre = [np.average(axis, weights=actual) for axis in np.mgrid[:45, :90] + 0.5]
    assert centre == pytest.approx([280 * 45 / 401, 640 * 90 / 801], abs=0.05)


@pytest.mark.parametrize("name", ["bilinear", "bicubic", "lanczos", "plain_bilinear", "nearest"])
@pytest.mark.parametrize("resize", ["stretch", "letterbox", "center_crop"])
def test_by_default_a_jpeg_is_its_fully_decoded_pixels(tmp_path, resize, name):
    encoded = FILES["baseline"]
    config = {"width": 10, "height": 8, "resize": resize, "filter": name}
    decoded = encode(prepare(tmp_path, encoded).astype(np.uint8))
    expected = prepare(tmp_path, decoded, **config)
    np.testing.assert_array_equal(prepare(tmp_path, encoded, **config), expected)
    assert (downscaled(tmp_path, encoded, **config) != expected).any()
