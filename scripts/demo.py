"""Serves four Hugging Face models, asks them about a photograph and some texts, and stops."""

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

DETECTOR = "facebook/detr-resnet-50"
CLASSIFIER = "microsoft/resnet-50"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
QUERY = "How is espresso made?"
DOCUMENTS = [
    "The night ferry leaves Bergen at ten.",
    "Espresso is brewed by forcing hot water through ground coffee.",
    "Tea is made by steeping leaves in hot water.",
]
PHOTOGRAPH = "coffee.png"
CREDIT = "by Rachel Michetti, courtesy of Pikolo Espresso Bar (CC0), from scikit-image"
METRICS = re.compile(r'inferry_(requests_total|compute_duration_seconds_sum|.*kind="weights")')

# Relative to the checkout, so that the commands shown can be typed as they are.
BIN = Path("build/bin")
FOLDER = Path("build/demo")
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


def show_metrics(address: str) -> None:
    announce(f"Some of the metrics at http://{address}/metrics")
    with urllib.request.urlopen(f"http://{address}/metrics", timeout=10) as page:
        print(*filter(METRICS.match, page.read().decode().splitlines()), sep="\n")


def main() -> None:
    os.chdir(Path(__file__).resolve().parent.parent)
    repositories = [DETECTOR, CLASSIFIER, EMBEDDER, RERANKER]
    detector, classifier, embedder, reranker = (Path(each).name for each in repositories)
    FOLDER.mkdir(parents=True, exist_ok=True)
    photograph = FOLDER / PHOTOGRAPH
    shutil.copyfile(str(importlib.resources.files("skimage") / "data" / PHOTOGRAPH), photograph)

    with serving(repositories, FOLDER) as (grpc_address, metrics_address):
        server = f"--server={grpc_address}"
        announce(f"Detecting objects in {PHOTOGRAPH}, {CREDIT}")
        drawings = FOLDER / "boxes"
        inferry("detect", detector, photograph, server, "--min-score=0.8", "--draw", drawings)
        announce("Classifying it")
        inferry("classify", classifier, photograph, server, "--top-k=3")
        announce("Embedding three texts")
        inferry("embed", embedder, *DOCUMENTS, server)
        announce("Ordering them by how well they answer a question")
        inferry("rerank", reranker, QUERY, *DOCUMENTS, server)
        show_metrics(metrics_address)
    print(f"\nThe picture with its boxes is {(drawings / PHOTOGRAPH).resolve()}")


if __name__ == "__main__":
    main()
