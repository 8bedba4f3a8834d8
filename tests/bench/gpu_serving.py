"""Starts a server on a GPU with empty caches, and loads it. Every answer must be near the CPU's.

It needs only NumPy, and calls the Open Inference Protocol over loopback HTTP.
"""

import argparse
import contextlib
import http.client
import json
import os
import re
import struct
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests.bench import checkpoints, seeded_detector

# The relative L2 error of one picture's logits, or one text's embedding. For boxes, it is the
# difference in score, and in place as a part of the picture's side.
TOLERANCES = {"f32": 1e-4, "tf32": 1e-2, "f16": 1e-2, "bf16": 6e-2}
DETECTOR = "detector"
REQUESTS = 8
PATIENCE_SECONDS = 300


@contextlib.contextmanager
def serving(program, folder, *flags):
    """Gives the HTTP address."""
    ports = [f"--{name}-port=0" for name in ("grpc", "http", "metrics")]
    command = [program, folder / "model", "--cache-dir=none", *ports, *flags]
    settings = os.environ | {"INFERRY_KERNEL_CACHE": str(folder / "kernels")}
    log, deadline = folder / "log", time.monotonic() + PATIENCE_SECONDS
    with log.open("w") as file, subprocess.Popen(command, stderr=file, env=settings) as server:
        try:
            while not (ready := re.search(r"ready: .* HTTP on (\S+),", log.read_text())):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"The server did not start:\n{log.read_text()}")
                time.sleep(0.01)
            yield ready[1]
        finally:
            server.terminate()


def connect(address):
    return contextlib.closing(http.client.HTTPConnection(address, timeout=PATIENCE_SECONDS))


def bitmap(pixels):
    """A BMP file, for a width that is a multiple of 4."""
    height, width, _ = pixels.shape
    sizes = (54 + pixels.size, 54, 40, width, height, 1, 24)
    return struct.pack("<2sI4xIIiiHH24x", b"BM", *sizes) + pixels.tobytes()


def bytes_request(name, shape, data):
    return {"name": name, "datatype": "BYTES", "shape": shape}, struct.pack("<I", len(data)) + data


def picture_requests(folder):
    """Tensors, and files that the device resizes."""
    size = {"height": checkpoints.SIDE, "width": checkpoints.SIDE}
    settings = {"image_processor_type": "ViTImageProcessor", "size": size}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    for i, picture in enumerate(checkpoints.pictures(REQUESTS // 2)):
        port = {"name": "pixel_values", "datatype": "FP32", "shape": [1, *picture.shape]}
        yield port, picture.tobytes()
        pixels = np.clip(128 + 40 * picture[:, : 100 + 30 * i, :160], 0, 255).transpose(1, 2, 0)
        yield bytes_request("pixel_values", [1], bitmap(pixels.astype(np.uint8)))


def text_requests(_folder):
    """Of mixed lengths, so that hardly two packed batches are alike."""
    for i in range(REQUESTS):
        words = checkpoints.WORDS[100 * i :][: 3 + 4 * i * i]
        yield bytes_request("text", [1, 1], " ".join(words).encode())


def post(connection, path, body, headers):
    connection.request("POST", path, body, headers)
    reply = connection.getresponse()
    body = reply.read()
    if reply.status != 200:
        sys.exit(f"The server answers {reply.status}: {body.decode()}")
    return reply.headers, body


def detector_requests():
    """Files that the device letterboxes, and whose boxes it filters."""
    random = np.random.default_rng(1)
    return [bitmap(random.integers(256, size=(80 * i, 640, 3), dtype=np.uint8)) for i in (5, 6, 7)]


def detect(connection, file):
    return json.loads(post(connection, "/v1/models/model:detect", file, {})[1])["detections"]


def relative_error(values, expected):
    return np.linalg.norm(values - expected) / np.linalg.norm(expected)


def prepare(name, folder):
    """The requests, how to send one, and how to compare its answers."""
    if name == DETECTOR:
        seeded_detector.save(folder)
        return detector_requests(), detect, seeded_detector.error_between
    checkpoints.CHECKPOINTS[name]().save(folder)
    write = picture_requests if name in checkpoints.CLASSIFIERS else text_requests
    return list(write(folder)), infer, relative_error


def infer(connection, request):
    port, data = request
    port = port | {"parameters": {"binary_data_size": len(data)}}
    head = json.dumps({"inputs": [port], "parameters": {"binary_data_output": True}}).encode()
    length = "Inference-Header-Content-Length"
    headers, body = post(connection, "/v2/models/model/infer", head + data, {length: len(head)})
    start = int(headers[length])
    first = json.loads(body[:start])["outputs"][0]
    return np.frombuffer(body, np.float32, np.prod(first["shape"]), start)


def traffic(address, error_of, requests, options):
    """Each call's seconds and error."""
    end = time.monotonic() + options.seconds

    def client(first):
        calls = []
        with connect(address) as connection:
            while (start := time.monotonic()) < end:
                error = error_of(connection, (first + len(calls)) % requests)
                calls.append((time.monotonic() - start, error))
        return calls

    with ThreadPoolExecutor(options.clients) as pool:
        return np.concatenate(
            [calls for calls in pool.map(client, range(options.clients)) if calls]
        ).T


def measure(name, folder, options):
    """Whether every answer was right."""
    requests, ask, compare = prepare(name, folder / "model")
    with serving(options.server, folder) as address, connect(address) as connection:
        expected = [ask(connection, request) for request in requests]

    def error_of(connection, i):
        return compare(ask(connection, requests[i]), expected[i])

    flags = ["--context", options.context, "--precision", options.precision]
    start, is_right = time.monotonic(), True
    with serving(
        options.server, folder, *flags, f"--max-queue-ms={1000 * PATIENCE_SECONDS}"
    ) as address:
        print(f"{name}: ready after {time.monotonic() - start:.1f} s", flush=True)
        for title in ("from the cold start", "after a pause for tuning"):
            start = time.monotonic()
            seconds, errors = traffic(address, error_of, len(requests), options)
            median, p99 = 1e3 * np.percentile(seconds, [50, 99])
            print(
                f"  {title}: {len(seconds) / (time.monotonic() - start):.1f} a second, "
                f"median {median:.1f} ms, p99 {p99:.1f} ms, largest error {errors.max():.1e}",
                flush=True,
            )
            is_right &= bool(errors.max() <= TOLERANCES[options.precision])
            time.sleep(options.seconds if title.startswith("from") else 0)
    return is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    networks = [*checkpoints.CHECKPOINTS, DETECTOR]
    parser.add_argument("--server", default="build/bin/inferry-server", help="the program")
    parser.add_argument("--context", default="cuda:0")
    parser.add_argument("--networks", nargs="+", choices=networks, default=networks)
    parser.add_argument("--precision", choices=TOLERANCES, default="f16")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=20, help="of each turn, and between them")
    options = parser.parse_args()
    wrong = []
    for name in options.networks:
        with tempfile.TemporaryDirectory() as folder:
            if not measure(name, Path(folder), options):
                wrong.append(name)
    return f"These differ from the CPU: {', '.join(wrong)}" if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
