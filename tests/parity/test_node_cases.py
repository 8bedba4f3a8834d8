"""ONNX's own node tests, from the installed package: each passes or is refused by name."""

import functools
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from tests.e2e.server_process import ROOT
from tests.parity.runner import CONTEXTS, Refused, run, run_oracle

CASES = Path(onnx.__file__).parent / "backend/test/data/node"

TYPES = {
    getattr(TensorProto, name)
    for bits in (8, 16, 32, 64)
    for name in (f"INT{bits}", f"UINT{bits}", "FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL")
}

# Inputs that decide a rank or a stride. The cases feed them; models hold them as constants.
CONSTANT_INPUTS = {
    "CumSum": [1],
    "Dropout": [1, 2],
    "Pad": [3],
    "Reduce": [1],
    "Slice": [3, 4],
    "Squeeze": [1],
    "Unsqueeze": [1],
}

# Cases of supported operators that are refused, and what the refusal must name.
REFUSED = {
    r"affine_grid_3d_align_corners_expanded": "rank",
    r"batchnorm_.*training_mode": "training_mode",
    r"training_dropout(_default)?(_mask)?$": "training_mode",
    r"gridsample_bicubic": 'mode="cubic"',
    r"gridsample_volumetric": "2-D",
    r"maxpool_with_argmax": "output 1",
    r"resize_tf_crop_and_resize": "tf_crop_and_resize",
    r"roialign_mode_max": 'mode="max"',
    r"scatter(_elements_with_(duplicate|reduction)|nd_(add|multiply|max|min))": "reduction",
}

# These align corners by a fractional output size. ONNX Runtime, like PyTorch, takes the whole
# size, and is their oracle instead.
DISPUTED = (
    "resize_downsample_scales_cubic_align_corners",
    "resize_downsample_scales_linear_align_corners",
)


@functools.cache
def documented_operators():
    section = (ROOT / "docs/operators.md").read_text().split("## Supported operators")[1]
    rows = re.findall(r"^\|.*\|(.*)\|$", section.split("\n## ")[0], re.MULTILINE)
    return {name.strip() for row in rows[2:] for name in row.split(",")}


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def refusal_for(name, model):
    """Words that the refusal must hold; none if the case must pass."""
    used = {".".join(filter(None, [n.domain, n.op_type])) for n in all_nodes(model.graph)}
    if missing := used - documented_operators():
        return sorted(missing)
    ports = [*model.graph.input, *model.graph.output]
    if any(port.type.tensor_type.elem_type not in TYPES for port in ports):
        return ["supported"]
    if model.opset_import[0].version < 7:
        return ["opset"]
    return [word for pattern, word in REFUSED.items() if re.match(pattern, name)]


def read_arrays(folder, prefix):
    files = sorted(folder.glob(f"{prefix}_*.pb"), key=lambda file: int(file.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def for_npy(array):
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def freeze_inputs(model, inputs):
    """Moves those of CONSTANT_INPUTS from `inputs` into the model."""
    for node in model.graph.node:
        for index in CONSTANT_INPUTS.get(re.sub("^Reduce.*", "Reduce", node.op_type), []):
            if index < len(node.input) and (name := node.input[index]) in inputs:
                model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))


def check_case(name, path):
    folder = CASES / f"test_{name}"
    model = onnx.load(folder / "model.onnx")
    inputs = {}
    if all(port.type.tensor_type.elem_type in TYPES for port in model.graph.input):
        arrays = read_arrays(folder / "test_data_set_0", "input")
        inputs = dict(zip([port.name for port in model.graph.input], arrays, strict=True))
    freeze_inputs(model, inputs)
    inputs = {key: for_npy(array) for key, array in inputs.items()}
    onnx.save(model, path)

    if words := refusal_for(name, model):
        with pytest.raises(Refused, match="supported") as refusal:
            run(path, inputs, "reference")
        assert all(word in str(refusal.value) for word in words), refusal.value
        return

    expected = read_arrays(folder / "test_data_set_0", "output")
    if name in DISPUTED:
        expected = run_oracle(path, inputs)
    for context in CONTEXTS:
        for ours, theirs in zip(run(path, inputs, context), expected, strict=True):
            if for_npy(theirs).dtype.kind == "f":
                # The tolerances of ONNX's own runner.
                rtol = 2**-6 if theirs.dtype.name == "bfloat16" else 1e-3
                np.testing.assert_allclose(
                    ours, for_npy(theirs), rtol, 1e-7, err_msg=context, strict=True
                )
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=context, strict=True)


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """Runs the selected cases ahead, side by side: most of their time is starting processes."""
    folder = tmp_path_factory.mktemp("node_cases")
    items = [item for item in request.session.items if item.module is request.module]
    names = [item.callspec.params["name"] for item in items]
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    yield {name: pool.submit(check_case, name, folder / f"{name}.onnx") for name in names}
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize(
    "name", sorted(path.name.removeprefix("test_") for path in CASES.iterdir())
)
def test_node_case(name, outcomes):
    outcomes[name].result()
