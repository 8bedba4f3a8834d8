"""The GPU benchmark runs, here on the CPU, and times no wrong answer. Nothing judges a time."""

from functools import partial

import pytest

from tests.bench import checkpoints
from tests.e2e.server_process import BIN

QUICKLY = ["--inferry", str(BIN / "inferry"), "--context", "cpu", "--batch", "2", "--seconds", ".1"]


@pytest.fixture
def gpu(monkeypatch):
    """The benchmark's module, with small networks."""
    pytest.importorskip("torch", reason="the GPU benchmark needs PyTorch")
    from tests.bench import gpu

    small = {
        "resnet": partial(checkpoints.resnet, depths=(2, 1)),
        "vit": partial(checkpoints.vit, depth=2, width=32, heads=2),
        "minilm": partial(checkpoints.minilm, depth=2, width=32, heads=2),
    }
    monkeypatch.setattr(checkpoints, "CHECKPOINTS", small)
    return gpu


@pytest.mark.parametrize(("name", "millions"), [("resnet-50", 25.6), ("vit-b-16", 86.6)])
def test_the_checkpoints_are_the_standard_ones(name, millions):
    weights = checkpoints.CHECKPOINTS[name]().weights.values()
    assert sum(array.size for array in weights) / 1e6 == pytest.approx(millions, abs=0.05)


def test_answers_that_agree_are_timed(gpu, capsys):
    assert gpu.main(QUICKLY) == 0
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[-3:]]
    assert [row[0] for row in rows] == ["| resnet", "| vit", "| minilm"]
    assert all(float(cell.removesuffix("x")) > 0 for row in rows for cell in row[3:6])


def test_rows_in_the_wrong_order_are_not_timed(gpu, capsys, monkeypatch):
    answer = gpu.torch_peer.Peer.answer
    monkeypatch.setattr(gpu.torch_peer.Peer, "answer", lambda peer: answer(peer)[::-1])
    assert gpu.main(QUICKLY) == 1
    output = capsys.readouterr()
    assert output.out.count("not timed") == output.err.count("Inferry's answer is off") == 3
