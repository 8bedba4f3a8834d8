"""Serves two Hugging Face models, asks them about a photograph, and stops."""

import contextlib
import importlib.resources
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from huggingface_hub import snapshot_download

DETECTOR = "facebook/detr-resnet-50"
CLASSIFIER = "microsoft/resnet-50"
# The repositories also hold the same weights for other frameworks.
MODEL_FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]
PHOTOGRAPH = "coffee.png"
CREDIT = "by Rachel Michetti, courtesy of Pikolo Espresso Bar (CC0), from scikit-image"
METRICS = re.compile(r'inferry_(requests_total|compute_duration_seconds_sum|.*kind="weights")')

# Relative to the checkout, so that the commands shown can be typed as they are.
BIN = Path("build/bin")
FOLDER = Path("build/demo")
READY = re.compile(r"ready: gRPC on (\S+), HTTP on \S+, metrics on (\S+)")
START_SECONDS = 300


def announce(step: str) -> None:
    print(f"\n==> {step}", flush=True)


def show(command: list[str | Path]) -> list[str | Path]:
    print(f"$ {shlex.join(map(str, command))}", flush=True)
    return command


def download(repository: str) -> Path:
    """A link, named after the model, to its folder in the Hugging Face cache."""
    announce(f"Downloading {repository}")
    try:
        snapshot = snapshot_download(repository, allow_patterns=MODEL_FILES)
    except OSError as error:
        sys.exit(f"Cannot download {repository}: {error}")
    link = FOLDER / "models" / Path(repository).name
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(snapshot)
    print(f"{link} -> {snapshot}")
    return link


@contextlib.contextmanager
def serving(models: list[Path]) -> Iterator[tuple[str, str]]:
    """Runs the server, and gives its gRPC and metrics addresses."""
    announce("Starting the server on free ports")
    ports = ["--grpc-port=0", "--http-port=0", "--metrics-port=0"]
    log = FOLDER / "server.log"
    with log.open("w") as file:
        server = subprocess.Popen(show([BIN / "inferry-server", *models, *ports]), stderr=file)
    try:
        deadline = time.monotonic() + START_SECONDS
        while not (ready := READY.search(log.read_text())):
            if server.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"The server did not start:\n{log.read_text()}")
            time.sleep(0.1)
        print(log.read_text(), end="")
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


def show_metrics(address: str) -> None:
    announce(f"Some of the metrics at http://{address}/metrics")
    with urllib.request.urlopen(f"http://{address}/metrics", timeout=10) as page:
        print(*filter(METRICS.match, page.read().decode().splitlines()), sep="\n")


def main() -> None:
    os.chdir(Path(__file__).resolve().parent.parent)
    detector, classifier = download(DETECTOR), download(CLASSIFIER)
    # A proxy that leads to the hub does not lead to this machine.
    os.environ["no_proxy"] = "127.0.0.1"
    photograph = FOLDER / PHOTOGRAPH
    shutil.copyfile(str(importlib.resources.files("skimage") / "data" / PHOTOGRAPH), photograph)

    with serving([detector, classifier]) as (grpc_address, metrics_address):
        server = f"--server={grpc_address}"
        announce(f"Detecting objects in {PHOTOGRAPH}, {CREDIT}")
        drawings = FOLDER / "boxes"
        inferry("detect", detector.name, photograph, server, "--min-score=0.8", "--draw", drawings)
        announce("Classifying it")
        inferry("classify", classifier.name, photograph, server, "--top-k=3")
        show_metrics(metrics_address)
    print(f"\nThe picture with its boxes is {(drawings / PHOTOGRAPH).resolve()}")


if __name__ == "__main__":
    main()
