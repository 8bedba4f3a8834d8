"""Times a ResNet-50 SSD under Inferry and under MXNet, in the environment of MXNet.

    python -m tests.bench.mxnet_ssd [--threads N] [--rounds N] [--side PIXELS]

The symbol is SageMaker's, with seeded weights. Each runtime has a process of its own, and they take
turns once their detections agree. MXNet runs as it comes: with oneDNN and its operator fusion.
"""

import argparse
import contextlib
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import mxnet
import numpy as np

from tests.bench import peer
from tests.bench.contestants import RUNNER, BenchError, Split, Worker
from tests.mxnet import networks
from tests.mxnet.checkpoints import write_json
from tests.mxnet.mxnet_oracle import bind, seed_symbol

SYMBOL = networks.PUBLIC / "symonly-ssd-sagemaker/deploy_model_algo_1-symbol.json"
MAX_ERROR = 1e-4
TURN_SECONDS = 1.5


def serve_mxnet():
    def runtime(streams, width, inputs):
        return [bind(Path("seeded"), inputs) for _ in range(streams)]

    # What a library prints must not pass for an answer.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        peer.serve(runtime, answers)


def write_model(side, folder):
    shape = (1, 3, side, side)
    prefix, _ = seed_symbol(SYMBOL, shape, folder)
    write_json(folder / "hyperparams.json", {"image_shape": side})
    write_json(folder / "ports.json", {"inputs": ["data"]})
    np.save(folder / "input0x1.npy", networks.uniform("picture", shape, 0, 255))
    return prefix


def race(folder, options):
    """The error, and for each round the seconds of Inferry and of MXNet."""
    prefix = write_model(options.side, folder)
    split = Split(1, options.threads, 1)
    settings = [f"{name}_NUM_THREADS={options.threads}" for name in ("OMP", "OPENBLAS")]
    commands = {
        "inferry": [RUNNER, prefix, str(options.threads)],
        "mxnet": ["env", *settings, sys.executable, "-m", "tests.bench.mxnet_ssd", "--serve"],
    }
    with contextlib.ExitStack() as stack:
        workers = []
        outputs = []
        for name, command in commands.items():
            worker = Worker(command, folder, folder / f"{name}.log")
            workers.append(stack.enter_context(contextlib.closing(worker)))
            worker.send("check", *split)
            worker.receive()
            outputs.append([np.load(folder / "output0.npy")])
        error = networks.set_error(*outputs)
        if not error <= MAX_ERROR:
            raise BenchError(f"the detections are off by {error:.1e} relative L2")
        rounds = np.zeros((options.rounds, len(workers)))
        for number, seconds in enumerate(rounds):
            for index in (number % 2, 1 - number % 2):
                workers[index].send("time", *split, TURN_SECONDS)
                seconds[index] = workers[index].receive()[0]
    return error, rounds


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve_mxnet()
        return
    if not SYMBOL.is_file():
        print(f"Skipping the MXNet SSD: {SYMBOL} is absent; set INFERRY_SHARED_DIR")
        return
    with tempfile.TemporaryDirectory() as folder:
        error, rounds = race(Path(folder), options)
    ours, theirs = rounds.T
    ratios = theirs / ours
    print(
        f"ResNet-50 SSD at {options.side}x{options.side}, batch 1, f32, {options.threads} threads, "
        f"{options.rounds} rounds; error {error:.0e}\n"
        f"Inferry {1000 * median(ours):.0f} ms, "
        f"MXNet {mxnet.__version__} {1000 * median(theirs):.0f} ms: "
        f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
    )


if __name__ == "__main__":
    main()
