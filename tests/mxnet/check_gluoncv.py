"""Compares Inferry with MXNet on GluonCV's exports, in the environment of requirements.txt.

    python -m tests.mxnet.check_gluoncv [MODEL...]

Weights are seeded, and detections are compared as sets. Each export runs with no config, and so
with open sizes, and again with a signature.json.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.mxnet import networks
from tests.mxnet.checkpoints import write_json
from tests.mxnet.mxnet_oracle import bind, export_gluoncv, use_plain_operators

INFERRY = networks.HERE.parents[1] / "build/bin/inferry"
MAX_ERROR = 1e-4
# The side of the input.
MODELS = {
    "ssd_512_resnet50_v1_voc": 256,
    "ssd_300_vgg16_atrous_voc": 300,
    "yolo3_darknet53_voc": 160,
    "center_net_resnet18_v1b_voc": 160,
    "faster_rcnn_resnet50_v1b_voc": 160,
    "faster_rcnn_fpn_resnet50_v1b_coco": 128,
}


def run_inferry(prefix, pixels):
    folder = prefix.parent
    np.save(folder / "data.npy", pixels)
    arguments = ["--input", f"data={folder}/data.npy", "--output-dir", folder]
    subprocess.run([INFERRY, "run", prefix, *arguments], check=True, stdout=subprocess.DEVNULL)
    return [np.load(folder / f"{i}.npy") for i in range(3)]


def check(name, folder):
    side = MODELS[name]
    prefix = export_gluoncv(name, side, folder)
    pixels = networks.picture(name, side, side)[None].astype(np.float32)
    expected = bind(prefix, {"data": pixels})()
    errors = [networks.set_error(run_inferry(prefix, pixels), expected)]
    signature = {"inputs": [{"data_name": "data", "data_shape": pixels.shape}]}
    write_json(folder / "signature.json", signature)
    errors.append(networks.set_error(run_inferry(prefix, pixels), expected))
    count = len(networks.detections_of(expected)[0])
    print(f"{name} at {side}: {count} detections, off by {errors[0]:.1e} and {errors[1]:.1e}")
    return all(error <= MAX_ERROR for error in errors)


def main():
    use_plain_operators()
    passed = []
    for name in sys.argv[1:] or MODELS:
        with tempfile.TemporaryDirectory() as folder:
            passed.append(check(name, Path(folder)))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
