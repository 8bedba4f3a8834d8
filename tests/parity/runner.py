"""Runs an ONNX file through `inferry run` and through ONNX Runtime."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from tests.e2e.server_process import BIN

CONTEXTS = ("reference", "cpu")
# A copy: pytest changes the live environment while other threads start processes.
ENVIRONMENT = dict(os.environ)


class Refused(Exception):
    """`inferry` exited with an error message."""


def run(path, inputs, context, timeout=300):
    """The outputs, in the model's order."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [
            BIN / "inferry",
            "run",
            path,
            "--context",
            context,
            "--output-dir",
            folder / "out",
        ]
        for i, (input_name, array) in enumerate(inputs.items()):
            np.save(folder / f"{i}.npy", array)
            command += ["--input", f"{input_name}={folder}/{i}.npy"]
        process = subprocess.run(
            command,
            env=ENVIRONMENT,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
        )
        if process.returncode == 1:
            raise Refused(process.stderr)
        assert process.returncode == 0, process.stderr
        files = sorted((folder / "out").iterdir(), key=lambda file: int(file.stem))
        return [np.load(file) for file in files]


def run_oracle(path, inputs):
    """What ONNX Runtime gives for the file as written."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options).run(None, inputs)


def relative_l2(actual, expected):
    """The largest relative L2 error among outputs, whose types and shapes must match."""
    errors = []
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
        errors.append(np.linalg.norm(ours - theirs) / max(np.linalg.norm(theirs), 1e-30))
    return np.max(errors)
