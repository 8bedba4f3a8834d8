"""From a JPEG to YOLOX boxes, against Triton."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from inferry.v1.object_detector_pb2 import DetectRequest
from tests.bench.serving.harness import (
    CORES,
    BenchError,
    Load,
    port_of,
    program,
    race,
    rates,
    read_line,
    report,
    save,
)
from tests.e2e import wire
from tests.e2e.server_process import BIN, SHARED, ServerProcess

HERE = Path(__file__).parent
MODEL = SHARED / "models/onnx/yolox-nano"
PICTURE = SHARED / "images/Portrait_5.jpg"  # 1800x1200 and on its side, with a person in it.
PEER_ENVIRONMENT = BIN.parent / "serving-peer"
CLIENTS = 8 * CORES
# OpenCV's resize does not average, which moves a small object's score.
SCORE_TOLERANCE = 0.05


def peer_python():
    requirements = HERE / "peer-requirements.txt"
    python, installed = PEER_ENVIRONMENT / "bin/python", PEER_ENVIRONMENT / requirements.name
    if not installed.exists() or installed.read_text() != requirements.read_text():
        print(f"Installing the peer into {PEER_ENVIRONMENT}", flush=True)
        subprocess.check_call([sys.executable, "-m", "venv", PEER_ENVIRONMENT])
        subprocess.check_call([python, "-m", "pip", "install", "--quiet", "-r", requirements])
        installed.write_text(requirements.read_text())
    return python


def check_boxes(answer, theirs):
    """The same objects, with corners within 1% of the longer side."""
    ours = [
        (d.class_id, d.probability, d.box.x_min, d.box.y_min, d.box.x_max, d.box.y_max)
        for d in answer.detections
    ]
    tolerance = [0, SCORE_TOLERANCE, *[max(answer.width, answer.height) / 100] * 4]
    if not ours or len(ours) != len(theirs) or (abs(np.subtract(ours, theirs)) > tolerance).any():
        raise BenchError(f"Inferry finds {ours}, but the peer finds {theirs}")


def measure(folder, arguments):
    if not MODEL.is_dir():
        print(f"  Skipped: needs {MODEL}")
        return
    request = DetectRequest(model=MODEL.name, images=[PICTURE.read_bytes()])
    with (
        ServerProcess(MODEL) as server,
        program(peer_python(), HERE / "peer.py", *MODEL.glob("*.onnx"), PICTURE, folder) as process,
    ):
        peer = json.loads(read_line(process))
        answer = wire.object_detector(server).Detect(request).results[0]
        best = {}
        for tried in peer["trials"]:
            check_boxes(answer, tried["requests"][0]["boxes"])
            files = [request["file"] for request in tried["requests"]]
            method = "/inference.GRPCInferenceService/ModelInfer"
            load = Load(peer["port"], method, files, CLIENTS)
            entry = (load(arguments.seconds / 2).rate, tried["setting"], load)
            best[tried["decoder"]] = max(
                entry, best.get(tried["decoder"], entry), key=lambda e: e[0]
            )
        method = "/inferry.v1.ObjectDetector/Detect"
        inferry = Load(port_of(server), method, [save(request, folder / "request")], CLIENTS)
        inferry(arguments.seconds)
        contestants = [inferry, *(load for _, _, load in best.values())]
        ours, *theirs = map(rates, race(contestants, arguments.rounds, arguments.seconds))
    report("Inferry", ours, "a second")
    for (decoder, (_, setting, _)), peer_rates in zip(best.items(), theirs, strict=True):
        report(f"Triton, {decoder}, {setting}", peer_rates, "a second")
        report("  Inferry's speed against it", ours / peer_rates, "x", 2)
