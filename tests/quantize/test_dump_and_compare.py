"""`inferry run --dump` and `inferry compare`."""

import json
import os
import re

import numpy as np
import onnx
import pytest

from tests.e2e import generated_models
from tests.e2e.cli_process import cli, failure
from tests.e2e.oracle import picture
from tests.parity.capped import needs_gpu
from tests.parity.graphs import make_model
from tests.parity.runner import relative_l2, run_oracle
from tests.quantize import container, version_1_source
from tests.quantize.small_models import (
    LAYERS,
    filters,
    noise,
    quantize,
    row,
    saved,
    trunk,
    write_samples,
)

GPU = os.environ.get("INFERRY_TEST_CONTEXT", "opencl:0")
X = noise(1, 3, 16, 16, seed=100)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return saved(trunk(), tmp_path_factory.mktemp("trunk"))


@pytest.fixture(scope="module")
def quantized(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quantized")
    quantize(source, write_samples(folder / "samples", 3, 16, 16), folder / "model")
    return folder / "model"


@pytest.fixture(scope="module")
def tensors(tmp_path_factory):
    """ONNX Runtime's result of every node of the trunk."""
    model = trunk()
    names = [node.output[0] for node in model.graph.node]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    path = saved(model, tmp_path_factory.mktemp("open"))
    return dict(zip(names, run_oracle(path, {"x": X}), strict=True))


def input_options(folder, inputs):
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
    return [word for name in inputs for word in ("--input", f"{name}={folder}/{name}.npy")]


def dump(path, folder, inputs, *options, status=0):
    """The entries of the index, each with its "array"."""
    options = [*input_options(folder, inputs), "--output-dir", folder / "out", *options]
    cli("run", path, "--dump", folder / "dump", *options, status=status)
    entries = json.loads((folder / "dump/index.json").read_text())["tensors"]
    assert set(os.listdir(folder / "dump")) == {"index.json", *(e["file"] for e in entries)}
    for entry in entries:
        entry["array"] = np.load(folder / "dump" / entry["file"])
        assert list(entry["array"].shape) == entry["shape"]
    return entries


def last_of(entries, node):
    return [entry for entry in entries if entry["node"] == node][-1]


def test_the_reference_dumps_every_node_of_the_model(source, tensors, tmp_path):
    entries = dump(source, tmp_path, {"x": X}, "--context", "reference")
    for name, expected in tensors.items():
        assert relative_l2([last_of(entries, name)["array"]], [expected]) < 1e-5, name
    assert relative_l2([np.load(tmp_path / "out/0.npy")], [tensors["head"]]) < 1e-5


def test_int8_steps_are_dumped_channels_last_with_their_scales(quantized, tensors, tmp_path):
    entries = dump(quantized, tmp_path, {"x": X})
    for node, tensor in {"pool": "pool", "expand": "block", "both": "both"}.items():
        entry = last_of(entries, node)
        assert entry["dtype"] == "u8"
        numbers = (entry["array"].astype(np.float32) - entry["zero_point"]) * entry["scale"]
        assert relative_l2([numbers.transpose(0, 3, 1, 2)], [tensors[tensor]]) < 0.05


def test_branches_loops_and_second_outputs_are_dumped(tmp_path):
    path = saved(version_1_source.model(), tmp_path / "model")
    inputs = version_1_source.inputs(2, 6, 7, 3)
    arrays = [entry["array"] for entry in dump(path, tmp_path, inputs)]
    for index, expected in enumerate(run_oracle(path, inputs)):
        assert relative_l2([np.load(tmp_path / f"out/{index}.npy")], [expected]) < 1e-5
        assert any(
            a.shape == expected.shape and np.allclose(a, expected, atol=1e-4) for a in arrays
        )


def test_names_stay_text_and_a_failed_run_keeps_its_steps(tmp_path):
    text = "(float[4] x, int64[1] i) => (float[1] y) { table = Exp(x) y = Gather(table, i) }"
    model = make_model(text)
    name = model.graph.node[0].name = '../../"escape"\n\x1b[2J'
    inputs = {"x": noise(4), "i": np.array([9])}
    [entry] = dump(saved(model, tmp_path / "model"), tmp_path, inputs, status=1)
    assert (entry["node"], entry["file"]) == (name, "step-0000.npy")
    np.testing.assert_allclose(entry["array"], np.exp(inputs["x"]), 1e-6)


def compare(path, folder, *options):
    return cli("compare", path, *input_options(folder, {"x": X}), *options).stdout


def first_to_depart(report):
    found = re.search(r'node "(.*)"', row(report, "First mismatch"))
    return found.group(1) if found else row(report, "First mismatch")


@pytest.mark.parametrize("context", ["cpu", pytest.param(GPU, marks=needs_gpu)])
def test_a_right_model_does_not_depart(source, tmp_path, context):
    report = compare(source, tmp_path, "--context", context)
    assert first_to_depart(report) == "none"
    assert "differs" not in report
    compared, steps = map(int, re.findall(r"\d+", row(report, "Compared")))
    assert steps == compared >= 5
    assert f" {context} " in report.partition("Steps")[2]


@pytest.mark.parametrize("layer", ["spatial", "expand", "head"])
def test_a_wrong_layer_is_the_first_to_depart(source, tmp_path, layer):
    weights = {t.name: onnx.numpy_helper.to_array(t) for t in trunk().graph.initializer}
    wrong = weights[f"{layer}_w"].copy()
    wrong[::2] *= 1.01
    path = saved(trunk(**{f"{layer}_w": wrong}), tmp_path / "wrong")
    report = compare(path, tmp_path, "--reference", source)
    assert first_to_depart(report) == layer
    [error, mark] = row(report.partition("Outputs")[2], "head").split()
    expected = relative_l2(run_oracle(path, {"x": X}), run_oracle(source, {"x": X}))
    assert (float(error), mark) == (pytest.approx(expected, rel=0.06), "differs")


def test_a_quantized_model_is_near_its_source_until_a_scale_is_wrong(source, quantized, tmp_path):
    report = compare(quantized, tmp_path, "--reference", source)
    assert first_to_depart(report) == "none"
    errors = re.findall(r"^ +\d+ +(\S+) +cpu +Int8 (?:Conv|Dense)", report, re.MULTILINE)
    assert len(errors) == len(LAYERS)
    assert all(1e-3 < float(error) < 0.1 for error in errors)

    description, data = container.read(quantized)
    graph = description["graphs"][0]
    [weights] = [
        node
        for node in graph["nodes"]
        if (node["name"], node["op"]) == ("spatial", "dequantize")
        and node["inputs"][0] <= len(graph["constants"])
    ]
    scales = graph["constants"][weights["inputs"][1] - len(graph["inputs"])]
    data = bytearray(data)
    np.frombuffer(data, np.float32, 16, scales["offset"])[:] /= 2
    report = compare(container.write(tmp_path, description, data), tmp_path, "--reference", source)
    assert first_to_depart(report) == "spatial"
    assert '"spatial"' in row(report, "Largest rise")


@needs_gpu
def test_a_layer_that_overflows_f16_is_found_although_the_gpu_is_refused(tmp_path):
    changed = {"reduce_w": filters(16, 16, 1, 1) * 1e3, "spatial_w": filters(16, 16, 3, 3) * 1e3}
    path = saved(trunk(**changed), tmp_path / "huge")
    report = compare(path, tmp_path, "--context", GPU, "--precision", "f16")
    assert first_to_depart(report) == "spatial"
    assert "overflow f16" in row(report, "Refused")


def test_a_picture_goes_through_the_models_preprocessing(tmp_path):
    (tmp_path / "a.png").write_bytes(picture(0, 50, 70))
    model = generated_models.classifier(tmp_path / "classifier")
    report = cli("compare", model, "--image", tmp_path / "a.png").stdout
    assert row(report, "Inputs") == "pixels f32[1, 3, 32, 32]"
    assert first_to_depart(report) == "none"


def test_what_cannot_be_compared_is_refused(source, tmp_path):
    other = generated_models.affine(tmp_path / "affine")
    assert 'the reference: input "x" must be' in failure("compare", source, "--reference", other)
    assert "another --context" in failure("compare", source, "--context", "reference")
    assert "inferry.json" in failure("compare", source, "--image", __file__)
