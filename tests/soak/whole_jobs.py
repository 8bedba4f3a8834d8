"""Pipelines and sequences in the soak, with their models swapped meanwhile."""

import collections
import contextlib
import os
import shutil
import time

import numpy as np

import inferry
from tests.e2e.repositories import connect
from tests.e2e.triton_calls import Triton
from tests.pipelines import models as pictures
from tests.sequences import models as stateful
from tests.soak.traffic import TOO_LATE
from tests.vision.pictures import encode


def _publish(repository, version):
    namer = repository / "namer"
    os.rename(pictures.colours(namer / ".draft"), namer / str(version))
    stateful.publish(repository / "digits", version, _base_of(version))


def _base_of(version):
    return 2 + int(version) % 5


def write_models(repository):
    pictures.detector(repository / "boxes")
    pictures.pipeline(repository / "named-boxes", "boxes", "namer")
    _publish(repository, 1)


class JobVisitor:
    """As traffic.Visitor."""

    def __init__(self, server, seed):
        self._client, self._triton = connect(server), Triton("grpc", server)
        self._hasty = inferry.Client(server.address, timeout=0.003, retries=0)
        self._random = np.random.default_rng(seed)
        self.tally = collections.Counter()

    def close(self):
        for client in (self._client, self._hasty, self._triton.client):
            client.close()

    def shuffled_steps(self):
        return self._random.permutation([self.pipeline, self.hasty, self.stream, self.sequence])

    def pipeline(self, client=None):
        channel, side = self._random.integers(3), self._random.integers(100, 300)
        picture = np.full((side, side, 3), 200 * np.eye(3)[channel], np.uint8)
        found = (client or self._client).detect("named-boxes", encode(picture, "PNG"))
        best = [each.classes[0].class_id for each in found]
        assert best == [channel] * len(pictures.OBJECTS), f"a pipeline gave a wrong answer: {best}"
        self.tally["pipeline", "OK"] += 1

    def hasty(self):
        try:
            self.pipeline(self._hasty)
        except inferry.InferryError as error:
            if error.code.name not in TOO_LATE:
                raise
            self.tally["pipeline", error.code.name] += 1

    def stream(self):
        digits = self._random.integers(2, size=8)
        answers = self._client.predict_stream("digits", map(stateful.step, digits))
        with contextlib.closing(answers):
            taken = [next(answers) for _ in range(self._random.integers(1, len(digits) + 1))]
        self._judge("stream", digits, [(x.model_version, x["y"][0, 0]) for x in taken])

    def sequence(self):
        digits, answers = self._random.integers(2, size=8), []
        name = self._random.bytes(8).hex()
        for i, digit in enumerate(digits):
            marks = {"sequence_start": i == 0, "sequence_end": i == len(digits) - 1}
            result = self._triton.infer("digits", stateful.step(digit), sequence_id=name, **marks)
            answers.append((result.get_response().model_version, result.as_numpy("y")[0, 0]))
        self._judge("by id", digits, answers)

    def _judge(self, kind, digits, answers):
        version, total = answers[0][0], 0
        for digit, answer in zip(digits, answers, strict=False):
            total = total * _base_of(version) + digit
            assert answer == (version, total), f"a sequence gave a wrong answer: {answers}"
        self.tally["sequence", kind] += len(answers)


class JobOperator:
    """Swaps the pipeline's member, and the model with state."""

    def __init__(self, server, repository):
        self._client, self._repository = connect(server), repository
        self._version = 1
        self.tally = collections.Counter()

    def close(self):
        self._client.close()

    def shuffled_steps(self):
        return [self.swap]

    def swap(self):
        self._version += 1
        _publish(self._repository, self._version)
        for model in ("namer", "digits"):
            assert self._client.load(model).version == str(self._version)
            shutil.rmtree(self._repository / model / str(self._version - 1))
        self.tally["reload", "member and state"] += 1
        time.sleep(0.2)
