"""Each turn embeds the same texts, and each answer is compared with ONNX Runtime's."""

import contextlib
import itertools
import json
import textwrap
from functools import partial

import numpy as np

from tests.bench.serving.harness import CORES, BenchError, race, report
from tests.bench.text import load, models, onnx_runtime, peers, texts
from tests.e2e.server_process import ServerProcess, http_get

SEED = 1
# The least cosine of an answer that may be timed. llama.cpp's GELU is a table in f16.
MIN_COSINE, MIN_INT8_COSINE = 0.9999, 0.9
PEERS = {"infinity-emb": peers.infinity, "llama.cpp": peers.llama}
CONTESTANTS = ["inferry", "int8", "onnxruntime", "tei", *PEERS]
OURS, OUR_HTTP, OUR_INT8 = "Inferry, gRPC", "Inferry, /v1/embeddings", "Inferry in int8, gRPC"
# One timing of a setting can be unlucky, so the runner-up goes through the rounds too.
FINALISTS = 2
TRIAL_TEXTS = 96


def cosines(actual, expected):
    if actual.shape != expected.shape:
        raise BenchError(f"the answer's shape is {actual.shape}, not {expected.shape}")
    actual, expected = (
        rows / np.linalg.norm(rows, axis=1, keepdims=True)
        for rows in (actual.astype(float), expected.astype(float))
    )
    return np.sum(actual * expected, axis=1)


def run_rounds(turns, expected, rounds):
    """By name: the results, and their least cosine. A first round warms up, and is dropped."""

    def checked(name, _):
        turn = turns[name]()
        least = cosines(turn.vectors, expected).min()
        if not least >= (MIN_INT8_COSINE if name == OUR_INT8 else MIN_COSINE):
            raise BenchError(f"{name} has a cosine of {least:.5f} to ONNX Runtime")
        return turn.seconds, turn.own_cores, least

    results = race([partial(checked, name) for name in turns], rounds + 1, None)
    return {name: np.array(own[1:]).T for name, own in zip(turns, results, strict=True)}


def report_speed_ups(results):
    """Each round has its own ratio, so that a slow spell slows both sides."""
    if OURS in results:
        ours = results[OURS][0]
        for name, (seconds, *_) in results.items():
            if name == OUR_INT8:
                report("int8 over f32", ours / seconds, "x", 2)
            elif name not in (OURS, OUR_HTTP):
                report(f"gRPC over {name}", seconds / ours, "x", 2)


