"""Public ONNX models agree with ONNX Runtime."""

import numpy as np
import onnx
import pytest

from tests.e2e.server_process import SHARED
from tests.parity.runner import CONTEXTS, relative_l2, run, run_oracle


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize(
    ("name", "largest"), [("mnist", 1), ("ultraface-rfb320", 1), ("yolox-nano", 255)]
)
def test_agrees_with_onnx_runtime(name, largest, context):
    folder = SHARED / "models/onnx" / name
    if not folder.is_dir():
        pytest.skip(f"needs {folder}; set INFERRY_SHARED_DIR")
    (path,) = folder.glob("*.onnx")
    port = onnx.load(path).graph.input[0]
    shape = [dim.dim_value or 1 for dim in port.type.tensor_type.shape.dim]
    inputs = {port.name: np.random.default_rng(0).random(shape, np.float32) * largest}
    assert relative_l2(run(path, inputs, context), run_oracle(path, inputs)) < 1e-4
