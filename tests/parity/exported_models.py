"""Compares Inferry with ONNX Runtime on networks exported by PyTorch. Not part of `make test`.

    python3 -m venv build/torch
    build/torch/bin/pip install torch torchvision transformers onnxscript -r requirements-dev.txt
    build/torch/bin/pip install ./clients/python
    build/torch/bin/python -m tests.parity.exported_models build/exports [NAME...]

Weights are seeded, except all-MiniLM-L6-v2's, which come from the hub. Exports are kept and reused.
A detector that takes one picture of rank 3 is also asked through a server's `Detect`.
"""

import argparse
import io
import json
import os
import shutil
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image

from tests.e2e.cli_process import cli
from tests.e2e.server_process import PATIENCE, ServerProcess
from tests.parity.runner import Refused, relative_l2, run, run_oracle

TOLERANCE = 1e-4


def pictures(*sizes):
    rng = np.random.default_rng(0)
    return [{"pixels": rng.random((n, 3, h, w), np.float32)} for n, h, w in sizes]


def one_picture(*sizes):
    return [{"pixels": feed["pixels"][0]} for feed in pictures(*((1, *size) for size in sizes))]


def sentences(*sizes):
    rng = np.random.default_rng(0)
    return [
        {
            "input_ids": rng.integers(1000, 20000, (n, length)),
            "attention_mask": (np.arange(length) < length - np.arange(n)[:, None]).astype(np.int64),
            "token_type_ids": np.zeros((n, length), np.int64),
        }
        for n, length in sizes
    ]


def calibrate(network, example):
    """Gives batch norms the statistics of their inputs, and no layer all-zero weights."""
    import torch

    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            module.reset_running_stats()
            module.train()
            module.weight.uniform_(0.3, 0.9)
            module.bias.normal_(0.2, 0.2)
    for parameter in network.parameters():
        if not parameter.any():
            parameter.normal_(0, 0.02)
    example = [each[None] if each.ndim == 3 else each for each in example]
    network(*(torch.cat([each, each.flip(-1), each.flip(-2)]) for each in example))
    network.eval()


def export(network, path, feeds, dynamo, opset):
    """Every axis whose size differs among `feeds` is left open."""
    import torch

    class Flat(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, *inputs):
            result = self.network(*([each] if each.ndim == 3 else each for each in inputs))
            result = result[0] if isinstance(result, list) else result
            return tuple(result.values()) if isinstance(result, dict) else result

    example = tuple(map(torch.from_numpy, feeds[0].values()))
    axes = {
        name: {
            axis: f"size{axis}"
            for axis in range(array.ndim)
            if len({feed[name].shape[axis] for feed in feeds}) > 1
        }
        for name, array in feeds[0].items()
    }
    open_axes = {"dynamic_axes": axes}
    if dynamo:
        shapes = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes.values())
        open_axes = {"dynamic_shapes": (shapes,)}
    flat = Flat().eval()
    torch.backends.mha.set_fastpath_enabled(False)  # The fused form has no export.
    with torch.no_grad():
        calibrate(flat, example)
        torch.onnx.export(
            flat,
            example,
            path,
            input_names=list(feeds[0]),
            dynamo=dynamo,
            opset_version=opset,
            **open_axes,
        )


def vision(name, dynamo=False, opset=17, **options):
    def make(path, feeds):
        import torch
        import torchvision

        torch.manual_seed(0)
        network = torchvision.models.get_model(name, **options)
        if name.startswith("retinanet"):
            # Its own seeding leaves every score at the prior, where rounding decides the order.
            for weights in network.head.classification_head.parameters():
                if weights.ndim == 4:
                    torch.nn.init.kaiming_normal_(weights)
        export(network, path, feeds, dynamo, opset)

    return make


def transformer(kind, dynamo=False, opset=17, **options):
    def make(path, feeds):
        import torch
        import transformers

        torch.manual_seed(0)
        model = getattr(transformers, kind)
        export(model(model.config_class(**options)), path, feeds, dynamo, opset)

    return make


