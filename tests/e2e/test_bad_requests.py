"""Each bad request gets its status, and a message that says what to change."""

import grpc
import numpy as np
import pytest

from inferry import InferryError
from inferry.v1.common_pb2 import Tensor
from inferry.v1.object_detector_pb2 import DetectRequest
from inferry.v1.predictor_pb2 import ClassifyRequest, PredictRequest
from tests.e2e import wire
from tests.e2e.oracle import damaged_picture, picture

X = wire.tensor("x", wire.rows(0))
PIXELS = wire.tensor("pixels", np.zeros((1, 3, 64, 64), np.float32))


def x_with(**fields):
    return Tensor(**{"name": "x", "dtype": "F32", "shape": [1, 4], **fields})


BAD_TENSORS = {
    "wrong name": ([wire.tensor("z", wire.rows(0))], ["'z'", "'x' as f32[batch, 4]"]),
    "missing": ([], ["'x' is missing"]),
    "repeated": ([X, X], ["'x' is given twice"]),
    "wrong shape": ([x_with(shape=[1, 5], data=bytes(20))], ["x", "[1, 5]", "[batch, 4]"]),
    "wrong rank": ([x_with(shape=[4], data=bytes(16))], ["x", "[4]", "[batch, 4]"]),
    "wrong type": ([x_with(dtype="I64", data=bytes(32))], ["x", "i64", "f32"]),
    "no type": ([x_with(dtype=0, data=bytes(16))], ["'x'", "`dtype`"]),
    "unknown type": ([x_with(dtype=99, data=bytes(16))], ["'x'", "`dtype`"]),
    "short data": ([x_with(data=bytes(15))], ["'x'", "15", "16"]),
    "few values": ([x_with(float_values=[1, 2, 3])], ["'x'", "3", "4"]),
    "wrong list": ([x_with(int_values=[1, 2, 3, 4])], ["'x'", "`float_values`"]),
    "both forms": ([x_with(data=bytes(16), float_values=[0] * 4)], ["'x'", "`data`"]),
    "out of range": ([x_with(dtype="U8", int_values=[0, 256, 0, 0])], ["256", "u8"]),
    "bool of 2": ([x_with(dtype="BOOL", data=b"\0\1\2\0")], ["0 or 1"]),
    "negative size": ([x_with(shape=[-1, 4], data=bytes(16))], ["'x'", "-1"]),
    "overflowing size": ([x_with(shape=[2**62, 4])], ["'x'"]),
    "too many": ([Tensor()] * 20_000, ["16384"]),
}

BAD_DETECTS = {
    "nothing": ({}, ["`images`", "`inputs`"]),
    "both": ({"images": [picture(0)], "inputs": [PIXELS]}, ["`images`", "`inputs`"]),
    "foreign file": ({"images": [picture(0), b"%PDF-1" + bytes(99)]}, ["images[1]", "JPEG"]),
    "empty file": ({"images": [b""]}, ["images[0]"]),
    "truncated file": ({"images": [picture(0)[:999]]}, ["images[0]", "PNG"]),
    "damaged file": ({"images": [picture(0), damaged_picture()]}, ["images[1]", "PNG"]),
    "too many": ({"images": [picture(0, 1, 1)] * 1025}, ["1024", "1025"]),
    "top_k": ({"images": [picture(0)], "top_k": -1}, ["`top_k`"]),
    "min_score": ({"images": [picture(0)], "min_score": 50}, ["`min_score`", "0 to 1"]),
    "NaN": ({"images": [picture(0)], "min_score": float("nan")}, ["`min_score`"]),
    "wrong name": ({"inputs": [X]}, ["'x'", "'pixels'"]),
    "wrong rank": ({"inputs": [wire.tensor("", wire.rows(0))]}, ["[1, 4]", "3, 64, 64]"]),
    "wrong size": (
        {"inputs": [wire.tensor("", np.zeros((1, 3, 8, 8), np.float32))]},
        ["3, 8, 8]", "3, 64, 64]"],
    ),
}


@pytest.mark.parametrize("case", BAD_TENSORS)
def test_bad_tensor(server, case):
    inputs, fragments = BAD_TENSORS[case]
    with wire.fails("INVALID_ARGUMENT", *fragments):
        wire.predictor(server).Predict(PredictRequest(model="affine", inputs=inputs))


@pytest.mark.parametrize("model", ["detector", "detector-pairs"])
@pytest.mark.parametrize("case", BAD_DETECTS)
def test_bad_detect(server, model, case):
    fields, fragments = BAD_DETECTS[case]
    with wire.fails("INVALID_ARGUMENT", f"model '{model}'", *fragments):
        wire.object_detector(server).Detect(DetectRequest(model=model, **fields))


def test_classify_needs_pictures(server):
    with wire.fails("INVALID_ARGUMENT", "`images` is empty"):
        wire.predictor(server).Classify(ClassifyRequest(model="classifier"))


def test_an_unknown_model_lists_the_known(client):
    with wire.fails("NOT_FOUND", "'detecter'", "affine, centred, classifier, detector"):
        client.detect("detecter", picture(0))
    with wire.fails("NOT_FOUND", "'detecter'"):
        client.describe("detecter")
    with wire.fails("INVALID_ARGUMENT", "`model`", "affine"):
        client.predict("", wire.rows(0))


def test_a_huge_name_leaves_the_message_readable(server, client):
    with wire.fails("NOT_FOUND", "猫猫...", "affine"):
        client.predict("猫" * 100_000, wire.rows(0))
    with wire.fails("INVALID_ARGUMENT", "tensor '猫猫"):
        wire.predictor(server).Predict(
            PredictRequest(model="affine", inputs=[Tensor(name="猫" * 100_000)])
        )


def test_the_wrong_task_names_the_right_one_and_the_model_once(client):
    with pytest.raises(InferryError, match="it is a detector; use Detect") as refusal:
        client.classify("detector-single", picture(0))
    assert refusal.value.message.count("detector-single") == 1


def test_a_model_without_the_settings_gets_a_starter_config(client):
    for call in (
        lambda: client.detect("classifier", picture(0)),
        lambda: client.classify("affine", picture(0)),
        lambda: client.predict_images("affine", [picture(0)]),
    ):
        with wire.fails("FAILED_PRECONDITION", "inferry.json"):
            call()


def test_a_message_that_does_not_parse(server):
    with wire.fails("INVALID_ARGUMENT", "inferry.v1.DetectRequest"):
        server.channel.unary_unary("/inferry.v1.ObjectDetector/Detect")(b"\xff\xff\xff")


def test_compression_is_refused(server):
    request = wire.predict_request("affine", x=np.zeros((99, 4), np.float32))
    with wire.fails("UNIMPLEMENTED", "gzip"):
        wire.predictor(server).Predict(request, compression=grpc.Compression.Gzip)
