"""What many models cost at rest, and a thousand of them in a tenth of their memory."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import inferry
from tests.bench.serving.harness import BenchError
from tests.e2e.generated_models import node, save, value
from tests.e2e.memory_cgroup import NoCgroupError, confined_server
from tests.e2e.repositories import EXPLICIT, ON_DEMAND, connect, process_status, publish
from tests.e2e.server_process import PATIENCE, ServerProcess

IDLE_MODELS, IDLE_SECONDS = 500, 10
MODELS, LIMIT_MIB = 1000, 300
SHAPE = (768, 1024)  # 3 MiB.
CLIENTS = 4
PINNED = 10  # The most wanted, which are then known to be warm.
SKEW = 1.1  # Zipf's exponent.


def processor_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def idle(folder, _arguments):
    for number in range(IDLE_MODELS):
        publish(folder / f"m{number}", 1, factor=number + 1)
    polling = ["--model-control-mode", "poll", "--repository-poll-secs", 1, "--cache-dir", "none"]
    with ServerProcess("--model-repository", folder, *polling) as server:
        time.sleep(2)
        before = processor_seconds(server)
        time.sleep(IDLE_SECONDS)
        share = (processor_seconds(server) - before) / IDLE_SECONDS
        print(f"  Polling {IDLE_MODELS} models each second: {share:.1%} of a core")
        print(f"  /metrics: {len(server.metrics_text()) / 1e3:.0f} kB")
    with (
        ServerProcess("--model-repository", folder, *EXPLICIT) as server,
        connect(server) as client,
    ):
        times = []
        for _ in range(50):
            start = time.perf_counter()
            client.load("m7")
            times.append(time.perf_counter() - start)
        print(f"  A load call for an unchanged model: {1e3 * np.median(times):.2f} ms")


def write_models(folder):
    """Model n gives n + 1 times its input, padded with zeros."""
    ends = [[value(name, ["batch", size])] for name, size in zip("xy", SHAPE, strict=True)]
    for number in range(MODELS):
        weights = {"w": np.eye(*SHAPE, dtype=np.float32) * (number + 1)}
        save(folder / f"m{number}", [node("MatMul", ["x", "w"], ["y"])], *ends, weights)


def traffic(server, seconds, models=MODELS):
    """The model, the start and the end of each call. Any error or wrong answer is raised."""
    chances = 1 / np.arange(1, models + 1) ** SKEW
    failed = threading.Event()

    def run(seed):
        random, calls, end = np.random.default_rng(seed), [], time.perf_counter() + seconds
        with inferry.Client(server.address, timeout=PATIENCE, retries=0) as client:
            for number in random.choice(models, 1_000_000, p=chances / chances.sum()):
                x = random.random((1, SHAPE[0]), np.float32)
                if (start := time.perf_counter()) > end or failed.is_set():
                    break
                y = client.predict(f"m{number}", x)["y"]
                calls.append((number, start, time.perf_counter()))
                if not np.array_equal(y[:, : SHAPE[0]], x * np.float32(number + 1)):
                    failed.set()
                    raise BenchError(f"m{number} gave a wrong answer")
        return calls

    with ThreadPoolExecutor(CLIENTS) as pool:
        return np.concatenate(list(pool.map(run, range(CLIENTS))))


def show(title, calls):
    median, p99 = 1e3 * np.percentile(calls[:, 2] - calls[:, 1], [50, 99])
    print(f"    {title}: {len(calls)} calls, median {median:.1f} ms, p99 {p99:.1f} ms")


def thousand(folder, arguments):
    write_models(folder / "models")
    flags = ["--model-repository", folder / "models", *ON_DEMAND, "--cache-dir", folder / "cache"]
    flags += [f"--load-model=m{number}" for number in range(PINNED)]
    print(f"  {MODELS} models of 3 MiB in a cgroup of {LIMIT_MIB} MiB, with {CLIENTS} clients.")
    try:
        with confined_server(LIMIT_MIB, *flags) as server:
            traffic(server, 1, models=PINNED)
            show("Warm, with no loads", traffic(server, 5, models=PINNED))
            for title in ("With the cache empty at first", "Again"):
                calls = traffic(server, arguments.seconds / 2)
                print(f"  {title}:")
                show("Warm, while others load", calls[calls[:, 0] < PINNED])
                # The less wanted half are all but never loaded when they are asked for.
                show("Cold", calls[calls[:, 0] >= MODELS // 2])
            counts = ["model_loads_total", "model_evictions_total", "resident_models"]
            print("  " + ", ".join(f"{c} {server.metric(f'inferry_{c}'):.0f}" for c in counts))
            print(f"  Every answer was right. Peak: {process_status(server, 'VmHWM') >> 10} MiB")
    except NoCgroupError as error:
        raise BenchError(error) from None
