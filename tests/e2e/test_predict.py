"""Predict, against ONNX Runtime."""

import io

import numpy as np
import pytest
from onnx.helper import make_node
from PIL import Image

import inferry
from inferry.v1 import common_pb2
from inferry.v1.predictor_pb2 import PredictRequest
from tests.e2e import generated_models, wire
from tests.e2e.oracle import assert_outputs, picture, prepare

# For each type: its list, two values that it holds exactly, and their bytes.
ELEMENTS = {
    "f32": ("float_values", [1.5, -2], np.array([1.5, -2], "<f4").tobytes()),
    "f64": ("float_values", [0.1, 1e300], np.array([0.1, 1e300], "<f8").tobytes()),
    "f16": ("float_values", [0.25, 65504], np.array([0.25, 65504], "<f2").tobytes()),
    "bf16": ("float_values", [1, -2], b"\x80\x3f\x00\xc0"),
    "bool": ("bool_values", [True, False], b"\x01\x00"),
}
for kind, bits in [(kind, bits) for kind in "iu" for bits in (8, 16, 32, 64)]:
    limits = np.iinfo(f"<{kind}{bits // 8}")
    ELEMENTS[f"{kind}{bits}"] = (
        "uint_values" if (kind, bits) == ("u", 64) else "int_values",
        [int(limits.min), int(limits.max)],
        np.array([limits.min, limits.max], limits.dtype).tobytes(),
    )


def elements(name, as_values, suffix=""):
    field, values, data = ELEMENTS[name]
    content = {field: values} if as_values else {"data": data}
    return common_pb2.Tensor(name=name + suffix, dtype=name.upper(), shape=[1, 2], **content)


@pytest.mark.parametrize("count", [1, 5, 1000])
def test_takes_any_number_of_rows(client, oracle, count):
    x = wire.rows(count, count)
    outputs = client.predict("affine", {"x": x})
    assert_outputs(outputs, oracle.run("affine", x=x))
    assert outputs.model_version == "1"


def test_takes_no_rows(client):
    x = wire.rows(0, 0)
    assert client.predict("affine", {"x": x})["y"].shape == (0, 3)


def test_the_only_input_needs_no_name(server, oracle):
    x = wire.rows(1)
    request = PredictRequest(model="affine", inputs=[wire.tensor("", x)])
    response = wire.predictor(server).Predict(request)
    assert (response.model, response.model_version) == ("affine", "1")
    assert_outputs(wire.outputs_of(response), oracle.run("affine", x=x))


def test_never_splits_rows_that_depend_on_each_other(client, oracle):
    x = wire.rows(2, 100)
    assert_outputs(client.predict("centred", {"x": x}), oracle.run("centred", x=x))


def test_takes_and_gives_more_than_grpcs_default_limit(client, oracle):
    ids = np.random.default_rng(3).integers(0, 50, (3, 200_000))
    assert_outputs(client.predict("lookup", {"ids": ids}), oracle.run("lookup", ids=ids))


@pytest.mark.parametrize("values_in", [False, True])
@pytest.mark.parametrize("values_out", [False, True])
def test_carries_every_type_as_bytes_and_as_values(server, values_in, values_out):
    inputs = [elements(name, values_in) for name in ELEMENTS]
    request = PredictRequest(model="echo", inputs=inputs, outputs_as_values=values_out)
    outputs = {output.name: output for output in wire.predictor(server).Predict(request).outputs}
    assert outputs == {f"{name}_out": elements(name, values_out, "_out") for name in ELEMENTS}


@pytest.mark.parametrize("model", ["detector", "detector-single", "detector-pairs"])
@pytest.mark.parametrize("count", [1, 2, 35])
def test_pictures_become_rows(client, oracle, model, count):
    files = [picture(seed) for seed in range(count)]
    singles = [oracle.run("detector", pixels=prepare(file, 64)[None]) for file in files]
    expected = {name: np.concatenate([one[name] for one in singles]) for name in singles[0]}
    assert_outputs(client.predict_images(model, files), expected)


def test_an_input_with_no_batch_axis_takes_one_picture(start_server, tmp_path):
    pixels, negated = (generated_models.value(name, ["h", "w", 3]) for name in ("x", "y"))
    config = {"image": {"layout": "HWC", "resize": "none", "channels": "RGB"}}
    nodes = [make_node("Neg", ["x"], ["y"])]
    folder = generated_models.save(tmp_path / "neg", nodes, [pixels], [negated], config=config)
    file = picture(0, 9, 5)
    with inferry.Client(start_server(folder).address) as client:
        expected = -np.array(Image.open(io.BytesIO(file)), np.float32)
        assert_outputs(client.predict_images("neg", [file]), {"y": expected})
        with wire.fails("INVALID_ARGUMENT", "'y'", "send 1 in each request"):
            client.predict_images("neg", [file, file])


def tinted_request(files, tint):
    return PredictRequest(model="tinted", images=files, inputs=[wire.tensor("tint", tint)])


def test_pictures_come_with_other_inputs(server, oracle):
    files = [picture(seed, 9, 5) for seed in range(40)]
    tint = np.random.default_rng(4).random((40, 3), np.float32)
    pixels = np.array([Image.open(io.BytesIO(file)) for file in files], np.float32)
    response = wire.predictor(server).Predict(tinted_request(files, tint))
    expected = oracle.run("tinted", pixels=pixels.transpose(0, 3, 1, 2), tint=tint)
    assert_outputs(wire.outputs_of(response), expected)


def test_other_inputs_need_a_row_for_each_picture(server, client):
    with wire.fails("INVALID_ARGUMENT", "'tint'", "a row for each of 2 pictures"):
        wire.predictor(server).Predict(tinted_request([picture(0)] * 2, np.ones((1, 3), "f4")))
    with wire.fails("INVALID_ARGUMENT", "'tint' is missing"):
        client.predict_images("tinted", [picture(0)])


def test_refuses_to_join_outputs_of_different_sizes(server):
    request = tinted_request([picture(0, 9, 5), picture(0, 5, 9)], np.ones((2, 3), np.float32))
    with wire.fails("INVALID_ARGUMENT", "'red'", "[1, 5, 9]", "[1, 9, 5]", "separate requests"):
        wire.predictor(server).Predict(request)
