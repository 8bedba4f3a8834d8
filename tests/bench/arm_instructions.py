"""Counts the instructions of one run on an emulated Neoverse N1, beside ONNX Runtime's wheel."""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from tests.bench import contestants
from tests.bench.contestants import ROOT, Worker
from tests.bench.networks import NETWORKS

BUILD = ROOT / "build/arm64"
PYTHON = BUILD / "python"
COMMANDS = {
    "Inferry": (BUILD / "sysroot", [BUILD / "tests/inferry_bench_runner", "model.onnx", "1"]),
    "ONNX Runtime": (
        PYTHON,
        [PYTHON / "usr/bin/python3", "-m", "tests.bench.peer", "onnxruntime"],
    ),
}
# QEMU lists a block's instructions before it first runs, and then logs each run of it. This prints
# the sum at each read of standard input, which comes between two commands.
COUNT = """
/^Trace/ { if (listed) { size[$3] = listed; listed = 0 } sum += size[$3]; next }
/^0x/ { listed++; next }
/ read[(]0,/ { printf "%.0f\\n", sum; sum = 0 }
"""


def count(folder, sysroot, command):
    """The instructions of a second run, with the reading of its input, and its output."""
    log = folder / "trace"
    log.unlink(missing_ok=True)
    os.mkfifo(log)
    qemu = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", sysroot]
    qemu += ["-d", "in_asm,exec,nochain", "-strace", "-D", log]
    paths = {"PYTHONPATH": f"{ROOT}:{PYTHON / 'wheels'}"}
    with subprocess.Popen(["awk", COUNT, log], stdout=subprocess.PIPE) as counter:
        with contextlib.closing(Worker(qemu + command, folder, folder / "log", paths)) as worker:
            for _ in range(3):
                worker.send("check", 1, 1, 1)
                worker.receive()
        return int(counter.stdout.readlines()[2]), np.load(folder / "output0.npy")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--networks", nargs="+", choices=NETWORKS, default=["resnet-18", "mobilenet-v2"]
    )
    contestants.PATIENCE = 3600
    for name in parser.parse_args().networks:
        with tempfile.TemporaryDirectory() as scratch:
            folder, model = Path(scratch), NETWORKS[name]()
            onnx.save(model, folder / "model.onnx")
            (folder / "ports.json").write_text(json.dumps({"inputs": [model.graph.input[0].name]}))
            pixels = np.random.default_rng(0).random((1, 3, 224, 224), np.float32)
            np.save(folder / "input0x1.npy", pixels)
            (ours, answer), (theirs, expected) = (count(folder, *c) for c in COMMANDS.values())
        if np.linalg.norm(answer - expected) > 1e-4 * np.linalg.norm(expected):
            return f"The two answer {name} differently"
        print(
            f"{name}: Inferry {ours / 1e6:.0f} million, ONNX Runtime {theirs / 1e6:.0f} million",
            flush=True,
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
