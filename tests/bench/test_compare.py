"""The benchmark runs, and refuses to time answers that differ. Nothing here judges a time."""

import numpy as np
import pytest

from tests.bench import compare
from tests.bench.networks import NETWORKS


@pytest.mark.parametrize(
    ("name", "millions"), [("resnet-50", 25.5), ("resnet-18", 11.7), ("mobilenet-v2", 3.5)]
)
def test_networks_have_their_published_sizes(name, millions):
    weights = sum(np.prod(tensor.dims) for tensor in NETWORKS[name]().graph.initializer)
    assert round(weights / 1e6, 1) == millions


def test_a_network_agrees_and_avoids_the_reference_back_end(capsys):
    assert compare.main(["mobilenet-v2", "--rounds", "1", "--batch", "2"]) == 0
    name, *_, slow_steps = capsys.readouterr().out.splitlines()[-1].split()
    assert (name, slow_steps) == ("mobilenet-v2", "0")


def test_an_unknown_model_is_named(capsys):
    assert compare.main(["resnet-51"]) == 1
    assert "resnet-51: expected an ONNX file or one of resnet-50" in capsys.readouterr().err


@pytest.mark.parametrize("wrong", [[1, 1.001], [1, np.nan], [[1, 1]]])
def test_outputs_that_differ_are_refused(wrong):
    with pytest.raises(compare.BenchError, match="output 1"):
        compare.check_agreement([np.ones(2), np.array(wrong)], [np.ones(2), np.ones(2)])
