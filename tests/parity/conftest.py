import pytest

from tests.parity.graphs import assert_agrees, make_inputs, make_model, save


@pytest.fixture
def check(tmp_path):
    """Compares a graph with ONNX Runtime, once for each `given` of make_inputs."""

    def compare(text, *runs, opset=17, **constants):
        model = make_model(text, opset, **constants)
        path = save(model, tmp_path)
        for given in runs or [{}]:
            assert_agrees(path, make_inputs(model, given))

    return compare
