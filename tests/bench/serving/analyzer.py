"""A trivial model under perf_analyzer, against Triton."""

import json
from functools import partial
from types import SimpleNamespace

import numpy as np

from tests.bench.serving.harness import check_agreement, program, race, read_line, report
from tests.bench.serving.pictures import HERE, peer_python
from tests.e2e import generated_models
from tests.e2e.outside_clients import perf_analyzer
from tests.e2e.server_process import ServerProcess
from tests.e2e.triton_calls import PROTOCOLS, Triton

CLIENTS = 16
WINDOWS = 3  # The fewest that perf_analyzer measures.


def rate(protocol, address, model, seconds):
    window = round(1000 * seconds / WINDOWS)
    _, row = perf_analyzer(protocol, address, model, "-p", window, "--concurrency-range", CLIENTS)
    return row["Inferences/Second"]


def checked_load(protocol, server, model):
    row = np.linspace(-1, 1, 16, dtype=np.float32)[None]
    with Triton(protocol, server) as triton:
        check_agreement(triton.infer(model, {"x": row}).as_numpy("y"), np.maximum(row, 0))
        return partial(rate, protocol, triton.address, model)


def measure(folder, arguments):
    with (
        ServerProcess(generated_models.relu(folder / "relu")) as server,
        program(peer_python(), HERE / "trivial_peer.py", folder) as process,
    ):
        described = json.loads(read_line(process))
        peer = SimpleNamespace(
            address=f"127.0.0.1:{described['ports']['grpc']}",
            http_address=f"127.0.0.1:{described['ports']['http']}",
        )
        for protocol in PROTOCOLS:
            loads = {model: checked_load(protocol, peer, model) for model in described["models"]}
            swept = {model: load(arguments.seconds) for model, load in loads.items()}
            best = max(swept, key=swept.get)
            contestants = [checked_load(protocol, server, "relu"), loads[best]]
            ours, theirs = map(np.array, race(contestants, arguments.rounds, arguments.seconds))
            report(f"Inferry, {protocol}", ours, "a second", 0)
            report(f"Triton, {protocol}, {best}", theirs, "a second", 0)
            report("  Inferry's speed against it", ours / theirs, "x", 2)
