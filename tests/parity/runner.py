"""Runs an ONNX file through `inferry run` and through ONNX Runtime."""

import os
import select
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime

from tests.e2e.server_process import BIN, PATIENCE

CONTEXTS = ("reference", "cpu")
# A copy: pytest changes the live environment while other threads start processes.
ENVIRONMENT = dict(os.environ)
RUN_MANY = BIN.parent / "tests" / "run_many"
_idle = []  # Its processes that wait for a job.


class Refused(Exception):
    """`inferry run` gave an error message."""


def run(path, inputs, context, timeout=300):
    """The outputs, in the model's order."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for i, array in enumerate(inputs.values()):
            np.save(folder / f"{i}.npy", array)
        files = [f"{input_name}={folder}/{i}.npy" for i, input_name in enumerate(inputs)]
        # A GPU's driver reads its settings from the environment, and so needs a new process.
        execute = _in_lasting_process if context in CONTEXTS and _is_built() else _in_new_process
        execute(path, context, folder / "out", files, timeout)
        outputs = sorted((folder / "out").iterdir(), key=lambda file: int(file.stem))
        return [np.load(file) for file in outputs]


def _in_new_process(path, context, output_dir, files, timeout):
    command = [BIN / "inferry", "run", path, "--context", context, "--output-dir", output_dir]
    process = subprocess.run(
        [*command, *(word for file in files for word in ("--input", file))],
        env=ENVIRONMENT,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=timeout,
    )
    if process.returncode == 1:
        raise Refused(process.stderr)
    assert process.returncode == 0, process.stderr


def _is_built():
    """Whether run_many is as new as `inferry`. An older one would test older code."""
    return RUN_MANY.exists() and RUN_MANY.stat().st_mtime >= (BIN / "inferry").stat().st_mtime


def _in_lasting_process(path, context, output_dir, files, timeout):
    try:
        process = _idle.pop()
    except IndexError:
        process = subprocess.Popen(
            [RUN_MANY], env=ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
    try:
        fields = [path, context, output_dir, *files, ""]
        process.stdin.write(b"".join(os.fsencode(field) + b"\0" for field in fields))
        process.stdin.flush()
        answer = b""
        while not answer.endswith(b"\0"):
            assert select.select([process.stdout], [], [], timeout)[0], f"{path} took too long"
            part = process.stdout.read1()
            assert part, f"{path} ended run_many with status {process.wait()}"
            answer += part
    except BaseException:
        process.kill()
        process.communicate()
        raise
    _idle.append(process)
    if message := answer[:-1]:
        raise Refused(message.decode(errors="replace"))


def stop_lasting_processes():
    """Fails unless they exit cleanly, which under a sanitizer means without a leak."""
    while _idle:
        process = _idle.pop()
        process.communicate(timeout=PATIENCE)
        assert process.returncode == 0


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
