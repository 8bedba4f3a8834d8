"""Compares Inferry with ONNX Runtime on networks exported by PyTorch. Not part of `make test`.

    make build torch
    .venv/bin/python -m tests.parity.exported_models [NAME...]

A detector that takes one picture of rank 3 is also asked through a server's `Detect`.
"""

import argparse
import io
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tests.e2e.server_process import PATIENCE, ServerProcess
from tests.parity.runner import Refused, relative_l2, run, run_oracle
from tests.parity.torch_exports import ANY_PICTURE, MODELS, exported

TOLERANCE = 1e-4


def in_order_of(expected, outputs):
    """A detector's rows, each at the place of the nearest expected one: scores that are one
    rounding apart may come in either order."""
    ours, theirs = np.column_stack(outputs), np.column_stack(expected)
    nearest = np.abs(ours[:, None] - theirs).sum(-1).argmin(0)
    assert sorted(nearest) == list(range(len(ours)))
    return [output[nearest] for output in outputs]


def compare(path, feeds, context):
    """The largest relative L2 error over `feeds`."""
    errors = []
    for feed in feeds:
        outputs, expected = run(path, feed, context, timeout=1800), run_oracle(path, feed)
        if feeds is ANY_PICTURE:
            outputs = in_order_of(expected, outputs)
        errors.append(relative_l2(outputs, expected))
    return max(errors)


def compare_detections(path, pixels):
    """The relative L2 error of the boxes that `Detect` gives for `pixels` as a PNG file."""
    import inferry

    levels = (pixels * 255).astype(np.uint8)
    outputs = run_oracle(path, {"pixels": levels / np.float32(255)})
    # Boxes have two axes, and labels are integers.
    scores, labels, boxes = sorted(outputs, key=lambda output: (output.ndim, output.dtype.kind))
    file = io.BytesIO()
    Image.fromarray(levels.transpose(1, 2, 0)).save(file, "PNG")
    detector = {"head": "boxes_scores_labels", "box_units": "input_pixels", "min_score": 1e-6}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) / "detector"
        folder.mkdir()
        shutil.copy(path, folder)
        config = {"image": {"std": 255}, "detector": detector}
        (folder / "inferry.json").write_text(json.dumps(config))
        with (
            ServerProcess(folder) as server,
            inferry.Client(server.address, timeout=PATIENCE) as client,
        ):
            found = client.detect("detector", file.getvalue(), top_k=len(scores))
    assert len(scores) > 0
    assert sorted(each.class_id for each in found) == sorted(labels)
    ours = np.array([[each.probability, *each.box] for each in found], np.float32)
    theirs = np.column_stack([scores, boxes])
    nearest = np.abs(ours[:, None] - theirs).sum(-1).argmin(0)
    assert [found[i].class_id for i in nearest] == list(labels)
    return relative_l2([ours[nearest, 0], ours[nearest, 1:]], [scores, boxes])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--context", default="cpu")
    arguments = parser.parse_args()
    agreed = True
    for name in arguments.names or MODELS:
        path, (_, feeds) = exported(name), MODELS[name]
        try:
            error = compare(path, feeds, arguments.context)
            if feeds is ANY_PICTURE:
                error = max(error, compare_detections(path, feeds[-1]["pixels"]))
            print(f"{name:24} {error:.1e}", flush=True)
            agreed &= bool(error <= TOLERANCE)
        except Refused as refusal:
            print(f"{name:24} {refusal}", flush=True)
            agreed = False
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