class Contest:
    def __init__(self, stack, model, work, arguments):
        self._stack, self._model, self._work = stack, model, work
        self._only, self._rounds = arguments.only, arguments.rounds
        self._tokenizer = onnx_runtime.load_tokenizer(model.folder)
        self._encoder = onnx_runtime.Encoder(model.graphs, self._tokenizer)
        self._reference = self._encoder.prepare(
            onnx_runtime.Setting("plain", "a caller a core", onnx_runtime.Batching(texts=1))
        )

    def _inferry(self, folder):
        server = self._stack.enter_context(ServerProcess(folder))
        [model] = json.loads(http_get(server.http_address, "/v1/models")[1])["data"]
        return load.Grpc(server, model["id"]), load.OpenAi(server.http_address, model["id"])

    def _in_process(self, setting, inputs):
        return partial(load.timed, partial(self._encoder.prepare(setting), inputs))

    def _best_onnx_runtime(self, inputs):
        settings = onnx_runtime.search(lambda s: self._in_process(s, inputs)().seconds)
        print(f"  ONNX Runtime was tried in {len(settings)} settings.")
        return {f"ORT: {s}": self._in_process(s, inputs) for s in settings[:FINALISTS]}

    def _best_peer(self, name, inputs):
        try:
            clients = PEERS[name](self._stack, self._model, self._work)
        except peers.MissingError as error:
            print(f"  {name} is MISSING: {error}")
            return {}

        trial = texts.generate(min(len(inputs), TRIAL_TEXTS), SEED)

        def seconds_of(setting):
            clients[setting].embed([texts.QUERY])
            return clients[setting].embed(trial).seconds

        best = min(clients, key=seconds_of)
        print(f"  {name} was tried in {len(clients)} settings.")
        return {f"{name} {best}": partial(clients[best].embed, inputs)}

    def _int8(self, inputs, expected):
        folder, said = models.quantize(self._model, self._work)
        print(textwrap.indent(said.rstrip(), "    "))
        client, _ = self._inferry(folder)
        groups = {kind: (own, self._reference(own)) for kind, own in texts.UNLIKE.items()}
        for kind, (own, exact) in {"seeded texts": (inputs, expected), **groups}.items():
            values = cosines(client.embed(own).vectors, exact)
            print(
                f"  int8's cosine to f32 on unseen {kind} ({len(own)}):"
                f" least {values.min():.4f}, mean {values.mean():.4f}."
                f" The least is for {textwrap.shorten(own[values.argmin()], 40)!r}"
            )
        return partial(client.embed, inputs)

    def throughput(self, count, contestants=CONTESTANTS):
        only = set(self._only) & set(contestants)
        inputs = texts.generate(count, SEED)
        lengths = [len(encoding) for encoding in self._tokenizer.encode_batch(inputs)]
        print(
            f"  {count} texts of {min(lengths)} to {max(lengths)} tokens,"
            f" {np.median(lengths):.0f} at the median and {sum(lengths)} in all."
        )
        expected = self._reference(inputs)
        turns = {}
        if "inferry" in only:
            by_grpc, by_http = self._inferry(self._model.folder)
            turns[OURS] = partial(by_grpc.embed, inputs)
            if contestants is CONTESTANTS:
                turns[OUR_HTTP] = partial(by_http.embed, inputs)
        if "int8" in only:
            turns[OUR_INT8] = self._int8(inputs, expected)
        clients = list(turns)
        if "onnxruntime" in only:
            turns |= self._best_onnx_runtime(inputs)
        if "tei" in only:
            name = "An imitation of TEI: ORT on FIFO batches of 8"
            turns[name] = self._in_process(onnx_runtime.LIKE_TEI, inputs)
        for name in sorted(only & set(PEERS)):
            turns |= self._best_peer(name, inputs)

        results = run_rounds(turns, expected, self._rounds)
        for name, (seconds, *_) in results.items():
            report(name, sum(lengths) / seconds, "tokens/s", 0)
        report_speed_ups(results)
        print("  The least cosine to ONNX Runtime on lone texts:")
        for name, (*_, least) in results.items():
            report(f"  {name}", least.min(), digits=6)
        for name in clients:
            report(f"The clients of {name}", results[name][1], "cores", 3)

    def latency(self):
        print(f"  A query of {len(self._tokenizer.encode(texts.QUERY))} tokens.")
        turns = {}
        if "inferry" in self._only:
            clients = self._inferry(self._model.folder)
            for name, client in zip((OURS, OUR_HTTP), clients, strict=True):
                turns[name] = partial(client.embed_lone, texts.QUERY)
        if "onnxruntime" in self._only:
            for graph, threads in itertools.product(self._model.graphs, {1, CORES}):
                call = partial(self._encoder.prepare_lone(graph, threads), texts.QUERY)
                turns[f"ORT: {graph}, threads: {threads}"] = partial(load.one_by_one, call)
        results = run_rounds(turns, self._reference([texts.QUERY]), self._rounds)
        for name, (seconds, *_) in results.items():
            report(name, 1000 * seconds, "ms", 2)
        report_speed_ups(results)


def minilm(work, arguments):
    with contextlib.ExitStack() as stack:
        Contest(stack, models.minilm(), work, arguments).throughput(arguments.texts)


def latency(work, arguments):
    with contextlib.ExitStack() as stack:
        Contest(stack, models.minilm(), work, arguments).latency()


def base(work, arguments):
    """A token is eight times the work, so there are fewer texts."""
    with contextlib.ExitStack() as stack:
        contest = Contest(stack, models.base(), work, arguments)
        contest.throughput(max(arguments.texts // 8, 1), ["inferry", "onnxruntime"])
