"""ONNX's own node tests, from the installed package: each passes or is refused by name."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

from tests.parity.runner import CONTEXTS, Refused, run

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
NAMES = sorted(path.name.removeprefix("test_") for path in CASES.iterdir())

TYPES = {
    getattr(TensorProto, name)
    for bits in (8, 16, 32, 64)
    for name in (f"INT{bits}", f"UINT{bits}", "FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL")
}

COUNTED = 1502
PASSING = 1484
# The counted cases that are refused, and what the refusal must name.
REFUSED = {
    r"affine_grid_3d_align_corners_expanded": "rank",
    r"image_decoder_": "ImageDecoder",
    r"maxunpool_export_with_output_shape": "output_shape",
    r"not_\dd": "opset 1 ",
    r"resize_downsample_scales_(cubic|linear)_align_corners": "align_corners",
}
# Their stored values are one draw of another generator.
RANDOM = "bernoulli"
# These store 1.9e-7, the noise of an f32 transform, where the answer is 0. They are not counted
# as passing, and NumPy's f64 transform is their oracle.
NOISY = ("dft_inverse", "dft_inverse_opset19")


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def port_types(model):
    return {port.type.tensor_type.elem_type for port in [*model.graph.input, *model.graph.output]}


def is_counted(name, model):
    """On plain numeric or boolean tensors; not training, random or of another domain."""
    return (
        port_types(model) <= TYPES - {TensorProto.BFLOAT16}
        and not any(node.domain for node in all_nodes(model.graph))
        and "training" not in name
        and not name.startswith(RANDOM)
    )


def refusal_for(name, model):
    """Words that the refusal must hold; none if the case must pass."""
    if is_counted(name, model):
        return [word for pattern, word in REFUSED.items() if re.match(pattern, name)]
    if foreign := [node.op_type for node in all_nodes(model.graph) if node.domain]:
        return foreign
    if not port_types(model) <= TYPES:
        return ["supported"]
    return ["training_mode"] if re.match(r"training_dropout(?!_zero)", name) else []


def read_arrays(folder, prefix):
    files = sorted(folder.glob(f"{prefix}_*.pb"), key=lambda file: int(file.stem.split("_")[1]))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def for_npy(array):
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def check_case(name):
    folder = CASES / f"test_{name}"
    path = folder / "model.onnx"
    model = onnx.load(path)
    inputs = {}
    if all(port.type.tensor_type.elem_type in TYPES for port in model.graph.input):
        arrays = map(for_npy, read_arrays(folder / "test_data_set_0", "input"))
        inputs = dict(zip([port.name for port in model.graph.input], arrays, strict=True))

    if words := refusal_for(name, model):
        with pytest.raises(Refused, match="supported") as refusal:
            run(path, inputs, "reference")
        assert all(word in str(refusal.value) for word in words), refusal.value
        return

    expected = read_arrays(folder / "test_data_set_0", "output")
    if name in NOISY:
        y = np.fft.ifft(inputs["x"].astype(np.float64) @ [1, 1j], axis=1)
        expected = [np.stack([y.real, y.imag], -1).astype(np.float32)]
    for context in CONTEXTS:
        for ours, theirs in zip(run(path, inputs, context), expected, strict=True):
            if name.startswith(RANDOM):
                assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
                assert set(ours.flat) <= {0, 1}
            elif for_npy(theirs).dtype.kind == "f":
                # The tolerances of ONNX's own runner.
                rtol = 2**-6 if theirs.dtype.name == "bfloat16" else 1e-3
                np.testing.assert_allclose(
                    ours, for_npy(theirs), rtol, 1e-7, err_msg=context, strict=True
                )
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=context, strict=True)


@pytest.fixture(scope="module")
def outcomes(request):
    """Runs the selected cases ahead, side by side: most of their time is starting processes."""
    items = [item for item in request.session.items if item.originalname == "test_node_case"]
    names = [item.callspec.params["name"] for item in items]
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    yield {name: pool.submit(check_case, name) for name in names}
    pool.shutdown(cancel_futures=True)


def test_the_count_of_cases_that_must_pass():
    models = {name: onnx.load(CASES / f"test_{name}/model.onnx") for name in NAMES}
    counted = [name for name, model in models.items() if is_counted(name, model)]
    assert len(counted) == COUNTED
    passing = {name for name in counted if not refusal_for(name, models[name])} - set(NOISY)
    assert len(passing) == PASSING


@pytest.mark.parametrize("name", NAMES)
def test_node_case(name, outcomes):
    outcomes[name].result()