def download(repository):
    def make(path, _feeds):
        import huggingface_hub

        shutil.copyfile(huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"), path)

    return make


ANY_SIZE = pictures((2, 224, 224), (1, 161, 200))
ANY_BATCH = pictures((2, 224, 224), (1, 224, 224))
ANY_PICTURE = one_picture((320, 320), (240, 300))
ANY_LENGTH = sentences((2, 16), (1, 37))
SMALL_BERT = {"num_hidden_layers": 2, "use_cache": False}
DETECTOR = {"weights_backbone": None, "num_classes": 5}

MODELS = {
    "resnet18": (vision("resnet18"), ANY_SIZE),
    "resnet50": (vision("resnet50"), ANY_BATCH),
    "mobilenet_v2": (vision("mobilenet_v2"), ANY_SIZE),
    "vit_b_16": (vision("vit_b_16"), ANY_BATCH),
    "all-MiniLM-L6-v2": (download("Xenova/all-MiniLM-L6-v2"), ANY_LENGTH),
    "resnet18-dynamo": (vision("resnet18", True, 18), ANY_SIZE),
    "efficientnet_b0": (vision("efficientnet_b0", opset=11), ANY_SIZE),
    "shufflenet_v2": (vision("shufflenet_v2_x0_5", opset=9), ANY_SIZE),
    "mobilenet_v3-dynamo": (vision("mobilenet_v3_small", True, 20), ANY_SIZE),
    "convnext_tiny": (vision("convnext_tiny", opset=13), ANY_SIZE),
    "swin_t": (vision("swin_t"), ANY_BATCH),
    "lraspp": (vision("lraspp_mobilenet_v3_large", opset=11, **DETECTOR), ANY_SIZE),
    "regnet_y_800mf": (vision("regnet_y_800mf"), ANY_SIZE),
    "deeplabv3": (vision("deeplabv3_resnet50", **DETECTOR), ANY_SIZE),
    "ssdlite": (vision("ssdlite320_mobilenet_v3_large", **DETECTOR), ANY_PICTURE),
    "retinanet": (vision("retinanet_resnet50_fpn", min_size=320, **DETECTOR), ANY_PICTURE),
    "faster_rcnn": (vision("fasterrcnn_mobilenet_v3_large_320_fpn", **DETECTOR), ANY_PICTURE),
    "bert": (transformer("BertModel", opset=14, **SMALL_BERT), ANY_LENGTH),
    "bert-dynamo": (transformer("BertModel", True, 18, **SMALL_BERT), ANY_LENGTH),
    "bert-dynamo-opset23": (transformer("BertModel", True, 23, **SMALL_BERT), ANY_LENGTH),
    "vit-dynamo": (transformer("ViTModel", True, 20, num_hidden_layers=2), ANY_BATCH),
}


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


def compare_speed(path, feed, rounds=5, seconds=1):
    """In alternating turns on every core: both median times, and the rounds' ratios."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    session.run(None, feed)
    times = []
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--seconds", seconds, "--json"]
        for name, array in feed.items():
            np.save(f"{folder}/{name}.npy", array)
            flags += ["--input", f"{name}={folder}/{name}.npy"]
        for _ in range(rounds):
            ours = json.loads(cli("bench", path, *flags).stdout)["latency_ms"]["p50"]
            runs = []
            while sum(runs) < seconds:
                runs.append(timeit.timeit(lambda: session.run(None, feed), number=1))
            times.append((ours, 1000 * np.median(runs)))
    ours, theirs = np.transpose(times)
    low, middle, high = np.percentile(theirs / ours, [0, 50, 100])
    both = f"{np.median(ours):.0f} ms beside {np.median(theirs):.0f} ms"
    return f"{both}: {middle:.2f}x ({low:.2f} to {high:.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--context", default="cpu")
    parser.add_argument("--time", action="store_true", help="also time both at batch 1")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    agreed = True
    for name in arguments.names or MODELS:
        make, feeds = MODELS[name]
        path = arguments.folder / f"{name}.onnx"
        if not path.exists():
            make(path, feeds)
        try:
            error = compare(path, feeds, arguments.context)
            if feeds is ANY_PICTURE:
                error = max(error, compare_detections(path, feeds[-1]["pixels"]))
            first = {key: x if x.ndim == 3 else x[:1] for key, x in feeds[0].items()}
            speed = compare_speed(path, first) if arguments.time else ""
            print(f"{name:24} {error:.1e}  {speed}", flush=True)
            agreed &= bool(error <= TOLERANCE)
        except Refused as refusal:
            print(f"{name:24} {refusal}", flush=True)
            agreed = False
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
