"""Makes and compares test pictures."""

import io

import numpy as np
from PIL import Image


def noise(width, height, channels=3, seed=0):
    """The hardest picture to resample alike."""
    shape = (height, width, channels) if channels > 1 else (height, width)
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def encode(picture, kind="PNG", **options):
    if isinstance(picture, np.ndarray):
        picture = Image.fromarray(picture)
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def assert_within_one_level(actual, expected):
    expected = np.asarray(expected, np.float32)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max() <= 1
