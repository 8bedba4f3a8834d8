"""Runs a program with little memory and processor time."""

import os
import subprocess

import pytest

from tests.e2e.server_process import BIN, PATIENCE

# A sanitizer reserves terabytes of addresses, and is many times slower.
SANITIZED = "INFERRY_SANITIZED" in os.environ
needs_gpu = pytest.mark.skipif(SANITIZED, reason="a sanitizer build has no GPU driver")
MEMORY_BYTES = 1 << 30
SECONDS = 10
CAP = [] if SANITIZED else ["prlimit", f"--data={MEMORY_BYTES}", f"--cpu={SECONDS}"]


def capped(*arguments, program=BIN / "inferry"):
    """The exit status and all that it printed, which must not be that memory ran out."""
    done = subprocess.run(
        [*CAP, program, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=PATIENCE,
    )
    assert done.returncode in (0, 1), done.stdout
    assert "out of memory" not in done.stdout
    return done.returncode, done.stdout
