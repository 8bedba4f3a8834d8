"""Google's trained TFLite models on a photograph, against LiteRT."""

import numpy as np
import pytest
import skimage.data
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from tests.parity.runner import run
from tests.tflite.litert import XNNPACK, assert_close, run_litert
from tests.trained.fetch import from_wheel


@pytest.mark.parametrize(
    "name", ["face_detection_short_range", "face_landmark", "palm_detection_lite"]
)
def test_agrees_with_litert(name):
    path = from_wheel(f"{name}.tflite")
    [port] = Interpreter(str(path)).get_input_details()
    face = Image.fromarray(skimage.data.astronaut()[:256, 96:352]).resize(port["shape"][2:0:-1])
    pixels = np.asarray(face, np.float32)[None] / 255
    assert_close(run(path, {port["name"]: pixels}, "cpu"), run_litert(path, [pixels], XNNPACK))
