"""`make test-arm64`: 8-bit models give x86's very bits on each kind of Arm processor."""

import subprocess

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.e2e.server_process import BIN, ROOT, SHARED
from tests.parity.runner import ENVIRONMENT

PROCESSORS = ["cortex-a72", "neoverse-n1", "max,sve=off,sme=off,pauth=off"]


@pytest.mark.parametrize("name", ["mobilenet-v1-025-uint8", "cifar-resnet-int8"])
def test_same_integers(tmp_path, name):
    folder = SHARED / "models/tflite" / name
    if not folder.is_dir():
        pytest.skip(f"needs {folder}; set INFERRY_SHARED_DIR")
    (path,) = folder.glob("*.tflite")
    (port,) = Interpreter(str(path)).get_input_details()
    # A slope with noise, since noise alone gets one class with all the weight.
    shape, random = (4, *port["shape"][1:]), np.random.default_rng(0)
    levels = np.linspace(0, 200, shape[1])[:, None, None] * random.random((4, 1, 1, shape[3]))
    levels = levels + random.integers(0, 50, shape) + np.iinfo(port["dtype"]).min
    np.save(tmp_path / "x.npy", levels.astype(port["dtype"]))

    def answer(programs, **settings):
        command = [programs / "inferry", "run", path, "--input", tmp_path / "x.npy"]
        subprocess.run([*command, "--output-dir", tmp_path], env=ENVIRONMENT | settings, check=True)
        return np.load(tmp_path / "0.npy")

    on_x86 = answer(ROOT / "build/bin")
    assert len(np.unique(on_x86)) > 4
    for processor in PROCESSORS:
        np.testing.assert_array_equal(answer(BIN, QEMU_CPU=processor), on_x86, processor)
