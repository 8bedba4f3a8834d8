"""Serves four Hugging Face models, asks them about a photograph and some texts, and stops."""

import importlib.resources
import os
import re
import shutil
import urllib.request
from pathlib import Path

from scripts.walkthrough import CHECKOUT, DEMO_FOLDER, announce, inferry, serving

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


def show_metrics(address: str) -> None:
    announce(f"Some of the metrics at http://{address}/metrics")
    with urllib.request.urlopen(f"http://{address}/metrics", timeout=10) as page:
        print(*filter(METRICS.match, page.read().decode().splitlines()), sep="\n")


def main() -> None:
    os.chdir(CHECKOUT)
    repositories = [DETECTOR, CLASSIFIER, EMBEDDER, RERANKER]
    detector, classifier, embedder, reranker = (Path(each).name for each in repositories)
    DEMO_FOLDER.mkdir(parents=True, exist_ok=True)
    photograph = DEMO_FOLDER / PHOTOGRAPH
    shutil.copyfile(str(importlib.resources.files("skimage") / "data" / PHOTOGRAPH), photograph)

    with serving(repositories, DEMO_FOLDER) as (grpc_address, metrics_address):
        server = f"--server={grpc_address}"
        announce(f"Detecting objects in {PHOTOGRAPH}, {CREDIT}")
        drawings = DEMO_FOLDER / "boxes"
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
