"""Public checkpoints, against MXNet's recorded outputs."""

import json

import pytest

from tests.mxnet import networks
from tests.mxnet.recorded import ARRAYS, MAX_ERROR, assert_agrees, outputs_of
from tests.parity.runner import run


@pytest.mark.parametrize("name", networks.PUBLIC_MODELS)
def test_agrees_with_mxnet(tmp_path, name):
    path = networks.PUBLIC / name
    if not path.is_dir():
        pytest.skip(f"needs {path}; set INFERRY_SHARED_DIR")
    inputs = {"data": networks.uniform(name, *networks.PUBLIC_MODELS[name])}
    if not name.startswith("symonly"):
        assert_agrees(run(path, inputs, "cpu"), name)
        return
    shapes = json.loads(ARRAYS[f"{name} shapes"].tobytes())
    [symbol_file] = path.glob("*-symbol.json")
    outputs = run(networks.with_seeded_weights(symbol_file, shapes, tmp_path), inputs, "cpu")
    assert [x.shape for x in outputs] == [x.shape for x in outputs_of(name)]
    assert networks.set_error(outputs, outputs_of(name)) <= MAX_ERROR
