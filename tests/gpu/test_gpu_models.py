"""Whole models on the device: their answers, and where their steps run."""

import json
import re

import numpy as np
import onnx
import pytest

from tests.bench import networks as standard
from tests.e2e.cli_process import cli
from tests.e2e.server_process import SHARED
from tests.hub import cases
from tests.hub import test_checkpoints as hub
from tests.mxnet import networks
from tests.mxnet.recorded import ARRAYS, outputs_of
from tests.parity.runner import relative_l2, run, run_oracle
from tests.tflite import public_models as tflite
from tests.tflite.litert import REFERENCE, run_litert

MAX_ERROR = 1e-4


def public(folder):
    if not (SHARED / folder).is_dir():
        pytest.skip(f"needs {SHARED / folder}; set INFERRY_SHARED_DIR")
    return SHARED / folder


def assert_trunk_is_on(context, path):
    """No step from the first product to the last is the host's."""
    plan = cli("inspect", path, "--context", context).stdout.partition("\nPlan\n")[2]
    steps = re.findall(r"^ +\d+ +\d+ +(\S+) +(.*?)  ", plan, re.MULTILINE)
    products = [i for i, (_, what) in enumerate(steps) if re.search("Conv|Dense|MatMul", what)]
    assert {where for where, _ in steps[products[0] : products[-1] + 1]} <= {context, "view"}


@pytest.mark.parametrize(
    ("name", "largest"), [("mnist", 1), ("ultraface-rfb320", 1), ("yolox-nano", 255)]
)
def test_public_onnx_models(context, name, largest):
    (path,) = public(f"models/onnx/{name}").glob("*.onnx")
    port = onnx.load(path).graph.input[0]
    shape = [dim.dim_value or 1 for dim in port.type.tensor_type.shape.dim]
    inputs = {port.name: np.random.default_rng(0).random(shape, np.float32) * largest}
    outputs = run(path, inputs, context)
    assert relative_l2(outputs, run_oracle(path, inputs)) < MAX_ERROR
    assert relative_l2(outputs, run(path, inputs, "cpu")) < MAX_ERROR
    assert_trunk_is_on(context, path)


@pytest.mark.parametrize("name", networks.PUBLIC_MODELS)
def test_public_mxnet_models(context, tmp_path, name):
    path = public(f"models/mxnet/{name}")
    error = relative_l2
    if name.startswith("symonly"):
        shapes = json.loads(ARRAYS[f"{name} shapes"].tobytes())
        path = networks.with_seeded_weights(next(path.glob("*-symbol.json")), shapes, tmp_path)
        error = networks.set_error
    inputs = {"data": networks.uniform(name, *networks.PUBLIC_MODELS[name])}
    outputs = run(path, inputs, context)
    assert error(outputs, outputs_of(name)) < MAX_ERROR
    assert error(outputs, run(path, inputs, "cpu")) < MAX_ERROR
    if "ssd" in name:
        # Or else the warm-up would take a far larger picture.
        (tmp_path / "inferry.json").write_text('{"image": {"width": 64, "height": 64}}')
        assert_trunk_is_on(context, path)


@pytest.mark.parametrize("name", [name for name, span in tflite.MODELS.items() if span])
def test_public_float_tflite_models(context, name):
    path = public(f"models/tflite/{name}")
    inputs = tflite.inputs_of(name)
    assert tflite.excess(name, inputs, run(path, inputs, context)) <= 1
    assert_trunk_is_on(context, path)


@pytest.mark.parametrize("name", [name for name, span in tflite.MODELS.items() if not span])
def test_public_quantized_tflite_models(context, name):
    """A device multiplies in f32, so some levels differ, and later layers amplify that."""
    path = public(f"models/tflite/{name}")
    inputs = tflite.inputs_of(name, "coffee.png")
    outputs = run(path, inputs, context)
    expected = run_litert(tflite.file_of(name), list(inputs.values()), REFERENCE)
    if "ssd" in name:
        # Its scores are sorted, in steps of 1/256. LiteRT's own kernels differ by up to two.
        np.testing.assert_allclose(outputs[2], expected[2], atol=4 / 256)
    else:
        assert outputs[0].argmax() == expected[0].argmax()


@pytest.mark.parametrize("name", ["resnet_bottleneck", "vit", "detr_own_backbone"])
def test_hub_architectures(context, tmp_path, name):
    hub.write(tmp_path, name)
    outputs = run(tmp_path, cases.network_inputs(cases.CHECKPOINTS[name]), context)
    hub.assert_agrees([output.ravel() for output in outputs], hub.EXPECTED[name])
    assert_trunk_is_on(context, tmp_path)


def test_mobilenet(context, tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(standard.mobilenet_v2(), path)
    inputs = {"pixels": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    assert relative_l2(run(path, inputs, context), run_oracle(path, inputs)) < MAX_ERROR
    assert_trunk_is_on(context, path)
