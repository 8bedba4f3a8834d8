"""What the server adds to the engine: a call's overhead, scheduling, start-up and memory."""

import contextlib
import re
import time
from functools import partial
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import onnxruntime

from tests.bench.networks import NETWORKS
from tests.bench.serving.harness import (
    CORES,
    ENGINE,
    PREDICT,
    WIRE,
    Load,
    Result,
    check_agreement,
    port_of,
    program,
    race,
    rates,
    read_line,
    report,
    save,
)
from tests.e2e import generated_models, wire
from tests.e2e.server_process import ServerProcess

CLIENTS = 12 * CORES
# Rows in a batch, and threads for each.
SWEEP = [(rows, width) for rows in (1, 2, 4, 8) for width in sorted({1, max(CORES // 2, 1), CORES})]
MB = 1e6
# Planning is the same work for any length, but a long run's own noise would hide it.
SHORT_LENGTH = 64


def expected_output(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def predict(server, request):
    """The first output."""
    return next(iter(wire.outputs_of(wire.predictor(server).Predict(request)).values()))


def memory(server, field):
    """VmRSS is the resident bytes, and VmHWM their peak."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+) kB", status)[1]) * 1024


def round_trip(folder, arguments):
    model = generated_models.relu(folder / "relu")
    row = np.linspace(-1, 1, 16, dtype=np.float32)[None]
    request = wire.predict_request("relu", x=row)
    file = save(request, folder / "request")
    with ServerProcess(model) as server, program(WIRE, "echo") as echo:
        check_agreement(predict(server, request), np.maximum(row, 0))
        loads = [Load(port, PREDICT, [file], 1) for port in (port_of(server), int(read_line(echo)))]
        results = race(loads, 2 * arguments.rounds, arguments.seconds / 5)
    ours, bare = (np.array([result.latency for result in own]) * 1e3 for own in results)
    report("Inferry", ours, "ms", 3)
    report("Bare gRPC echo", bare, "ms", 3)
    report("Difference", ours - bare, "ms", 3)


class Classifier:
    """A seeded network on disk, with a request for it."""

    def __init__(self, name, folder):
        self.path = folder / f"{name}.onnx"
        onnx.save(NETWORKS[name](), self.path)
        self.row = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
        self._expected = expected_output(self.path, {"pixels": self.row})
        self._request = wire.predict_request(name, pixels=self.row)
        self._file = save(self._request, folder / "request")

    def load_for(self, server):
        check_agreement(predict(server, self._request), self._expected)
        return Load(port_of(server), PREDICT, [self._file], CLIENTS)

    def fixed_server(self, rows, width):
        return ServerProcess(self.path, "--fixed-batch-size", rows, "--fixed-batch-threads", width)

    def best_fixed(self, seconds):
        def rate(setting):
            with self.fixed_server(*setting) as server:
                return self.load_for(server)(seconds).rate

        return max(SWEEP, key=rate)


def run_engine(process, setting, seconds):
    print(*setting, seconds, file=process.stdin, flush=True)
    return Result(float(read_line(process)), 0, 0)


def saturation(name, folder, arguments, with_engine=False):
    """The sweeps only choose. Their winners then race afresh, so that luck does not count."""
    network, seconds = Classifier(name, folder), arguments.seconds
    setting = network.best_fixed(seconds / 2)
    with contextlib.ExitStack() as stack:
        fixed = stack.enter_context(network.fixed_server(*setting))
        start = time.monotonic()
        server = stack.enter_context(ServerProcess(network.path))
        report("Time to ready", time.monotonic() - start, "s", 2)
        report("Resident when ready", memory(server, "VmRSS") / MB, "MB", 0)
        contestants = [network.load_for(server), network.load_for(fixed)]
        contestants[0](2 * seconds)  # The server learns from this.
        contestants[1](0)
        if with_engine:
            np.save(folder / "row.npy", network.row)
            engine = stack.enter_context(program(ENGINE, network.path, folder / "row.npy"))
            best = max(SWEEP, key=lambda tried: run_engine(engine, tried, seconds / 2).rate)
            contestants.insert(0, partial(run_engine, engine, best))
        *alone, ours, theirs = race(contestants, arguments.rounds, seconds)
        report("Resident after the load", memory(server, "VmRSS") / MB, "MB", 0)
        report("Resident at the peak, loading included", memory(server, "VmHWM") / MB, "MB", 0)
        report(
            "2.5 times the file, plus 100 MB", 2.5 * network.path.stat().st_size / MB + 100, "MB", 0
        )
        batches, rows = (server.metric(f"inferry_batch_size_{part}") for part in ("count", "sum"))
    report(
        f"Default settings, which ran {rows / batches:.1f} rows a batch", rates(ours), "a second"
    )
    report("Best fixed setting: {} rows, {} threads".format(*setting), rates(theirs), "a second")
    report("  Default against it", 100 * rates(ours) / rates(theirs), "%")
    if with_engine:
        client_share = np.array([result.client_cores for result in ours]) / CORES
        share = 100 * rates(ours) / rates(alone[0])
        report("Engine alone: {} rows, {} threads".format(*best), rates(alone[0]), "a second")
        report("  Default against it", share, "%")
        report("  The same, the load generator's share aside", share / (1 - client_share), "%")


def minilm_file(arguments):
    return Path(
        arguments.minilm
        or huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    )


def sentence(random, length):
    ids = random.integers(1000, 30000, (1, length))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def lengths(_folder, arguments):
    path = minilm_file(arguments)
    random = np.random.default_rng(0)

    def milliseconds(request):
        start = time.perf_counter()
        wire.predictor(server).Predict(request)
        return (time.perf_counter() - start) * 1e3

    extra = {}
    with ServerProcess(path) as server:
        (name,) = re.findall(r'inferry_queue_depth\{model="(.*?)"', server.metrics_text())
        report("Resident when ready", memory(server, "VmRSS") / MB, "MB", 0)
        # Shuffled, so that growth with the number of lengths shows apart from growth with length.
        for count, length in enumerate(random.permutation(512) + 1, start=1):
            request = wire.predict_request(name, **sentence(random, length))
            first = milliseconds(request)
            if count % 4 == 0 or length <= SHORT_LENGTH:
                extra[length] = first - milliseconds(request)
            if count in (128, 256, 512):
                report(f"Resident after {count} lengths", memory(server, "VmRSS") / MB, "MB", 0)
        inputs = sentence(random, 77)
        actual = predict(server, wire.predict_request(name, **inputs))
    check_agreement(actual, expected_output(path, inputs))
    report("An unseen length's extra time, median", np.median(list(extra.values())), "ms")
    worst = max(cost for length, cost in extra.items() if length <= SHORT_LENGTH)
    report(f"  The worst of lengths 1 to {SHORT_LENGTH}", worst, "ms")
