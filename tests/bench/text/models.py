"""The encoders: a folder for the servers, and graphs for ONNX Runtime."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import huggingface_hub

from tests.bench.text import onnx_runtime, peers, texts
from tests.e2e.server_process import BIN, ROOT

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_EXPORT = "Xenova/all-MiniLM-L6-v2"
BASE = "sentence-transformers/all-mpnet-base-v2"
TORCH = ROOT / "build/torch/bin/python"
CALIBRATION_TEXTS, CALIBRATION_SEED = 128, 2


class Model(NamedTuple):
    folder: Path
    graphs: dict[str, Path]


def _download(name):
    files = ["*.json", "vocab.txt", "model.safetensors"]
    return Path(
        huggingface_hub.snapshot_download(name, allow_patterns=files, ignore_patterns="onnx/*")
    )


def _kept(name, write):
    """A file that is written once."""
    file = peers.FOLDER / name
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        unfinished = file.with_stem("unfinished")
        write(unfinished)
        unfinished.rename(file)
    return file


def _graphs(name, plain):
    fused = _kept(f"{name}-fused.onnx", lambda file: onnx_runtime.fuse(plain, file))
    return {"plain": plain, "fused": fused}


def minilm():
    plain = Path(huggingface_hub.hf_hub_download(MINILM_EXPORT, "onnx/model.onnx"))
    return Model(_download(MINILM), _graphs("minilm", plain))


def base():
    folder = _download(BASE)

    def export(file):
        peers.require(TORCH)
        subprocess.check_call([TORCH, "-m", "tests.bench.text.export", folder, file], cwd=ROOT)

    return Model(folder, _graphs("mpnet", _kept("mpnet.onnx", export)))


def quantize(model, work):
    """The new folder, and the command's report."""
    file, folder = work / "calibration.txt", work / "int8"
    file.write_text("\n".join(texts.generate(CALIBRATION_TEXTS, CALIBRATION_SEED)))
    words = [BIN / "inferry", "quantize", model.folder, "--calibration", file, "--output", folder]
    return folder, subprocess.check_output(words, text=True)
