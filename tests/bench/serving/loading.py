"""What loading one model costs another's requests, and what swaps do to memory."""

import json
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnx

from tests.bench.networks import NETWORKS
from tests.bench.serving.harness import BenchError, race, report
from tests.bench.serving.tensors import MB, memory
from tests.e2e.repositories import EXPLICIT, connect
from tests.e2e.server_process import BIN, ServerProcess

RATE = 50
SWAPS = 100


def write_models(folder):
    """Gives the flags of a server that starts with the smaller one."""
    for name in ["mobilenet-v2", "resnet-50"]:
        (folder / name / "1").mkdir(parents=True)
        onnx.save(NETWORKS[name](), folder / name / "1/model.onnx")
    return ["--model-repository", folder, *EXPLICIT, "--load-model", "mobilenet-v2"]


def tail(server, seconds):
    load = ["--rate", str(RATE), "--seconds", str(seconds), "--json"]
    words = [BIN / "inferry", "bench", "mobilenet-v2", "--server", server.address, *load]
    return json.loads(subprocess.check_output(words))["latency_ms"]["p99"]


def tail_while_loading(server, seconds):
    done = threading.Event()

    def reload():
        while not done.is_set():
            client.load("resnet-50")
            client.unload("resnet-50")

    with connect(server) as client, ThreadPoolExecutor(1) as pool:
        loader = pool.submit(reload)
        try:
            return tail(server, seconds)
        finally:
            done.set()
            loader.result()


def measure(folder, arguments):
    with ServerProcess(*write_models(folder)) as server, connect(server) as client:

        def swap(version):
            model = folder / "mobilenet-v2"
            os.rename(model / str(version - 1), model / str(version))
            if client.load("mobilenet-v2").version != str(version):
                raise BenchError(f"version {version} did not take over")
            client.predict("mobilenet-v2", {"pixels": np.zeros((1, 3, 224, 224), np.float32)})
            return memory(server, "VmRSS") / MB

        resident = [swap(version) for version in range(2, 2 + SWAPS)]
        report("Resident after the first swap of MobileNetV2", resident[0], "MB")
        report(f"Resident after {SWAPS} swaps", resident[-1], "MB")
        tails = [partial(each, server) for each in (tail, tail_while_loading)]
        quiet, busy = map(np.array, race(tails, arguments.rounds, 2 * arguments.seconds))
    report(f"MobileNetV2's p99 at {RATE} requests a second", quiet, "ms")
    report("The same while ResNet-50 loads", busy, "ms")
    report("Ratio", busy / quiet, "x", 2)
