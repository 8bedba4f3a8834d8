"""Random mixes of loads, sizes and concurrency, for a server in a memory cgroup."""

import collections
import contextlib
import http.client
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

import inferry
from tests.e2e import large_models
from tests.e2e.large_models import ROWS_PER_MIB, TILE_WIDTH, WIDTH
from tests.e2e.memory_cgroup import MIB, confined_server
from tests.e2e.oracle import Oracle, assert_outputs
from tests.e2e.repositories import EXPLICIT, process_status
from tests.e2e.server_process import PATIENCE, http_get, wait_until
from tests.soak import protocols
from tests.soak.cases import Case, pick

ROUND_SECONDS = 20
LIMITS = [256, 384, 512, 768, 1024]  # MiB.
STEADY = ["photo", "shifted", "square"]
# By kind and MiB.
PASSING = [("table", 30), ("table", 140), ("layers", 60), ("layers", 250), ("folded", 100)]
PASSING += [("tiles", 20), ("tiles", 260)]
PHOTOGRAPHS = [(64, 48), (320, 240), (640, 480), (800, 600), (1200, 900), (1600, 1200)]
UNLOADED = {"NOT_FOUND", "FAILED_PRECONDITION", "UNAVAILABLE"}


class Client:
    """One thread's. Any wrong answer, and any failure but a refusal, is raised."""

    def __init__(self, server, photographs, seed):
        self._server, self._photographs = server, photographs
        self._client = inferry.Client(server.address, timeout=PATIENCE, retries=0)
        self._random = np.random.default_rng(seed)
        self.tally = collections.Counter()

    def run(self, steps, end):
        with contextlib.closing(self._client):
            while True:
                for step in self._random.permutation(steps):
                    step(self)
                if time.monotonic() > end:
                    return self.tally

    def photographs(self):
        file, expected = pick(self._random, self._photographs)
        count = self._random.integers(1, 3)
        with self._judged("photographs"):
            outputs = self._client.predict_images("photo", [file] * count)
            assert_outputs(outputs, {"y": np.repeat(expected["y"], count, axis=0)})

    def tensor(self):
        # Past the largest request, gRPC would refuse it unseen.
        most = self._server.metric("inferry_memory_budget_bytes") / 2
        x = self._random.random((1, self._size(most / 4 - 100)), np.float32)
        # gRPC keeps to its allowance by ending calls.
        with self._judged("tensor", {"UNAVAILABLE", "CANCELLED"}):
            assert np.array_equal(self._client.predict("shifted", x)["y"], x + 1)

    def tensor_over_http(self):
        is_binary = self._random.random() < 0.7
        most = self._server.metric("inferry_memory_budget_bytes") / 8 if is_binary else 1 << 20
        x = self._random.integers(0, 9, (1, self._size(most))).astype(np.float32)
        request = protocols.http_request(Case("predict", "shifted", {"x": x}, None), is_binary)
        connection = http.client.HTTPConnection(self._server.http_address, timeout=PATIENCE)
        with contextlib.closing(connection):
            try:
                connection.request("POST", *request)
                reply = connection.getresponse()
                code, answer = protocols.http_answer(reply.status, reply.headers, reply.read())
            except ConnectionError:
                code = "cut"  # Refused before its body was read.
        if code == "OK":
            assert np.array_equal(answer["y"], x + 1)
        else:
            assert code in {"cut", "RESOURCE_EXHAUSTED", "413"}, f"over HTTP: {code}: {answer}"
        self.tally["tensor over HTTP", code] += 1

    def square(self):
        x = self._random.integers(0, 2, (1, self._size(5000))).astype(np.float32)
        with self._judged("square"):
            assert_outputs(self._client.predict("square", x), {"y": x[0] * x.sum()})

    def passing_model(self):
        kind, size = pick(self._random, PASSING)
        if width := {"layers": WIDTH, "tiles": TILE_WIDTH}.get(kind):
            given = self._random.random((self._size(16), width), np.float32)
            expected = {"y": large_models.through_layers(given, size)}
        else:
            given = self._random.integers(size * ROWS_PER_MIB, size=self._size(4000))
            expected = {"rows": large_models.rows_at(given)}
        with self._judged("passing model", UNLOADED):
            assert_outputs(self._client.predict(f"{kind}-{size}", given), expected)

    def probe(self):
        status, body = http_get(self._server.http_address, "/v2/health/live")
        assert status == 200, f"liveness gave {status}: {body}"

    def load(self):
        with self._judged("load"):
            assert self._client.load("{}-{}".format(*pick(self._random, PASSING))).ready

    def unload(self):
        with self._judged("unload"):
            self._client.unload("{}-{}".format(*pick(self._random, PASSING)))

    def _size(self, most):
        """Often near `most`, and as often far below."""
        return max(1, int(most * self._random.random() ** 2))

    @contextlib.contextmanager
    def _judged(self, kind, excuses=frozenset()):
        try:
            yield
            self.tally[kind, "OK"] += 1
        except inferry.InferryError as error:
            if error.code == grpc.StatusCode.RESOURCE_EXHAUSTED:
                self.tally[kind, "not now" if error.retry_after else "never"] += 1
            elif error.code.name in excuses:
                self.tally[kind, error.code.name] += 1
            else:
                raise AssertionError(f"{kind}: {error}") from None


