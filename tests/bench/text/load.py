"""Turns, and clients that cost little: they encode before the clock starts, and decode after."""

import base64
import contextlib
import http.client
import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from inferry.v1.predictor_pb2 import EmbedRequest, EmbedResponse
from tests.bench.serving.harness import BenchError
from tests.e2e.server_process import PATIENCE

CLIENTS, TEXTS_A_REQUEST = 8, 32
LONE_CALLS = 100
# Seconds before a turn, in which the last contestant's threads stop spinning.
PAUSE = 0.1


class Turn(NamedTuple):
    seconds: float
    vectors: np.ndarray
    own_cores: float  # What this process took.


def timed(work, decode=np.asarray):
    time.sleep(PAUSE)
    start, cpu_start = time.perf_counter(), time.process_time()
    answer = work()
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    return Turn(seconds, decode(answer), cpu / seconds)


def one_by_one(call, decode=np.asarray):
    """A turn whose time is that of the median call."""
    time.sleep(PAUSE)
    times = []
    for _ in range(LONE_CALLS):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
    return Turn(statistics.median(times), decode(answer), np.nan)


class Client:
    """A subclass has `encode`, `decode`, and `connect`, which gives a function that sends."""

    def embed(self, texts):
        starts = range(0, len(texts), TEXTS_A_REQUEST)
        requests = [self.encode(texts[start : start + TEXTS_A_REQUEST]) for start in starts]

        def ask(request):
            with self.connect() as send:
                return send(request)

        with ThreadPoolExecutor(CLIENTS) as pool:
            return timed(
                lambda: list(pool.map(ask, requests)),
                lambda replies: np.vstack([self.decode(reply) for reply in replies]),
            )

    def embed_lone(self, text):
        request = self.encode([text])
        with self.connect() as send:
            return one_by_one(lambda: send(request), self.decode)


class Grpc(Client):
    def __init__(self, server, model):
        self._call = server.channel.unary_unary("/inferry.v1.Predictor/Embed")
        self._model = model

    def encode(self, texts):
        return EmbedRequest(model=self._model, texts=texts).SerializeToString()

    def connect(self):
        return contextlib.nullcontext(lambda request: self._call(request, timeout=PATIENCE))

    def decode(self, reply):
        return np.array([result.values for result in EmbedResponse.FromString(reply).results])


class OpenAi(Client):
    def __init__(self, address, model):
        self._address = address
        self._model = model

    def encode(self, texts):
        body = {"model": self._model, "input": texts, "encoding_format": "base64"}
        return json.dumps(body).encode()

    @contextlib.contextmanager
    def connect(self):
        connection = http.client.HTTPConnection(self._address, timeout=PATIENCE)

        def send(request):
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/v1/embeddings", request, headers)
            response = connection.getresponse()
            reply = response.read()
            if response.status != 200:
                raise BenchError(f"{self._model} answered {response.status}: {reply[:300]}")
            return reply

        with contextlib.closing(connection):
            yield send

    def decode(self, reply):
        items = sorted(json.loads(reply)["data"], key=lambda item: item["index"])
        return np.array([np.frombuffer(base64.b64decode(i["embedding"]), "<f4") for i in items])
