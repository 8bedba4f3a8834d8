"""Triton shows a scalar as a tensor of one element. Its own client asks."""

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException

from tests.e2e.generated_models import node, save, value
from tests.e2e.repositories import connect
from tests.e2e.server_process import ServerProcess

PORTS = """input [{{name: "x" data_type: TYPE_FP32 dims: [2]}}, {{name: "t" {0}}}]
    output [{{name: "y" data_type: TYPE_FP32 dims: [2]}}, {{name: "twice" {0}}}]"""
CONFIGS = {
    "bare": None,
    "one": PORTS.format("data_type: TYPE_FP32 dims: [1]"),
    "reshaped": PORTS.format("data_type: TYPE_FP32 dims: [1] reshape {shape: []}"),
    "unstated": PORTS.format(""),
}


def scaled(folder, *rows):
    nodes = [
        node("Unsqueeze", ["t", "last"], ["factor"]),
        node("Mul", ["x", "factor"], ["y"]),
        node("Add", ["t", "t"], ["twice"]),
    ]
    inputs = [value("x", [*rows, 2]), value("t", list(rows))]
    outputs = [value("y", [*rows, 2]), value("twice", list(rows))]
    save(folder / "1", nodes, inputs, outputs, {"last": np.array([-1])})


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scalars")
    for name, config in CONFIGS.items():
        scaled(folder / name)
        scaled(folder / f"{name}-rows", "batch")
        if config:
            (folder / name / "config.pbtxt").write_text(config)
            (folder / f"{name}-rows/config.pbtxt").write_text(f"max_batch_size: 4 {config}")
    with ServerProcess("--model-repository", folder) as server:
        yield server


@pytest.fixture(params=["grpc", "http"])
def infer(served, request):
    kit = getattr(tritonclient, request.param)
    address = served.address if request.param == "grpc" else served.http_address

    def ask(model, **arrays):
        inputs = [
            kit.InferInput(name, list(np.shape(data)), "FP32").set_data_from_numpy(
                np.array(data, np.float32)
            )
            for name, data in arrays.items()
        ]
        answer = client.infer(model, inputs)
        return answer.as_numpy("y").tolist(), answer.as_numpy("twice").tolist()

    with kit.InferenceServerClient(address) as client:
        yield ask


@pytest.mark.parametrize("model", CONFIGS)
def test_a_scalar_has_one_axis(served, infer, model):
    assert infer(model, x=[1, 2], t=[3]) == ([3, 6], [6])
    assert infer(model, x=[1, 2], t=3) == ([3, 6], [6])
    with tritonclient.grpc.InferenceServerClient(served.address) as client:
        assert list(client.get_model_metadata(model).inputs[1].shape) == [1]
        assert list(client.get_model_config(model).config.output[1].dims) == [1]
    with pytest.raises(InferenceServerException, match=r"\[2\]"):
        infer(model, x=[1, 2], t=[3, 4])


@pytest.mark.parametrize("model", CONFIGS)
def test_a_scalar_for_each_row(infer, model):
    y, twice = infer(f"{model}-rows", x=[[1, 2], [3, 4]], t=[[3], [5]])
    assert y == [[3, 6], [15, 20]]
    assert twice == ([[6], [10]] if model in ("one", "reshaped") else [6, 10])


def test_predict_keeps_the_models_own_shapes(served):
    with connect(served) as client:
        outputs = client.predict("one", {"x": np.float32([1, 2]), "t": np.array(3, np.float32)})
    assert outputs["twice"].tolist() == 6
