"""Preprocessing from preprocessor_config.json, against what transformers gave."""

import json

import numpy as np
import pytest

from tests.hub import cases
from tests.vision.pictures import encode, noise
from tests.vision.probe import RefusedError, probe

EXPECTED = json.loads((cases.EXPECTED / "processors.json").read_text())


@pytest.mark.parametrize("name", cases.PROCESSORS)
def test_processor(tmp_path, name):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(cases.PROCESSORS[name]))
    for size, expected in zip(cases.PICTURE_SIZES, EXPECTED[name], strict=True):
        (pixels,), _ = probe(tmp_path, {}, [encode(noise(*size))])
        assert list(pixels.shape) == expected["shape"]
        np.testing.assert_allclose(cases.samples(pixels), expected["samples"], atol=1e-5)


def of_size(side):
    return {"image_processor_type": "ViTImageProcessor", "size": side}


@pytest.mark.parametrize(
    ("newer", "older", "side"),
    [
        ({"image_processor": of_size(6)}, None, 6),
        ({"image_processor": of_size(6)}, of_size(9), 6),
        ({"image_processor": {"image_processor_type": "ViTImageProcessor"}}, of_size(9), 224),
        ({"image_processor": None}, of_size(9), 9),
        ({"processor_class": "CLIPProcessor", "size": 6}, of_size(9), 9),
    ],
)
def test_a_nested_processor_replaces_the_older_file_whole(tmp_path, newer, older, side):
    """The sides are those of transformers' AutoImageProcessor."""
    (tmp_path / "processor_config.json").write_text(json.dumps(newer))
    if older:
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(older))
    (pixels,), _ = probe(tmp_path, {}, [encode(noise(20, 10))])
    assert pixels.shape == (1, 3, side, side)


def test_the_older_file_is_no_stand_in_for_a_damaged_one(tmp_path):
    (tmp_path / "processor_config.json").write_text('{"image_processor": {')
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(of_size(9)))
    with pytest.raises(RefusedError, match=r"/processor_config\.json"):
        probe(tmp_path, {}, [encode(noise(20, 10))])
