"""The serving benchmark runs, and refuses to time a wrong answer. Nothing here judges a time."""

import re

from tests.bench.serving import __main__ as serving
from tests.bench.serving import tensors

QUICKLY = ["round-trip", "--rounds", "1", "--seconds", "0.2", "--no-build"]


def test_a_round_trip_is_timed_beside_the_echo(capsys):
    assert serving.main(QUICKLY) == 0
    times = dict(re.findall(r"^  (\w[\w ]*?) +(\S+) ms", capsys.readouterr().out, re.MULTILINE))
    assert list(times) == ["Inferry", "Bare gRPC echo", "Difference"]
    assert min(float(times["Inferry"]), float(times["Bare gRPC echo"])) > 0


def test_a_wrong_answer_fails_the_part(capsys, monkeypatch):
    predict = tensors.predict
    monkeypatch.setattr(tensors, "predict", lambda *words: predict(*words) * 1.001)
    assert serving.main(QUICKLY) == 1
    assert "round-trip: the answer is off by 1.0e-03" in capsys.readouterr().err
