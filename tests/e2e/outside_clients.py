"""The programs of client-requirements.txt, which `make test` installs."""

import csv
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.e2e.server_process import PATIENCE

FOLDER = Path(sys.prefix) / "clients"


def run(*words, folder=None):
    """Runs a program with those packages in reach, and returns its output."""
    assert (FOLDER / "installed").exists(), "run `make .venv/clients/installed` first"
    # A proxy from the environment must not see loopback requests.
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    environment["PYTHONPATH"] = str(FOLDER)
    environment["LD_LIBRARY_PATH"] = str(FOLDER / "nvidia/cuda_runtime/lib")
    result = subprocess.run(
        [str(word) for word in words],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def perf_analyzer(protocol, address, model, *options):
    """Its report, and the row of its CSV file."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "results.csv"
        target = ["-i", protocol, "-u", address, "-m", model, "-f", file]
        # It ends after three windows, however much they differ.
        report = run(FOLDER / "bin/perf_analyzer", *target, "--stability-percentage=999", *options)
        assert file.exists(), report
        [row] = csv.DictReader(file.read_text().splitlines())
    return report, {name: float(value) for name, value in row.items()}
