"""Counts the instructions of one run on an emulated Neoverse N1, beside ONNX Runtime's wheel."""

import argparse
import contextlib
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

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
COUNTER = ROOT / "build/tests/libqemu_counter.so"


def describe_processor():
    """ONNX Runtime crashes on x86's /proc/cpuinfo. QEMU prefers the sysroot's files."""
    facts = "CPU implementer: 0x41\nCPU architecture: 8\nCPU variant: 0x3\nCPU part: 0xd0c\n"
    cores = [f"processor: {i}\n{facts}CPU revision: 1\n\n" for i in range(os.cpu_count())]
    (PYTHON / "proc").mkdir(exist_ok=True)
    (PYTHON / "proc/cpuinfo").write_text("".join(cores))


def count(folder, sysroot, command):
    """The instructions of a second run, with the reading of its input, and its output."""
    qemu = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", sysroot, "-plugin", COUNTER]
    log, paths = folder / "log", {"PYTHONPATH": f"{ROOT}:{PYTHON / 'wheels'}"}
    with contextlib.closing(Worker(qemu + command, folder, log, paths)) as worker:
        for _ in range(3):
            worker.send("check", 1, 1, 1)
            worker.receive()
    # The first count is the start's.
    counts = re.findall(r"instructions: (\d+)", log.read_text())
    return int(counts[2]), np.load(folder / "output0.npy")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--networks",
        nargs="+",
        choices=NETWORKS,
        default=["resnet-18", "resnet-50", "mobilenet-v2"],
    )
    describe_processor()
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
