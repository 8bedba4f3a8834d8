"""Other servers, on loopback. Each function starts one, and gives a client for each setting."""

import contextlib
import os
import shutil
import socket
import subprocess
import time

from tests.bench.serving.harness import CORES, BenchError
from tests.bench.text.load import OpenAi
from tests.e2e.server_process import PATIENCE, ROOT, http_get

FOLDER = ROOT / "build/text-peers"
PYTHON_BIN = FOLDER / "infinity/bin"
LLAMA = FOLDER / "llama/bin/llama-server"
# Slots, which are the texts in a batch, and flash attention.
LLAMA_SETTINGS = [(1, "on"), (1, "off"), (4, "on"), (4, "off")]
# The engine, and the texts in a batch.
INFINITY_SETTINGS = [("optimum", 1), ("optimum", 2), ("optimum", 4), ("torch", 8), ("torch", 32)]


class MissingError(BenchError):
    pass


def require(*programs):
    for program in programs:
        if not program.exists():
            path = program.relative_to(ROOT)
            raise MissingError(f"there is no {path}; `make bench-text` with no BENCH installs it")


def _is_ready(address):
    try:
        return http_get(address, "/health")[0] == 200
    except OSError:
        return False


@contextlib.contextmanager
def _serve(words, work, cwd=None):
    """Gives the address once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")} | {
        "DO_NOT_TRACK": "1",
        "ORT_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(work / "hub"),
        "INFINITY_HOME": str(work / "infinity"),
    }
    words = [str(word) for word in [*words, "--host", "127.0.0.1", "--port", port]]
    address, log = f"127.0.0.1:{port}", work / f"{port}.log"
    with log.open("wb") as file:
        process = subprocess.Popen(words, stdout=file, stderr=file, env=environment, cwd=cwd)
    try:
        deadline = time.monotonic() + PATIENCE
        while not _is_ready(address):
            if process.poll() is not None or time.monotonic() > deadline:
                raise MissingError(f"it did not start:\n{log.read_text(errors='replace')[-3000:]}")
            time.sleep(0.1)
        yield address
    finally:
        process.kill()
        process.wait()


def llama(stack, model, work):
    require(LLAMA, PYTHON_BIN / "python")
    file = work / "model.gguf"
    writer = [PYTHON_BIN / "python", "-m", "tests.bench.text.write_gguf"]
    subprocess.check_call([*writer, model.folder, file], cwd=ROOT)
    clients = {}
    for slots, flash in LLAMA_SETTINGS:
        words = [LLAMA, "--model", file, "--embeddings", "--offline", "--no-ui", "--log-disable"]
        words += ["--threads", CORES, "--parallel", slots, "--ctx-size", 512 * slots]
        words += ["--flash-attn", flash, "--cache-ram", 0, "--no-cache-prompt"]
        address = stack.enter_context(_serve(words, work))
        clients[f"--parallel {slots} --flash-attn {flash}"] = OpenAi(address, "llama.cpp")
    return clients


def infinity(stack, model, work):
    require(PYTHON_BIN / "infinity_emb")
    folder = shutil.copytree(model.folder, work / "model")
    shutil.copy(model.graphs["plain"], folder / "model.onnx")
    words = [PYTHON_BIN / "infinity_emb", "v2", "--device", "cpu", "--dtype", "float32"]
    words += ["--pooling-method", "mean", "--no-model-warmup", "--log-level", "warning"]
    words += ["--url-prefix", "/v1"]
    for engine, batch in INFINITY_SETTINGS:
        # Optimum finds a local graph only when infinity-emb gives it a bare file name.
        words += ["--model-id", ".", "--served-model-name", f"{engine}-{batch}"]
        words += ["--engine", engine, "--batch-size", batch]
    address = stack.enter_context(_serve(words, work, folder))
    return {
        f"--engine {engine} --batch-size {batch}": OpenAi(address, f"{engine}-{batch}")
        for engine, batch in INFINITY_SETTINGS
    }
