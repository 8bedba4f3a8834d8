"""A quantized file has one graph, although its source's ranks depend on sizes."""

import pytest

from tests.parity.graphs import make_model
from tests.parity.runner import Refused, relative_l2, run, run_oracle
from tests.quantize.small_models import filters, noise, quantize, saved, write_samples


def test_it_answers_for_a_batch_of_1_and_refuses_other_ranks(tmp_path):
    text = """(float[n, 32] x) => (float[] y) {
        scores = MatMul(x, weights)
        s = Squeeze(scores)
        y = Softmax<axis = 0>(s)
    }"""
    source = saved(make_model(text, weights=filters(8, 32).T), tmp_path)
    quantize(source, write_samples(tmp_path / "samples", 1, 32), tmp_path / "out")
    inputs = {"x": noise(1, 32, seed=100)}
    assert relative_l2(run(tmp_path / "out", inputs, "cpu"), run_oracle(source, inputs)) < 0.05
    with pytest.raises(Refused, match="rank depends on the inputs' sizes"):
        run(tmp_path / "out", {"x": noise(3, 32)}, "cpu")
