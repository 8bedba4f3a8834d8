"""Each is a model on disk, a request for it, and a check of the answer."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from inferry.v1.object_detector_pb2 import DetectRequest
from tests.bench.networks import NETWORKS
from tests.bench.serving.harness import PREDICT, BenchError, Load, check_agreement, port_of, save
from tests.bench.serving.tensors import CLIENTS, expected_output, predict
from tests.e2e import generated_models, wire
from tests.e2e.server_process import SHARED


@dataclass(frozen=True)
class Workload:
    model: Path
    method: str
    request: Path
    check: Callable

    def load_for(self, server, clients=CLIENTS, own_connections=False):
        self.check(server)
        return Load(port_of(server), self.method, [self.request], clients, own_connections)


def tensors(folder, name, file, **inputs):
    request, expected = wire.predict_request(name, **inputs), expected_output(file, inputs)
    return Workload(
        file if file.stem == name else file.parent,
        PREDICT,
        save(request, folder / "request"),
        lambda server: check_agreement(predict(server, request), expected),
    )


def small(folder):
    """A quarter of a GFLOP for 256 bytes, so that the calls themselves are what overload costs."""
    x = np.random.default_rng(0).standard_normal((1, 64, 1), np.float32)
    return tensors(folder, "small", generated_models.slow(folder / "small") / "model.onnx", x=x)


def _classifier(name, folder):
    onnx.save(NETWORKS[name](), folder / f"{name}.onnx")
    pixels = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    return tensors(folder, name, folder / f"{name}.onnx", pixels=pixels)


mobilenet = partial(_classifier, "mobilenet-v2")
resnet = partial(_classifier, "resnet-50")


def pictures(folder, **image_settings):
    """A 1800x1200 JPEG of a person, for YOLOX."""
    model = SHARED / "models/onnx/yolox-nano"
    if not model.is_dir():
        print(f"  Skipped: needs {model}")
        return None
    if image_settings:
        config = json.loads((model / "inferry.json").read_text())
        config["image"].update(image_settings)
        model = shutil.copytree(model, folder / model.name, copy_function=shutil.copyfile)
        (model / "inferry.json").write_text(json.dumps(config))
    picture = (SHARED / "images/Portrait_5.jpg").read_bytes()
    request = DetectRequest(model=model.name, images=[picture])

    def check(server):
        found = wire.object_detector(server).Detect(request).results[0].detections
        if "person" not in [each.class_name for each in found]:
            raise BenchError(f"the picture shows a person, but the server finds {found}")

    method = "/inferry.v1.ObjectDetector/Detect"
    return Workload(model, method, save(request, folder / "request"), check)
