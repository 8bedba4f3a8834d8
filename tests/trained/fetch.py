"""Downloads trained models from their makers, for the tests. One that cannot be had is reported."""

import os
import sys
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub.constants import HF_HUB_CACHE  # Read now: some tests move HF_HOME.
from huggingface_hub.utils import disable_progress_bars

from scripts import demo
from scripts.examples import voice_activity
from scripts.examples.pipelines import OCR_WEIGHTS, OCR_WHEEL
from scripts.wheels import unpack

FOLDER = Path(__file__).resolve().parents[2] / "build" / "trained"
# The files to take from each. Later releases of MediaPipe hold no models.
WHEELS = {
    voice_activity.WHEEL: [voice_activity.WEIGHTS],
    "pymicro-wakeword==2.5.0": ["pymicro_wakeword/models/okay_nabu.tflite"],
    OCR_WHEEL: list(OCR_WEIGHTS.values()),
    "mediapipe==0.10.21": [
        "mediapipe/modules/face_detection/face_detection_short_range.tflite",
        "mediapipe/modules/face_landmark/face_landmark.tflite",
        "mediapipe/modules/palm_detection/palm_detection_lite.tflite",
        "mediapipe/tasks/metadata/metadata_schema.fbs",
    ],
}
# The repositories also hold the same weights for other frameworks.
SMALL_FILES = ["*.json", "vocab.txt"]
CHECKPOINTS = [
    demo.CLASSIFIER,
    demo.DETECTOR,
    "timm/resnet18.a1_in1k",
    "sentence-transformers/all-MiniLM-L6-v2",
    "cross-encoder/ms-marco-MiniLM-L6-v2",
]
# One of each family. Their weights are not fetched.
TOKENIZERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
]
WEIGHTS = "model.safetensors"
HUB_FILES = [(name, WEIGHTS) for name in CHECKPOINTS] + [
    (name, "tokenizer.json") for name in TOKENIZERS
]


def from_wheel(name):
    """For a test: the path of a file of WHEELS."""
    if not (FOLDER / name).exists():
        _go_without(name)
    return FOLDER / name


def from_hub(repository, file=WEIGHTS):
    """For a test: the folder in the Hugging Face cache that has a repository's file."""
    folder = _cached(repository, file)
    if folder is None and (repository, file) not in HUB_FILES:
        pytest.skip(f"needs {repository} in the local Hugging Face cache")
    return folder or _go_without(repository)


def _go_without(name):
    end = pytest.fail if "INFERRY_REQUIRE_MODELS" in os.environ else pytest.skip
    end(f"{name} is NOT TESTED: `make test` could not download it")


def _cached(repository, file):
    names = ("config.json", file)
    files = [huggingface_hub.try_to_load_from_cache(repository, n, HF_HUB_CACHE) for n in names]
    return Path(files[0]).parent if all(isinstance(file, str) for file in files) else None


def main():
    disable_progress_bars()
    for name, file in [*WHEELS.items(), *HUB_FILES]:
        try:
            if name in WHEELS:
                unpack(name, file, FOLDER)
            elif not _cached(name, file):
                huggingface_hub.snapshot_download(
                    name, allow_patterns=[*SMALL_FILES, file], ignore_patterns="onnx/*"
                )
        except Exception as error:  # The hub's client has errors of many kinds.
            print(f"WARNING: the tests of {name} will be skipped: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
