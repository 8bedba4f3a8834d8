"""Times Inferry on a GPU beside PyTorch. docs/gpu.md gives the method."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.bench import checkpoints, torch_peer

# The relative L2 error of any picture's logits or token's state, against PyTorch's in exact f32.
TOLERANCES = {"f32": 1e-4, "tf32": 1e-2, "f16": 1e-2, "bf16": 6e-2}
COLUMNS = ["Network", "Batch", "Precision", "Inferry ms", "PyTorch ms", "Speed", "Inferry's error"]
COMMAND_TIMEOUT_SECONDS = 600


class NotTimedError(Exception):
    """A side failed, or gave a wrong answer."""


def parse_arguments(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inferry", default="build/bin/inferry", help="the program")
    parser.add_argument(
        "--context", default="cuda:0", help="for any but cuda:N, PyTorch runs on the CPU"
    )
    networks = list(checkpoints.CHECKPOINTS)
    parser.add_argument("--networks", nargs="+", choices=networks, default=networks)
    parser.add_argument("--batch", nargs="+", type=int, default=[1, 64])
    parser.add_argument(
        "--precision", nargs="+", choices=TOLERANCES, help="by default all on CUDA, else f32"
    )
    parser.add_argument("--seconds", type=float, default=2, help="for each timing")
    options = parser.parse_args(argv)
    on_cuda = options.context.startswith("cuda:")
    options.device = options.context if on_cuda else "cpu"
    options.precision = options.precision or (list(TOLERANCES) if on_cuda else ["f32"])
    return options


def run_inferry(options, precision, *arguments):
    command = [options.inferry, *arguments]
    if options.context != "cpu":
        command += ["--context", options.context]
    if precision != "f32":
        command += ["--precision", precision]
    try:
        result = subprocess.run(
            command, capture_output=True, text=True, timeout=COMMAND_TIMEOUT_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NotTimedError(error) from error
    if result.returncode != 0:
        reason = (result.stderr or result.stdout).strip()
        raise NotTimedError(f"inferry {arguments[0]} ended with {result.returncode}: {reason}")
    return result.stdout


def checked_error(side, answer, expected, precision):
    if answer.shape != expected.shape:
        raise NotTimedError(f"{side}'s answer is {answer.shape}, not {expected.shape}")
    error = np.max(np.linalg.norm(answer - expected, axis=1) / np.linalg.norm(expected, axis=1))
    if not error <= TOLERANCES[precision]:
        raise NotTimedError(f"{side}'s answer is off by {error:.1e}, over {TOLERANCES[precision]}")
    return error


def measure(options, precision, folder, peer, expected):
    """The last cells of a row. `folder` holds model/ and inputs/."""
    inputs = [folder / "model"]
    for file in (folder / "inputs").iterdir():
        inputs += ["--input", f"{file.stem}={file}"]
    checked_error("PyTorch", peer.answer(), expected, precision)
    run_inferry(options, precision, "run", *inputs, "--output-dir", folder)
    error = checked_error("Inferry", np.load(folder / "0.npy"), expected, precision)
    timing = ["--seconds", str(options.seconds), "--json"]
    report = json.loads(run_inferry(options, precision, "bench", *inputs, *timing))
    ours, theirs = report["latency_ms"]["p50"], peer.milliseconds(options.seconds)
    return [f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.2f}x", f"{error:.1e}"]


def print_row(cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def compare(options, name, folder):
    """Prints the network's rows, and returns why any is not timed."""
    failures = []
    checkpoint = checkpoints.CHECKPOINTS[name]()
    checkpoint.save(folder / "model")
    (folder / "inputs").mkdir()
    for batch in options.batch:
        inputs = checkpoint.inputs(batch)
        for input_name, array in inputs.items():
            np.save(folder / "inputs" / input_name, array)
        first = next(iter(inputs.values()))
        expected = torch_peer.Peer(checkpoint, first, options.device, "f32").answer()
        for precision in options.precision:
            peer = torch_peer.Peer(checkpoint, first, options.device, precision)
            try:
                cells = measure(options, precision, folder, peer, expected)
            except NotTimedError as error:
                failures.append(f"{name}, batch {batch}, {precision}: {error}")
                cells = ["not timed", "", "", ""]
            print_row([name, batch, precision, *cells])
    return failures


def main(argv=None):
    options = parse_arguments(argv)
    print(f"Inferry on {options.context} beside {torch_peer.describe(options.device)}\n")
    print_row(COLUMNS)
    print_row(["---"] * len(COLUMNS))
    failures = []
    for name in options.networks:
        with tempfile.TemporaryDirectory() as folder:
            failures += compare(options, name, Path(folder))
    for failure in failures:
        print(failure, file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
