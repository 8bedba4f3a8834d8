"""Times tree ensembles under Inferry and ONNX Runtime.

    python -m tests.bench.trees [MODEL...] [--rows N...] [--threads N...] [--rounds N] [--seconds S]

A MODEL is one of the seeded ensembles, or an ONNX file with one input of [rows, features] floats.
Each runtime has a process of its own, and they take turns once their answers have been compared.
"""

import argparse
import contextlib
import itertools
import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import numpy as np
import onnx
import onnxruntime

from tests.bench.contestants import INFERRY, BenchError, Contestant, Split
from tests.parity import classical

FEATURES = 32
# Trees, the least and greatest depth of their leaves, the chance of a leaf there, and classes.
ENSEMBLES = {
    "boosted": (100, (3, 6), 0.1, 2),
    "boosted-10-classes": (1000, (2, 6), 0.2, 10),
    "forest": (100, (7, 16), 0.5, 3),
}


def seeded(name: str) -> onnx.ModelProto:
    trees, depths, stops, classes = ENSEMBLES[name]
    if name == "forest":
        votes, transform = classical.shares(classes, trees), "NONE"
    elif classes == 2:
        votes, transform = classical.boosted(), "LOGISTIC"
    else:
        votes, transform = classical.boosted(classes), "SOFTMAX"
    attributes = classical.forest(
        "class", votes, trees=trees, depths=depths, features=FEATURES, stops=stops
    )
    node = classical.classifier(
        "TreeEnsembleClassifier", list(range(classes)), post_transform=transform, **attributes
    )
    return classical.model_of([node], classical.samples(features=FEATURES))


def race(contestants: list[Contestant], split: Split, options: argparse.Namespace) -> np.ndarray:
    """For each round, the seconds of each contestant."""
    ours, theirs = (contestant.outputs(split)[-1] for contestant in contestants)
    if not np.allclose(ours, theirs, 1e-4, 1e-4):
        raise BenchError("Inferry's scores are not those of ONNX Runtime")
    rounds = np.zeros((options.rounds, 2))
    for number, seconds in enumerate(rounds):
        for index in (number % 2, 1 - number % 2):
            seconds[index] = contestants[index].time(split, options.seconds)[0]
    return rounds


def table_rows(name: str, options: argparse.Namespace, folder: Path) -> Iterator[str]:
    model = seeded(name) if name in ENSEMBLES else onnx.load(name)
    onnx.save(model, folder / "model.onnx")
    [port] = model.graph.input
    (folder / "ports.json").write_text(json.dumps({"inputs": [port.name]}))
    features = port.type.tensor_type.shape.dim[1].dim_value
    for rows, threads in itertools.product(options.rows, options.threads):
        np.save(folder / f"input0x{rows}.npy", np.float32(classical.numbers(rows, features)))
        with contextlib.ExitStack() as stack:
            contestants = [
                stack.enter_context(contextlib.closing(Contestant(runtime, folder, threads)))
                for runtime in (INFERRY, "onnxruntime")
            ]
            ours, theirs = race(contestants, Split(1, threads, rows), options).T
        ratios = theirs / ours
        yield (
            f"| {name} | {rows} | {threads} | {1e6 * median(ours):.1f} | {1e6 * median(theirs):.1f}"
            f" | {median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}) |"
        )


def main() -> None:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", default=list(ENSEMBLES), metavar="MODEL")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 1000])
    parser.add_argument("--threads", type=int, nargs="+", default=sorted({1, cores}))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=0.2, help="of each turn")
    options = parser.parse_args()
    peer = f"ONNX Runtime {onnxruntime.__version__}"
    print(f"| Model | Rows | Threads | Inferry, µs | {peer}, µs | Speed-up (range) |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            for row in table_rows(name, options, Path(folder)):
                print(row, flush=True)


if __name__ == "__main__":
    main()
