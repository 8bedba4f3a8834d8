"""Preprocessing from preprocessor_config.json, against what transformers gave."""

import json

import numpy as np
import pytest

from tests.hub import cases
from tests.vision.pictures import encode, noise
from tests.vision.probe import probe

EXPECTED = json.loads((cases.EXPECTED / "processors.json").read_text())


@pytest.mark.parametrize("name", cases.PROCESSORS)
def test_processor(tmp_path, name):
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(cases.PROCESSORS[name]))
    for size, expected in zip(cases.PICTURE_SIZES, EXPECTED[name], strict=True):
        (pixels,), _ = probe(tmp_path, {}, [encode(noise(*size))])
        assert list(pixels.shape) == expected["shape"]
        np.testing.assert_allclose(cases.samples(pixels), expected["samples"], atol=1e-5)
