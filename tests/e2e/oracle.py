"""Test pictures, and what ONNX Runtime, Pillow and NumPy make of the generated models."""

import io

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from tests.e2e.generated_models import CLASSES, MEAN, MIN_SCORE, OBJECTS, STD


def picture(seed, width=64, height=64, file_format="PNG"):
    """A file of seeded noise."""
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, file_format)
    return file.getvalue()


def damaged_picture(width=64, height=64):
    """A file with damaged pixel data, so that it fails only when it is decoded."""
    whole = picture(0, width, height)
    middle = len(whole) // 2
    return whole[:middle] + bytes(16) + whole[middle + 16 :]


def prepare(file, side):
    """The input row that the generated picture models make of a file."""
    resized = Image.open(io.BytesIO(file)).convert("RGB").resize((side, side), Image.BILINEAR)
    return (np.asarray(resized, np.float32).transpose(2, 0, 1) - MEAN) / STD


class Oracle:
    def __init__(self, repository):
        self._repository = repository
        self._sessions = {}

    def run(self, model, **inputs):
        """The outputs by name."""
        if model not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = 1
            path = self._repository / model / "model.onnx"
            self._sessions[model] = onnxruntime.InferenceSession(path, options)
        session = self._sessions[model]
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, inputs), strict=True))

    def classify(self, file, top_k=5):
        """(id, name, probability), best first."""
        logits = self.run("classifier", pixels=prepare(file, 32)[None])["logits"][0]
        probabilities = np.exp(logits) / np.exp(logits).sum()
        return [(i, CLASSES[i], probabilities[i]) for i in np.argsort(-probabilities)[:top_k]]

    def detect(self, file, min_score=MIN_SCORE):
        """(id, name, probability, box), best first."""
        outputs = self.run("detector", pixels=prepare(file, 64)[None])
        scores = outputs["scores"][0]
        boxes = outputs["boxes"][0] * np.tile(Image.open(io.BytesIO(file)).size, 2)
        found = [
            (i, OBJECTS[i], scores[cell, i], boxes[cell])
            for cell, i in np.argwhere(scores >= min_score)
        ]
        return sorted(found, key=lambda detection: -detection[2])


def assert_outputs(actual, expected):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=1e-4, atol=1e-5, strict=True)


def assert_classes(actual, expected):
    """`actual` comes from the Python client, and `expected` from the oracle."""
    assert [(c.class_id, c.class_name) for c in actual] == [tuple(e[:2]) for e in expected]
    assert [c.probability for c in actual] == pytest.approx([e[2] for e in expected], abs=1e-4)


def assert_detections(actual, expected):
    assert expected, "a picture with no objects shows little"
    assert_classes(actual, expected)
    np.testing.assert_allclose([d.box for d in actual], [e[3] for e in expected], atol=1e-2)
