"""The benchmark runs, and refuses to time answers that differ. Nothing here judges a time."""

import xml.etree.ElementTree as ET

import numpy as np
import onnx
import pytest

from tests.bench import compare, losses, results, zoo
from tests.bench.contestants import Split
from tests.bench.networks import NETWORKS, vit

QUICKLY = ["--rounds", "1", "--batch", "2", "--threads", "2", "--peers", "onnxruntime"]


@pytest.fixture
def small_vit(tmp_path):
    onnx.save(vit(depth=2, width=32, heads=2), tmp_path / "small-vit.onnx")
    return str(tmp_path / "small-vit.onnx")


def rows_of(report, name):
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in report.splitlines()]
    return [row[1:] for row in rows if row[:1] == [name]]


@pytest.mark.parametrize(
    ("name", "millions"),
    [("resnet-50", 25.5), ("resnet-18", 11.7), ("mobilenet-v2", 3.5), ("vit-b-16", 86.6)],
)
def test_networks_have_their_published_sizes(name, millions):
    weights = sum(np.prod(tensor.dims) for tensor in NETWORKS[name]().graph.initializer)
    assert round(weights / 1e6, 1) == millions


def test_a_network_agrees_and_avoids_the_reference_back_end(capsys, tmp_path):
    table, chart = tmp_path / "a.md", tmp_path / "a.svg"
    assert compare.main(["mobilenet-v2", *QUICKLY, f"--table={table}", f"--chart={chart}"]) == 0
    assert table.read_text() == capsys.readouterr().out
    gflop, _, _, on_reference, task = rows_of(table.read_text(), "mobilenet-v2")[2]
    assert (gflop, on_reference, task) == ("0.60", "0.0%", "classifier")
    assert "mobilenet-v2" in ET.parse(chart).getroot().itertext()


def test_a_peer_that_crashes_is_shown_and_the_rest_go_on(capsys, monkeypatch, tmp_path, small_vit):
    (tmp_path / "MNN.py").write_text("import os\nprint('no luck', flush=True)\nos._exit(7)\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert compare.main([small_vit, *QUICKLY, "--peers", "mnn"]) == 0
    report = capsys.readouterr().out
    latency, throughput, facts = rows_of(report, "small-vit")
    assert (latency[2], throughput[2], facts[-2]) == ("fails", "fails", "0.0%")
    assert "MNN on small-vit: stopped with status 7: no luck" in report


def test_ratios_are_by_round_against_the_faster_peer():
    def score(*speeds):
        return results.Score(list(speeds), [2 * speed for speed in speeds], Split(2, 1, 4))

    result = results.Result("m", flops=1e9, peaks=[200e9] * 3, faults={"mnn": "output 0 is off"})
    result.scores = {
        "inferry": score(100, 100, 150),
        "onnxruntime": score(90, 10, 10),
        "openvino": score(50, 80, 100),
    }
    report = results.markdown([result], ["onnxruntime", "openvino", "mnn"])
    latency, throughput, _ = rows_of(report, "m")
    assert latency == ["10.0", "100", "12.5", "disagrees", "1.50x (1.25 to 2.00)", "-", "50%"]
    assert (throughput[0], throughput[-1]) == ("200 (2x1x4)", "100%")


def test_the_zoo_is_summed_up_by_its_geometric_mean_and_its_worst():
    def result(name, speed):
        scores = {
            runtime: results.Score([rate], [rate], Split(1, 1, 1))
            for runtime, rate in [("inferry", speed), ("onnxruntime", 1)]
        }
        return results.Result(name, peaks=[1], scores=scores)

    report = results.markdown([result("a", 8), result("b", 0.5)], ["onnxruntime"])
    assert "2 networks is **2.00x**, and the worst is b at **0.50x**" in report


def test_losses_are_against_the_rate_of_the_packed_product():
    steps = [
        losses.Step(4, 400e9, "cpu", "packed", "Dense"),
        losses.Step(2, 800e9, "cpu", "Winograd 4x4", "Conv 3x3"),
        losses.Step(3, 100e9, "cpu", "oneDNN", "Conv 3"),
        losses.Step(1, 0, "reference", "", "Fourier"),
    ]
    result = results.Result("m", steps=steps)
    lost = [(row[0], row[-1]) for row in rows_of(losses.markdown([result]), "m")]
    assert lost == [("Conv 3", "20%"), ("Fourier", "10%"), ("Dense", "0%"), ("Conv 3x3", "0%")]
    assert result.share_on_reference() == 0.1


def test_an_unknown_model_is_named(capsys):
    assert compare.main(["resnet-51"]) == 1
    assert "resnet-51: expected an ONNX file or one of resnet-18" in capsys.readouterr().err


def test_an_absent_public_model_is_skipped(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(zoo, "SHARED", tmp_path)
    assert compare.main(["ultraface"]) == 0
    assert "ultraface: skipped" in capsys.readouterr().err


@pytest.mark.parametrize("wrong", [[1, 1.001], [1, np.nan], [[1, 1]]])
def test_outputs_that_differ_are_refused(wrong):
    with pytest.raises(compare.BenchError, match="output 1"):
        compare.check_agreement([np.ones(2), np.array(wrong)], [np.ones(2), np.ones(2)])
