"""Triton's `optional` inputs: those to which an ONNX file gives a default."""

import numpy as np
import pytest

from tests.e2e import wire
from tests.e2e.generated_models import node, save, value
from tests.e2e.oracle import Oracle, assert_outputs
from tests.e2e.repositories import connect
from tests.e2e.server_process import ServerProcess
from tests.e2e.test_ensembles import IN, OUT, ensemble, link, port, step, write
from tests.e2e.triton_calls import PROTOCOLS, Triton

X, GAIN = wire.rows(0, 3), wire.rows(1, 3)


def optional(name):
    return port("input", name).replace("}", "optional: true }")


CONFIGS = {
    "batched": f"max_batch_size: 8 {port('input', 'x')} {optional('gain')}"
    'model_warmup { batch_size: 2 inputs { key: "x" value { dims: 4 zero_data: true } } }',
    "required": f"max_batch_size: 8 {port('input', 'x')} {port('input', 'gain')}",
    "no-default": f"max_batch_size: 8 {optional('x')}",
    "unstated": "",
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("optional")
    x, gain, y = (value(name, ["batch", 4]) for name in ("x", "gain", "y"))
    for name, config in CONFIGS.items():
        default = {"gain": np.float32([[1, 2, 3, 4]])}
        save(folder / name, [node("Mul", ["x", "gain"], ["y"])], [x, gain], [y], default)
        (folder / name / "config.pbtxt").write_text(config)
    passed_on = step("batched", {"x": "IN", "gain": "GAIN"}, {"y": "OUT"})
    write(folder, "passes-on", ensemble(passed_on, ports=optional("GAIN") + IN + OUT))
    write(folder, "leaves-out", ensemble(link("batched")))
    return folder


@pytest.fixture(scope="module")
def served(models):
    with ServerProcess("--model-repository", models, "--exit-on-error") as server:
        yield server


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("given", [{}, {"gain": GAIN}])
def test_the_files_value_applies_unless_one_is_given(models, served, protocol, given):
    expected = Oracle(models).run("batched", x=X, **given)
    with Triton(protocol, served) as triton, connect(served) as client:
        assert_outputs(triton.outputs(triton.infer("batched", {"x": X, **given})), expected)
        assert_outputs(client.predict("batched", {"x": X, **given}), expected)
        inputs = {"IN": X} | {name.upper(): array for name, array in given.items()}
        assert_outputs(triton.outputs(triton.infer("passes-on", inputs)), {"OUT": expected["y"]})
        assert triton.get("model_config", "batched")["input"][1]["optional"]


def test_a_default_also_serves_where_nothing_mentions_it(models, served):
    expected = Oracle(models).run("unstated", x=X)["y"]
    with connect(served) as client:
        np.testing.assert_allclose(client.predict("leaves-out", {"IN": X})["OUT"], expected)
        np.testing.assert_allclose(client.predict("unstated", {"x": X})["y"], expected)


def test_other_inputs_must_be_given(served):
    with Triton("grpc", served) as triton:
        for model, inputs, missing in [
            ("required", {"x": X}, "gain"),
            ("no-default", {}, "x"),
            ("passes-on", {"GAIN": GAIN}, "IN"),
        ]:
            with triton.fails("INVALID_ARGUMENT", f"'{missing}' is missing"):
                triton.infer(model, inputs)
    assert "input 'x' is optional, but the model's file has no default" in served.log()
