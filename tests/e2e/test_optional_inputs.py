"""Triton's `optional` inputs: those to which an ONNX file gives a default."""

import numpy as np
import pytest
from onnx import TensorProto

import inferry
from tests.e2e import wire
from tests.e2e.generated_models import node, save, value
from tests.e2e.oracle import Oracle, assert_outputs, picture, prepare
from tests.e2e.repositories import connect
from tests.e2e.server_process import ServerProcess
from tests.e2e.test_ensembles import IN, OUT, ensemble, link, port, step, write
from tests.e2e.triton_calls import PROTOCOLS, Triton
from tests.pipelines import models as pictures

X, GAIN = wire.rows(0, 3), wire.rows(1, 3)


def optional(name):
    return port("input", name).replace("}", "optional: true }")


CONFIGS = {
    "batched": f"max_batch_size: 8 {port('input', 'x')} {optional('gain')}"
    'model_warmup { batch_size: 2 inputs { key: "x" value { dims: 4 zero_data: true } } }',
    "required": f"max_batch_size: 8 {port('input', 'x')} {port('input', 'gain')}",
    "no-default": f"max_batch_size: 8 {optional('x')}",
    "unstated": "",
    "unbatched": (port("input", "x") + optional("gain")).replace("[4]", "[-1, 4]"),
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
    save(folder / "negative", [node("Neg", ["gain"], ["y"])], [gain], [y], default)
    (folder / "negative/config.pbtxt").write_text(f"max_batch_size: 8 {optional('gain')}")
    steps = step("negative", {"gain": "GAIN"}, {"y": "t"}), passed_on.replace('"GAIN"', '"t"')
    write(folder, "only-defaults", ensemble(*steps, ports=optional("GAIN") + IN + OUT))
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
        np.testing.assert_allclose(client.predict("unbatched", {"x": X})["y"], expected)
        np.testing.assert_allclose(client.predict("only-defaults", {"IN": X})["OUT"], -expected)


def test_a_picture_alone_is_still_enough(start_server, tmp_path):
    nodes = [node("ReduceMean", ["x"], ["mean"], axes=[2, 3], keepdims=0)]
    nodes += [node("Mul", ["mean", "gain"], ["y"])]
    inputs = [value("x", ["batch", 3, 8, 8]), value("gain", ["batch", 3])]
    config = {"image": {"mean": [128], "std": [64]}, "embedder": {"normalize": False}}
    default = {"gain": np.float32([[1, 2, 3]])}
    save(tmp_path / "m", nodes, inputs, [value("y", ["batch", 3])], default, config)
    (tmp_path / "m/config.pbtxt").write_text(
        "max_batch_size: 8 " + optional("gain").replace("4", "3")
    )
    pictures.detector(tmp_path / "finder")
    pictures.pipeline(tmp_path / "both", "finder", "m")
    files = [picture(seed, 8, 8) for seed in range(2)]
    x, gain = np.stack([prepare(file, 8) for file in files]), GAIN[:2, :3]
    oracle = Oracle(tmp_path)
    with connect(start_server("--model-repository", tmp_path)) as client:
        vectors = client.embed_image_batch("m", files).values
        np.testing.assert_allclose(vectors, oracle.run("m", x=x)["y"], atol=1e-5)
        given = client.predict_images("m", files, {"gain": gain})
        assert_outputs(given, oracle.run("m", x=x, gain=gain))
        assert [len(each.embedding) for each in client.detect("both", picture(0))] == [3] * 3


def gain_beside_a_picture(folder, gain, port_of):
    nodes = [node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)]
    nodes += [node("Identity", ["gain"], ["echo"])]
    echo, given = (value(name, ["batch", 4], TensorProto.INT64) for name in ["echo", "gain"])
    inputs, outputs = [value("x", ["batch", 3, 8, 8]), given], [value("y", ["batch", 3]), echo]
    save(folder, nodes, inputs, outputs, {"gain": gain}, {"image": {"mean": [128], "std": [64]}})
    stated = port_of("gain").replace("FP32", "INT64")
    (folder / "config.pbtxt").write_text(f"max_batch_size: 8 {stated}")


def test_a_default_beside_a_picture_is_exact_and_only_for_optional_inputs(start_server, tmp_path):
    gain, files = np.int64([[1, 2, 3, 2**53 + 1]]), [picture(0, 8, 8)] * 2
    gain_beside_a_picture(tmp_path / "optional", gain, optional)
    gain_beside_a_picture(tmp_path / "required", gain, lambda name: port("input", name))
    with connect(start_server("--model-repository", tmp_path)) as client:
        assert client.predict_images("optional", files)["echo"].tolist() == [*gain.tolist()] * 2
        given = client.predict_images("required", files[:1], {"gain": -gain})
        assert given["echo"].tolist() == (-gain).tolist()
        with pytest.raises(inferry.InferryError, match="'gain' is missing"):
            client.predict_images("required", files)


def test_a_default_is_not_repeated_for_rows_that_hold_nothing(served):
    with (
        connect(served) as client,
        pytest.raises(inferry.InferryError, match=r"\[10000000000, ?0\]"),
    ):
        client.predict("unbatched", {"x": np.zeros((10**10, 0), np.float32)})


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
