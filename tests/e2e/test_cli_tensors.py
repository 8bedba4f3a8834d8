"""`inferry run`, `predict`, `models` and `inspect`."""

import os
import re

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from tests.e2e.cli_process import cli, failure
from tests.e2e.generated_models import save, value
from tests.e2e.oracle import assert_outputs

X = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.fixture(params=["run", "predict"])
def command(request, repository, tmp_path, monkeypatch):
    """The start of either command for a generated model, in a folder that has x.npy."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    if request.param == "run":
        return lambda model: ["run", repository / model, "--output-dir", "a/out"]
    address = request.getfixturevalue("server").address
    return lambda model: ["predict", model, "--server", address, "--output-dir", "a/out"]


def sections(text):
    """The rows under each heading of `inspect`, as lists of cells."""
    parts = [part.splitlines() for part in text.split("\n\n")]
    return {part[0]: [re.split(r"  +", row.strip()) for row in part[1:]] for part in parts}


@pytest.mark.parametrize("argument", ["x=x.npy", "x.npy"])
def test_outputs_are_numbered_in_the_models_order(command, oracle, argument):
    text = cli(*command("affine"), "--input", argument).stdout
    assert text == "  a/out/0.npy  y      f32[3, 3]\n  a/out/1.npy  total  f32[3]\n"
    outputs = {"y": np.load("a/out/0.npy"), "total": np.load("a/out/1.npy")}
    assert_outputs(outputs, oracle.run("affine", x=X))


@pytest.mark.parametrize("between", [[], ["--input"]])
def test_inputs_come_in_any_order_and_above_4_mib(command, between):
    pixels = np.random.default_rng(0).random((1, 3, 1100, 1100), np.float32)
    tint = np.array([[1, 2, 3]], np.float32)
    np.save("pixels.npy", pixels)
    np.save("t=1.npy", tint)
    cli(*command("tinted"), "--input", "tint=t=1.npy", *between, "pixels=pixels.npy")
    np.testing.assert_allclose(np.load("a/out/0.npy"), tint / 2, atol=0.01)
    np.testing.assert_array_equal(np.load("a/out/1.npy"), pixels[:, 0])


@pytest.mark.parametrize(
    ("model", "inputs", "said"),
    [
        ("affine", ["z=x.npy"], 'z=x.npy does not name an input .* takes "x" f32\\[batch, 4\\]'),
        ("affine", ["x=x.npy", "x=x.npy"], '"x" is given twice'),
        ("affine", ["x=gone.npy"], "gone.npy: No such file"),
        ("tinted", ["tint=x.npy"], "--input pixels=FILE.npy is missing"),
        ("classifier", ["x.npy"], "pixels.*32, 32"),
        ("lookup", ["x.npy"], "ids.*i64"),
        ("nope", ["x.npy"], "nope"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(command, model, inputs, said):
    assert re.search(said, failure(*command(model), "--input", *inputs))
    assert os.listdir() == ["x.npy"]


def test_an_output_folder_that_is_a_file(command):
    open("a", "w").close()
    assert "cannot make the folder a/out" in failure(*command("affine"), "--input", "x.npy")


def test_run_takes_a_context_and_threads(repository, oracle, tmp_path):
    np.save(tmp_path / "x.npy", X)
    model = repository / "affine" / "model.onnx"
    run = ["run", model, "--input", f"x={tmp_path}/x.npy", "--output-dir", tmp_path]
    cli(*run, "--context", "reference", "--threads", 1)
    np.testing.assert_allclose(np.load(tmp_path / "0.npy"), oracle.run("affine", x=X)["y"], 1e-5)
    assert re.search("tpu.*cpu", failure(*run, "--context", "tpu"))


def test_run_takes_input_names_that_hold_an_equals_sign(tmp_path):
    inputs = [value("a", [1]), value("a=b", [1])]
    model = save(tmp_path / "m", [make_node("Sub", ["a", "a=b"], ["y"])], inputs, [value("y", [1])])
    np.save(tmp_path / "5.npy", np.float32([5]))
    np.save(tmp_path / "3.npy", np.float32([3]))
    cli("run", model, "--input", "a=b=3.npy", "a=5.npy", "--output-dir", ".", cwd=tmp_path)
    assert np.load(tmp_path / "0.npy") == 2


def test_models_lists_the_served_and_the_broken(start_server, repository, tmp_path):
    (tmp_path / "broken.onnx").write_text("not a model")
    server = start_server(repository / "classifier", tmp_path / "broken.onnx")
    broken, reason, *served = cli("models", "--server", server.address).stdout.splitlines()
    assert broken == "broken: not ready"
    assert "broken.onnx" in reason
    assert served == [
        "classifier (version 1): predict, classify",
        "  input   pixels  f32[batch, 3, 32, 32]  NCHW",
        "  output  logits  f32[batch, 10]",
    ]
    said = failure("predict", "broken", "--server", server.address, "--output-dir", tmp_path)
    assert "broken.onnx" in said


def test_inspect_shows_tensors_settings_and_the_optimised_plan(repository):
    shown = sections(cli("inspect", repository / "classifier").stdout)
    assert ["Tasks", "predict, classify"] in shown["classifier"]
    assert ["Batches", "yes"] in shown["classifier"]
    assert shown["Inputs"] == [["pixels", "f32[batch, 3, 32, 32]", "NCHW"]]
    assert shown["Outputs"] == [["logits", "f32[batch, 10]"]]
    assert ["image.resize", "stretch", "from inferry.json"] in shown["Settings"]
    [convolution] = [row for row in shown["Plan"] if "Conv" in row[3]]
    assert convolution[2] == "cpu"
    assert "relu" in convolution[3].lower()


def test_inspect_says_why_a_model_does_not_batch(repository):
    summary = dict(sections(cli("inspect", repository / "centred").stdout)["centred"])
    assert re.match(r"no: \S", summary["Batches"])


def test_inspect_shows_what_falls_to_the_reference_back_end(tmp_path):
    nodes = [make_node("NonZero", ["x"], ["at"])]
    outputs = [value("at", [1, "count"], TensorProto.INT64)]
    shown = sections(cli("inspect", save(tmp_path / "m", nodes, [value("x", [4])], outputs)).stdout)
    assert "NonZero" in [row[0] for row in shown["On the reference back end"]]


def test_inspect_names_a_foreign_file(tmp_path):
    (tmp_path / "page.onnx").write_text("<html></html>")
    assert "page.onnx" in failure("inspect", tmp_path / "page.onnx")
