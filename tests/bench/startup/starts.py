"""From process start to the first answer, and the memory on the way."""

import contextlib
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx

from tests.bench.networks import NETWORKS
from tests.bench.serving.harness import CORES, BenchError, race, report
from tests.bench.text import models as encoders
from tests.e2e import large_models
from tests.e2e.generated_models import node, save, value
from tests.e2e.repositories import connect, process_status
from tests.e2e.server_process import ServerProcess

TOKENS = 16


def networks(folder):
    """By name: an ONNX file, and one request."""
    resnet = NETWORKS["resnet-50"]()
    onnx.save(resnet, folder / "resnet-50.onnx")
    pixels = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
    ids = np.arange(1000, 1000 + TOKENS)[None]
    return {
        "ResNet-50": (folder / "resnet-50.onnx", {resnet.graph.input[0].name: pixels}),
        "all-mpnet-base-v2": (
            encoders.base().graphs["plain"],
            {"input_ids": ids, "attention_mask": np.ones_like(ids)},
        ),
    }


@contextlib.contextmanager
def serving(file, cache):
    with ServerProcess(file, "--cache-dir", cache) as server, connect(server) as client:
        yield server, lambda feed: next(iter(client.predict(file.stem, feed).values()))


def contestants(folder, file, feed):
    """Each gives its seconds, and leaves its answer in a file."""
    np.savez(folder / "inputs.npz", **feed)

    def peer(name):
        words = [name, file, folder / "inputs.npz", folder / "answer.npy", CORES, folder / "vino"]
        command = [sys.executable, "-m", "tests.bench.startup.peer", *map(str, words)]
        return lambda: float(subprocess.check_output(command))

    def ours(cache, is_emptied=False):
        def turn():
            if is_emptied:
                shutil.rmtree(cache, ignore_errors=True)
            start = time.perf_counter()
            with serving(file, cache) as (_, ask):
                answer = ask(feed)
                seconds = time.perf_counter() - start
            np.save(folder / "answer.npy", answer)
            return seconds

        return turn

    return {
        "ONNX Runtime": peer("onnxruntime"),
        "OpenVINO, from its cache": peer("openvino"),
        "Inferry, from the cache": ours(folder / "filled"),
        "Inferry, filling the cache": ours(folder / "empty", is_emptied=True),
        "Inferry, with no cache": ours("none"),
    }


def first_answer(folder, arguments):
    for name, (file, feed) in networks(folder).items():
        sides = contestants(folder, file, feed)
        expected = None
        for side, turn in sides.items():
            turn()
            answer = np.load(folder / "answer.npy")
            expected = answer if expected is None else expected
            if np.linalg.norm(answer - expected) > 1e-3 * np.linalg.norm(expected):
                raise BenchError(f"{side} answers {name} otherwise than ONNX Runtime")
        turns = [lambda _, turn=turn: turn() for turn in sides.values()]
        times = dict(zip(sides, map(np.array, race(turns, arguments.rounds, 0)), strict=True))
        for side, seconds in times.items():
            report(f"{name}: {side}", seconds, "s", 3)
        for side in list(times)[2:]:
            report(
                f"{name}: {side}, over ONNX Runtime", times[side] / times["ONNX Runtime"], "x", 2
            )


def wide_layers(folder, count=6, width=8192):
    """1.5 GiB in six matrices."""
    names = [f"x{i}" for i in range(count + 1)]
    nodes = [node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(count)]
    eye = np.eye(width, dtype=np.float32)
    weights = {f"w{i}": np.roll(eye, i, axis=1) for i in range(count)}
    ends = [[value(name, ["batch", width])] for name in (names[0], names[-1])]
    file = save(folder / "wide", nodes, *ends, weights) / "model.onnx"
    return file, {"x0": np.ones((1, width), np.float32)}


def private_bytes(server):
    rollup = Path(f"/proc/{server.process.pid}/smaps_rollup").read_text()
    return 1024 * sum(map(int, re.findall(r"Private_(?:Clean|Dirty): *(\d+)", rollup)))


def memory(folder, _arguments):
    for name, (file, feed) in {**networks(folder), "Six wide layers": wide_layers(folder)}.items():
        with contextlib.ExitStack() as stack:
            for title, cache in [("no cache", "none"), ("filling the cache", folder / "cache")]:
                stack.close()
                server, ask = stack.enter_context(serving(file, cache))
                ask(feed)
                weights = server.metric("inferry_model_memory_bytes", kind="weights")
                peak, bound = 1024 * process_status(server, "VmHWM"), 1.15 * weights + 1e8
                print(
                    f"  {name}, {title}: packed {weights / 1e6:.0f} MB, "
                    f"peak {peak / 1e6:.0f} MB, bound {bound / 1e6:.0f} MB"
                )
            second, ask = stack.enter_context(serving(file, cache))
            ask(feed)
            private = private_bytes(second)
            print(f"  {name}, a second replica: {private / 1e6:.1f} MB, {private / weights:.1%}")


def speed(folder, arguments):
    for name, (file, feed) in networks(folder).items():
        with serving(file, folder / "cache"):
            pass
        with serving(file, folder / "cache") as (_, mapped), serving(file, "none") as (_, own):

            def rate(ask, feed=feed):
                def turn(seconds):
                    times, end = [], time.perf_counter() + seconds
                    while (start := time.perf_counter()) < end:
                        ask(feed)
                        times.append(time.perf_counter() - start)
                    return 1 / np.median(times)

                return turn

            rates = race([rate(mapped), rate(own)], 2 * arguments.rounds, 0.7)
            report(f"{name}: mapped weights over the process's own", np.divide(*rates), "x", 3)


def growth(folder, arguments):
    def load(mebibytes):
        file = large_models.tiles(folder / f"tiles{mebibytes}", mebibytes) / "model.onnx"

        def turn(_seconds):
            with serving(file, "none") as (server, _):
                return server.metric("inferry_model_load_duration_seconds_sum")

        return turn

    small, large = race([load(8), load(80)], arguments.rounds, 0)
    report("5,120 layers over 512, in time to load", np.divide(large, small), "x", 1)
