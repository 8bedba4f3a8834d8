"""A few seconds of the soak, and that each kind of fault fails it."""

import os
import signal

from tests.e2e.oracle import Oracle
from tests.soak import __main__ as soak
from tests.soak import traffic

# Caches are still filling after seconds, so only the long run judges memory.
BRIEFLY = ["--minutes", "0.05", "--max-growth", "inf", "--memory-minutes", "0"]


def test_a_short_soak_passes(capsys):
    assert soak.main(BRIEFLY) == 0
    text = capsys.readouterr().out
    for kind in ["gRPC stream", "HTTP, 1 to 4 ms", "CANCELLED", "mid-reply", "new version"]:
        assert kind in text
    for kind in ["pipeline", "by id", "member and state"]:
        assert kind in text


def test_a_wrong_answer_fails_it(capsys, monkeypatch):
    run = Oracle.run

    def slightly_off(self, model, **inputs):
        error = 1.001 if model == "convolved" else 1
        return {name: x * error for name, x in run(self, model, **inputs).items()}

    monkeypatch.setattr(Oracle, "run", slightly_off)
    assert soak.main(BRIEFLY) == 1
    assert "gave a wrong answer" in capsys.readouterr().err


def test_an_unanswered_call_fails_it(capsys, monkeypatch):
    unary = traffic.Visitor.unary

    def with_the_server_stopped(self):
        os.kill(self._server.process.pid, signal.SIGSTOP)
        try:
            unary(self)
        finally:
            os.kill(self._server.process.pid, signal.SIGCONT)

    monkeypatch.setattr(soak, "VISITORS", 1)
    monkeypatch.setattr(traffic, "UNANSWERED_AFTER", 0.2)
    monkeypatch.setattr(
        traffic.Visitor, "shuffled_steps", lambda self: [lambda: with_the_server_stopped(self)]
    )
    assert soak.main(BRIEFLY) == 1
    assert "had no answer" in capsys.readouterr().err


def test_growth_counts_from_the_end_of_the_warm_up():
    def ends(kb_at):
        return soak.memory_at_ends([(i / 1000, kb_at(i)) for i in range(1000)])

    assert ends(lambda i: min(i, 250)) == (250, 250)
    assert ends(lambda i: i) == (324.5, 924.5)
