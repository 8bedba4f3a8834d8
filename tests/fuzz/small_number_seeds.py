"""Sound TFLite and model.inferry files for the fuzzers to start from."""

import json

from tests.quantize import container
from tests.quantize.test_model_file import VERSION_1
from tests.tflite import (
    float_cases,
    pictures,
    test_tflite_control_flow,
    test_tflite_quantized,
    test_tflite_recurrent,
    test_tflite_server,
)
from tests.tflite.files import describe, pack, single


def tflite_files():
    for case in [*float_cases.CASES, *test_tflite_quantized.CASES.values()]:
        yield pack(describe(single(*case)))
    for variant in ("plain", "coupled peephole projection clip"):
        yield pack(describe(test_tflite_recurrent.one_way(variant, steps=2)))
        yield pack(describe(test_tflite_recurrent.two_way(variant, steps=2)))
    for grows in (False, True):
        yield pack(describe(*test_tflite_control_flow.counted_loop(3, grows)))
    yield pictures.described_classifier(pictures.classifier())
    for regular in (False, True):
        yield pictures.described_detector(pictures.detector(use_regular_nms=regular))
    yield from test_tflite_server.YOLOS.values()


def native_files():
    """The file that has every operation, with one output at a time so that it runs quickly."""
    description, data = container.read(VERSION_1)
    graph = description["graphs"][0]
    for output in graph["outputs"]:
        graph["outputs"] = [output]
        yield json.dumps(description).encode() + b"\0" + data
