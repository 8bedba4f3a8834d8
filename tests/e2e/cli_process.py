"""Runs the `inferry` program."""

import subprocess

from tests.e2e.server_process import BIN, PATIENCE


def cli(*arguments, status=0, launcher=(), **options):
    """The finished process, which must have exited with `status`."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    process = subprocess.run(
        [*launcher, BIN / "inferry", *map(str, arguments)],
        encoding="utf-8",
        timeout=PATIENCE,
        **options,
    )
    assert process.returncode == status, process.stderr
    return process


def failure(*arguments, status=1):
    """What a command that gives no results says on standard error."""
    process = cli(*arguments, status=status)
    assert process.stdout == ""
    return process.stderr
