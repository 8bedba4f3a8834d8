"""Runs the libFuzzer targets of a sanitizer build, each from fresh seeds and its earlier corpus."""

import argparse
import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz import request_seeds, seeds, small_number_seeds, text_seeds

# By name: the target, and what yields the seeds.
CORPORA = {
    "onnx": ("onnx", seeds.onnx_files),
    "mxnet": ("folder", seeds.mxnet_folders),
    "tflite": ("tflite", small_number_seeds.tflite_files),
    "native": ("native", small_number_seeds.native_files),
    "entries": ("entry", seeds.cache_entries),
    "configs": ("folder", seeds.config_folders),
    "encoders": ("folder", text_seeds.encoder_folders),
    "tokenizers": ("tokenizer", text_seeds.tokenizer_folders),
    "hub": ("hub", text_seeds.hub_listings),
    "requests": ("request", request_seeds.requests),
}
# Instrumented and unoptimised, the code is some fifty times slower than a release.
OPTIONS = ["-timeout=60", "-rss_limit_mb=3072", "-entropic_scale_per_exec_time=1"]
# These only take time. Leaks are still looked for at the end.
OPTIONS += ["-detect_leaks=0", "-print_funcs=0"]


def fuzz(name, build, seconds):
    """Whether it found nothing."""
    target, make_seeds = CORPORA[name]
    folder = build / "fuzz" / name
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in make_seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    command = [build / f"tests/{target}_fuzzer", corpus, *OPTIONS, f"-artifact_prefix={folder}/"]
    with open(folder / "log", "w") as log:
        status = subprocess.call([*command, f"-max_total_time={seconds}"], stderr=log)
    said = (folder / "log").read_text(errors="replace")
    outcome = re.findall(r"^Done .*|^SUMMARY: .*|Test unit written to .*", said, re.MULTILINE)
    print(f"{name}: {'; '.join(outcome)} (see {folder}/log)", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", nargs="*", default=list(CORPORA), help=", ".join(CORPORA))
    parser.add_argument("--build", type=Path, default=Path("build/asan"))
    parser.add_argument("--seconds", type=int, default=600, help="for each corpus")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    if unknown := set(arguments.corpora) - set(CORPORA):
        parser.error(f"no such corpus: {', '.join(unknown)}")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        passed = list(
            pool.map(lambda name: fuzz(name, arguments.build, arguments.seconds), arguments.corpora)
        )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
