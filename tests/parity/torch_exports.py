"""Networks as PyTorch exports them. Weights are seeded, except all-MiniLM-L6-v2's.

    build/torch/bin/python -m tests.parity.torch_exports NAME

writes one into build/exports. Only making them needs PyTorch, which `make torch` installs.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "build/exports"
PYTHON = ROOT / "build/torch/bin/python"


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


def exported(name):
    """The path of one of MODELS, which is exported once and kept."""
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        if not PYTHON.exists():
            raise FileNotFoundError(f"exporting {name} needs `make torch`")
        subprocess.run([PYTHON, "-m", __name__, name], cwd=ROOT, stdout=sys.stderr, check=True)
    return path


def _write(name):
    make, feeds = MODELS[name]
    FOLDER.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=FOLDER) as work:
        make(Path(work, f"{name}.onnx"), feeds)
        # The graph goes last, after any file of its weights.
        for file in sorted(Path(work).iterdir(), reverse=True):
            file.rename(FOLDER / file.name)


if __name__ == "__main__":
    _write(sys.argv[1])
