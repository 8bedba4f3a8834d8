"""From a JPEG to YOLOX boxes, against Triton."""

import json
import shutil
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


def with_image_settings(copy, **settings):
    """Copies the model to that folder."""
    copy.mkdir()
    for file in MODEL.iterdir():
        shutil.copyfile(file, copy / file.name)
    config = json.loads((copy / "inferry.json").read_text())
    config["image"].update(settings)
    (copy / "inferry.json").write_text(json.dumps(config))
    return copy


def measure(folder, arguments):
    if not MODEL.is_dir():
        print(f"  Skipped: needs {MODEL}")
        return
    # By the peer's names. With a full decode, Inferry's pixels are Pillow's, or within one level
    # of OpenCV's.
    downscaling = with_image_settings(folder / "downscaling", jpeg_downscale=True)
    models = {
        "Pillow, full decode": MODEL,
        "OpenCV, full decode": with_image_settings(folder / "plain", filter="plain_bilinear"),
        "Pillow, downscaling": downscaling,
        "OpenCV, downscaling": downscaling,
    }
    requests = {
        work: DetectRequest(model=model.name, images=[PICTURE.read_bytes()])
        for work, model in models.items()
    }
    with (
        ServerProcess(*dict.fromkeys(models.values())) as server,
        program(peer_python(), HERE / "peer.py", *MODEL.glob("*.onnx"), PICTURE, folder) as process,
    ):
        peer = json.loads(read_line(process))
        answers = [wire.object_detector(server).Detect(r).results[0] for r in requests.values()]
        best = {}
        for tried in peer["trials"]:
            for answer in answers:
                check_boxes(answer, tried["requests"][0]["boxes"])
            files = [request["file"] for request in tried["requests"]]
            method = "/inference.GRPCInferenceService/ModelInfer"
            load = Load(peer["port"], method, files, CLIENTS)
            entry = (load(arguments.seconds / 2).rate, tried["setting"], load)
            best[tried["decoder"]] = max(
                entry, best.get(tried["decoder"], entry), key=lambda e: e[0]
            )
        method = "/inferry.v1.ObjectDetector/Detect"
        contestants = []
        for decoder, (_, _, load) in best.items():
            file = save(requests[decoder], folder / f"{models[decoder].name}.request")
            inferry = Load(port_of(server), method, [file], CLIENTS)
            inferry(arguments.seconds)
            contestants += [inferry, load]
        results = map(rates, race(contestants, arguments.rounds, arguments.seconds))
    for decoder, (_, setting, _) in best.items():
        ours, theirs = next(results), next(results)
        report(f"Inferry, as {decoder}", ours, "a second")
        report(f"Triton, {decoder}, {setting}", theirs, "a second")
        report("  Inferry's speed against it", ours / theirs, "x", 2)
