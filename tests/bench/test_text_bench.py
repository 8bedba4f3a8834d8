"""The text benchmark batches and searches as it says, and refuses to time a wrong answer.

Nothing here judges a time.
"""

import statistics

import numpy as np
import pytest

from tests.bench.serving.harness import BenchError
from tests.bench.text import contest, load, onnx_runtime, peers, texts
from tests.bench.text.onnx_runtime import Batching, Setting
from tests.e2e.server_process import ServerProcess
from tests.text import cases


def test_the_texts_are_seeded_and_mostly_short():
    made = texts.generate(256, 1)
    assert made == texts.generate(256, 1)
    assert not set(made) & set(texts.generate(128, 2))
    lengths = [len(text.split()) for text in made]
    assert (min(lengths), max(lengths)) == (texts.SHORTEST, texts.LONGEST)
    assert statistics.median(lengths) == texts.MEDIAN < statistics.mean(lengths)


@pytest.mark.parametrize(
    ("batching", "batches"),
    [
        (Batching(texts=2, is_sorted=False), [[0, 1], [2, 3], [4]]),
        (Batching(texts=2), [[1, 3], [4, 0], [2]]),
        (Batching(tokens=60), [[1], [3, 4], [0, 2]]),
    ],
)
def test_batches_keep_to_their_limit(batching, batches):
    assert batching.split([10, 90, 5, 30, 20]) == batches


def test_the_search_goes_on_while_a_change_helps():
    # The plain graph pays only after the batching, which is tried later, has changed.
    lone = onnx_runtime.FIRST_GUESS._replace(batching=Batching(texts=1))
    best = Setting("plain", "one threaded session", lone.batching)
    times = {onnx_runtime.FIRST_GUESS: 4, lone: 3, lone._replace(graph="plain"): 2, best: 1}
    tried = []
    found = onnx_runtime.search(lambda setting: tried.append(setting) or times.get(setting, 9))
    assert found[0] == best
    assert len(tried) == len(set(tried))


def test_both_clients_keep_the_order_and_a_wrong_answer_is_not_timed(tmp_path):
    inputs, rows = cases.TEXTS * 9, np.tile(cases.expected("embedder")["embed"], (9, 1))
    with ServerProcess(cases.write_model("embedder", tmp_path / "embedder")) as server:
        turns = {
            "gRPC": lambda: load.Grpc(server, "embedder").embed(inputs),
            "HTTP": lambda: load.OpenAi(server.http_address, "embedder").embed(inputs),
        }
        for seconds, _, least in contest.run_rounds(turns, rows, 2).values():
            assert len(seconds) == 2
            assert least == pytest.approx([1, 1])
        with pytest.raises(BenchError, match="gRPC has a cosine of"):
            contest.run_rounds(turns, rows[::-1], 1)
        with pytest.raises(BenchError, match="absent answered 404"):
            load.OpenAi(server.http_address, "absent").embed(inputs)


def test_a_peer_that_is_not_installed_is_missing(monkeypatch):
    monkeypatch.setattr(peers, "LLAMA", peers.FOLDER / "absent")
    with pytest.raises(peers.MissingError, match="there is no build/text-peers/absent"):
        peers.llama(None, None, None)
