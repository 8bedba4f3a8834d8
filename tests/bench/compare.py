"""Times Inferry beside ONNX Runtime on the same files, threads and precision."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from tests.bench.networks import NETWORKS

ROOT = Path(__file__).resolve().parents[2]
RUNNER = ROOT / "build/tests/inferry_bench_runner"
SHARED = Path(os.environ.get("INFERRY_SHARED_DIR", ROOT.parent / "shared"))

MAX_ERROR = 1e-4
ROUND_SECONDS = 0.25
MIN_RUNS = 3
INPUT_TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


class BenchError(Exception):
    pass


class OnnxRuntime:
    def __init__(self, path, arguments):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = arguments.threads
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        random = np.random.default_rng(0)
        self.inputs = {
            port.name: make_input(port, random, arguments) for port in self._session.get_inputs()
        }
        self.outputs = self._session.run(None, self.inputs)

    def time(self, runs):
        seconds = []
        for _ in range(runs):
            start = time.perf_counter()
            self._session.run(None, self.inputs)
            seconds.append(time.perf_counter() - start)
        return seconds


class Inferry:
    """Talks to a running inferry_bench_runner."""

    def __init__(self, process):
        self._process = process
        self.reference_steps = int(self._read_line())

    def time(self, runs):
        print(runs, file=self._process.stdin, flush=True)
        return [float(word) for word in self._read_line().split()]

    def _read_line(self):
        line = self._process.stdout.readline()
        if not line:
            raise BenchError(f"Inferry stopped with status {self._process.wait()}")
        return line


def make_input(port, random, arguments):
    """Noise for floats. Ones for the rest, which are valid as masks, tokens and sizes."""
    shape = [
        size if isinstance(size, int) else arguments.batch if axis == 0 else arguments.size
        for axis, size in enumerate(port.shape)
    ]
    if len(shape) == 4 and not isinstance(port.shape[1], int):
        shape[1] = 3  # Some exporters leave the colour channels open too.
    dtype = np.dtype(INPUT_TYPES.get(port.type, port.type.removeprefix("tensor(")[:-1]))
    values = random.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)
    return values.astype(dtype)


def with_constant_weights(path, folder):
    """The file, or a copy that does not list weights as inputs.

    ONNX Runtime optimises far less around weights that a caller could replace.
    """
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [port for port in graph.input if port.name not in weights]
    if len(inputs) == len(graph.input):
        return path
    model = onnx.load(path)
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, folder / path.name)
    return folder / path.name


def check_agreement(actual, expected):
    """The largest relative L2 error among the outputs."""
    errors = []
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if ours.shape != theirs.shape:
            raise BenchError(f"output {index} has shape {ours.shape}, not {theirs.shape}")
        wide = theirs.astype(np.float64)
        errors.append(np.linalg.norm(ours - wide) / (np.linalg.norm(wide) or 1))
        if not errors[-1] <= MAX_ERROR:
            raise BenchError(f"output {index} is off by {errors[-1]:.1e} relative L2")
    return max(errors)


def await_quiet():
    """Returns once ONNX Runtime's threads, which spin after a run, have gone to sleep.

    Inferry's stop within the first pause.
    """
    pause = 0.02
    while True:
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return


def race(contestants, rounds):
    """For each contestant, the median time of a run in each round."""
    runs = max(MIN_RUNS, round(ROUND_SECONDS / min(contestants[0].time(MIN_RUNS))))
    medians = {contestant: [] for contestant in contestants}
    for index in range(rounds):
        for contestant in contestants[:: -1 if index % 2 else 1]:
            await_quiet()
            # The first run wakes threads and refills caches.
            medians[contestant].append(statistics.median(contestant.time(1 + runs)[1:]))
    return medians.values()


def compare(model, arguments, folder):
    """The cells of one row of the table, after the name."""
    path = Path(model)
    if model in NETWORKS:
        path = folder / f"{model}.onnx"
        onnx.save(NETWORKS[model](), path)
    elif path.is_file():
        path = with_constant_weights(path, folder)
    else:
        raise BenchError(f"expected an ONNX file or one of {', '.join(NETWORKS)}")
    peer = OnnxRuntime(path, arguments)
    for index, array in enumerate(peer.inputs.values()):
        np.save(folder / f"input{index}.npy", array)
    command = [RUNNER, path, str(arguments.threads), folder]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        inferry = Inferry(process)
        outputs = [np.load(folder / f"output{index}.npy") for index in range(len(peer.outputs))]
        error = check_agreement(outputs, peer.outputs)
        ours, theirs = race([inferry, peer], arguments.rounds)
    ratios = [their_time / our_time for our_time, their_time in zip(ours, theirs, strict=True)]
    return [
        f"{statistics.median(ours) * 1e3:.2f}",
        f"{statistics.median(theirs) * 1e3:.2f}",
        f"{statistics.median(ratios):.2f}x",
        f"{min(ratios):.2f} to {max(ratios):.2f}",
        f"{error:.0e}",
        inferry.reference_steps,
    ]


def print_row(name, cells):
    print(f"{name:<24}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        default=[*NETWORKS, *map(str, sorted(SHARED.glob("models/onnx/*/*.onnx")))],
        help=f"an ONNX file or one of {', '.join(NETWORKS)} (all these and the public models)",
    )
    for name, default, meaning in [
        ("--threads", len(os.sched_getaffinity(0)), "threads for each runtime"),
        ("--batch", 1, "the first size of an input, where it is open"),
        ("--size", 128, "every other open size, such as a sequence length"),
        ("--rounds", 11, "turns that each runtime takes"),
    ]:
        parser.add_argument(name, type=positive, default=default, help=f"{meaning} ({default})")
    return parser.parse_args(argv)


def main(argv=None):
    arguments = parse_arguments(argv)
    print(
        f"ONNX Runtime {onnxruntime.__version__}, f32, {arguments.threads} threads, "
        f"batch {arguments.batch}, {arguments.rounds} rounds. Above 1x, Inferry is faster."
    )
    print_row("Model", ["Inferry, ms", "Peer, ms", "Speed", "By round", "Error", "Slow steps"])
    status = 0
    for model in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            try:
                print_row(Path(model).stem, compare(model, arguments, Path(folder)))
            except BenchError as error:
                print(f"{model}: {error}", file=sys.stderr)
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
