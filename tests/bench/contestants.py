"""Drives the runtimes, each in processes of its own, so that one's crash costs only itself.

A process works in a folder that holds model.onnx and, for each number of ROWS, input0xROWS.npy and
so on. It answers each line of standard input with a line of numbers:

    check STREAMS WIDTH ROWS          Loads, and writes output0.npy and so on. Their number.
    time STREAMS WIDTH ROWS SECONDS   The median seconds of a run, and all streams' runs a second.
"""

import contextlib
import os
import select
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
RUNNER = ROOT / "build/tests/inferry_bench_runner"
PATIENCE = 300

INFERRY = "inferry"
TITLES = {
    INFERRY: "Inferry",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "mnn": "MNN",
    "ncnn": "ncnn",
}
# These hold Python's lock while they run, or fix their number of threads once for a process.
PROCESS_PER_STREAM = {"mnn", "ncnn"}


class BenchError(Exception):
    pass


class Split(NamedTuple):
    """`streams` runs overlap, each on `width` threads and with a batch of `rows`."""

    streams: int
    width: int
    rows: int

    def __str__(self):
        return "x".join(map(str, self))


class Worker:
    """One process."""

    def __init__(self, command, folder, log, variables):
        self._log = log
        paths = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
        with log.open("w") as errors:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, "PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1", **variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
            )

    def send(self, *words):
        # `receive` reports a process that has gone.
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{' '.join(map(str, words))}\n".encode())

    def receive(self):
        if not select.select([self._process.stdout], [], [], PATIENCE)[0]:
            raise BenchError(f"gave no answer in {PATIENCE} s")
        if line := self._process.stdout.readline():
            return [float(word) for word in line.split()]
        status = self._process.wait()
        said = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise BenchError(f"stopped with status {status}: {said[:200]}")

    def close(self):
        with self._process:
            self._process.kill()


class Contestant:
    """One runtime with one model. Only Inferry takes another `model` than the ONNX file."""

    def __init__(self, name, folder, threads, model="model.onnx", avx2=False, simulated=False):
        self.name = name
        self._variables = {"ONEDNN_MAX_CPU_ISA": "AVX2"} if avx2 else {}
        self._folder = folder
        self._command = (
            [RUNNER, model, str(threads), *["simulated"] * simulated]
            if name == INFERRY
            else [sys.executable, "-m", "tests.bench.peer", name]
        )
        self._workers = {}

    def ask(self, *words):
        """A command that only Inferry's runner knows."""
        worker = self._worker("all")
        worker.send(*words)
        return worker.receive()

    def outputs(self, split):
        for worker, part in self._parts(split):
            worker.send("check", *part)
            [count] = worker.receive()
        return [np.load(self._folder / f"output{index}.npy") for index in range(int(count))]

    def time(self, split, seconds):
        """The median seconds of a run, and rows a second."""
        parts = self._parts(split)
        for worker, part in parts:
            worker.send("time", *part, seconds)
        paces = [worker.receive() for worker, _ in parts]
        return paces[0][0], split.rows * sum(rate for _, rate in paces)

    def close(self):
        while self._workers:
            self._workers.popitem()[1].close()

    def _parts(self, split):
        if self.name not in PROCESS_PER_STREAM:
            return [(self._worker("all"), split)]
        single = split._replace(streams=1)
        return [(self._worker(f"{split.width}-{i}"), single) for i in range(split.streams)]

    def _worker(self, key):
        if key not in self._workers:
            log = self._folder / f"{self.name}-{key}.log"
            self._workers[key] = Worker(self._command, self._folder, log, self._variables)
        return self._workers[key]
