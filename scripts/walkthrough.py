"""Runs the server and the `inferry` command for the demo and the examples, showing each step."""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
# Relative to the checkout, so that the commands shown can be typed as they are.
BIN = Path("build/bin")
DEMO_FOLDER = Path("build/demo")
EXAMPLES_FOLDER = Path("build/examples")
READY = re.compile(r"ready: gRPC on (\S+), HTTP on \S+, metrics on (\S+)")


def announce(step: str) -> None:
    print(f"\n==> {step}", flush=True)


def show(command: list[str | Path]) -> list[str | Path]:
    print(f"$ {shlex.join(map(str, command))}", flush=True)
    return command


def await_ready(server: subprocess.Popen[bytes], log: Path) -> re.Match[str]:
    """Shows the log as it grows. A download takes as long as it takes, so there is no deadline."""
    shown = ""
    with log.open() as file:
        while not (ready := READY.search(shown)):
            time.sleep(0.1)
            has_exited = server.poll() is not None
            print(more := file.read(), end="", flush=True)
            shown += more
            if has_exited:
                sys.exit("The server did not start")
    return ready


@contextlib.contextmanager
def serving(repositories: list[str], folder: Path, *flags: str) -> Iterator[tuple[str, str]]:
    """Runs the server, and gives its gRPC and metrics addresses."""
    announce("Starting the server on free ports; it downloads the models that it lacks")
    models = [f"hf://{repository}" for repository in repositories]
    ports = ["--grpc-port=0", "--http-port=0", "--metrics-port=0"]
    log = folder / "server.log"
    with log.open("w") as file:
        server = subprocess.Popen(
            show([BIN / "inferry-server", *models, *flags, *ports]), stderr=file
        )
    try:
        ready = await_ready(server, log)
        # A proxy that leads to the hub does not lead to this machine.
        os.environ["no_proxy"] = "127.0.0.1"
        yield ready[1], ready[2]
    finally:
        announce("Stopping the server")
        server.terminate()
        server.wait()
    if server.returncode != 0:
        sys.exit(f"The server exited with {server.returncode}; see {log}")


def inferry(*arguments: str | Path) -> None:
    if status := subprocess.call(show([BIN / "inferry", *arguments])):
        sys.exit(status)