VISITS = [
    Client.photographs,
    Client.tensor,
    Client.tensor_over_http,
    Client.square,
    Client.passing_model,
    Client.probe,
]
CHANGES = [Client.load, Client.load, Client.unload]


def check_at_rest(server):
    """It still answers, and with its models unloaded it holds nothing."""

    def held():
        kinds = ["weights", "loading", "plans", "arenas", "tensors", "requests"]
        return sum(server.metric("inferry_memory_used_bytes", kind=kind) for kind in kinds)

    x = np.zeros((1, 4), np.float32)
    with inferry.Client(server.address, timeout=PATIENCE) as client:
        assert_outputs(client.predict("shifted", x), {"y": x + 1})
        for model in client.models():
            client.unload(model.name)
    wait_until(lambda: held() < MIB)


def run_round(repository, photographs, seconds, random):
    limit, visitors = pick(random, LIMITS), random.integers(2, 13)
    threads = pick(random, [1, 2, 4, 8])
    flags = ["--model-repository", repository, *EXPLICIT, "--threads", threads]
    flags += [f"--load-model={name}" for name in STEADY]
    print(f"{limit:5} MiB, {threads} threads, {visitors:2} clients: ", end="", flush=True)
    with confined_server(limit, *flags) as server, ThreadPoolExecutor(visitors + 1) as pool:
        end = time.monotonic() + seconds
        clients = [
            pool.submit(Client(server, photographs, random.integers(1 << 32)).run, steps, end)
            for steps in [CHANGES, *[VISITS] * visitors]
        ]
        faults = [client.exception() for client in clients]
        assert server.process.poll() is None, f"the server was killed\n{server.log()[-2000:]}"
        assert not any(faults), repr(next(filter(None, faults)))
        tally = sum((client.result() for client in clients), collections.Counter())
        peak = process_status(server, "VmHWM") * 1024 // MIB
        print(f"{tally.total():5} calls, resident memory peaked at {peak} MiB", flush=True)
        check_at_rest(server)
    return tally


def soak(repository, minutes, seed):
    """Raises NoCgroupError before it has done anything, if that is so."""
    for name in STEADY:
        getattr(large_models, name)(repository / name)
    with confined_server(LIMITS[0], repository / "shifted"):
        pass
    for kind, size in PASSING:
        getattr(large_models, kind)(repository / f"{kind}-{size}", size)
    oracle = Oracle(repository)
    photographs = [large_models.photograph(oracle, seed, *size) for size in PHOTOGRAPHS]
    random, tally = np.random.default_rng(seed), collections.Counter()
    rounds = max(1, round(60 * minutes / ROUND_SECONDS))
    for _ in range(rounds):
        tally += run_round(repository, photographs, 60 * minutes / rounds, random)
    for (kind, end), count in sorted(tally.items()):
        print(f"  {kind:<18}{end:<22}{count:>9}")
    for kind in ["photographs", "load"]:
        assert tally[kind, "OK"], f"{kind}: refusing everything shows nothing"
