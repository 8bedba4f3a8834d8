"""Records what Ultralytics' own predictors give for the cases in cases.py.

Needs ultralytics, onnx, onnxruntime, onnxslim and litert-torch, in an environment of their own:

    python -m tests.yolo.record_expected FOLDER [NAME...]

The real exports, which have seeded weights, are left in FOLDER. With INFERRY_YOLO_EXPORTS set to
it, test_yolo_exports.py serves them too. With names, the other cases stay as they are.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
import ultralytics
from ultralytics.nn.backends.base import BaseBackend

from tests.yolo import cases


def library_class(network):
    return ultralytics.RTDETR if network.startswith("rtdetr") else ultralytics.YOLO


def spread_scores(model, pictures):
    """So that some boxes pass, and none is so sure that it ties with another."""

    def rescale(layer, _inputs, logits):
        mean, scale = logits.mean((0, 2, 3)), 0.5 / logits.std((0, 2, 3))
        layer.weight *= scale[:, None, None, None]
        layer.bias.copy_((layer.bias - mean) * scale - 2)

    layers = [
        m
        for m in model.modules()
        if isinstance(m, torch.nn.Conv2d) and m.out_channels == cases.CLASSES
    ]
    hooks = [layer.register_forward_hook(rescale) for layer in layers]
    model.eval()(pictures)
    for hook in hooks:
        hook.remove()


def seeded(network, size, path):
    """Saves a checkpoint whose outputs vary with the picture, as an untrained one's hardly do."""
    torch.manual_seed(0)
    wrapper = library_class(network)(f"{network}.yaml")
    model = type(wrapper.model)(f"{network}.yaml", nc=cases.CLASSES, verbose=False)
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.constant_(module.weight, 0.5)
            module.train()
        else:
            module.training = False
        if isinstance(module, torch.nn.Conv2d | torch.nn.Linear) and (
            module.weight.shape[0] == cases.CLASSES
        ):
            torch.nn.init.normal_(module.weight, std=1.5 / module.weight[0].numel() ** 0.5)
            torch.nn.init.constant_(module.bias, 0 if "linear" in name else -3)
    with torch.no_grad():
        # With grey margins, as its pictures have.
        pictures = torch.rand(12, 3, *size)
        pictures[:4, :, :20] = pictures[:4, :, -21:] = 114 / 255
        pictures[4:8, :, :, :35] = pictures[4:8, :, :, -35:] = 114 / 255
        model(pictures)
        if wrapper.task in cases.EXTRA_VALUES:
            spread_scores(model, pictures)
    model.names = {i: f"thing {i}" for i in range(cases.CLASSES)}
    torch.save({"model": model.eval(), "train_args": {"task": wrapper.task}}, path)
    return library_class(network)(path)


def export(network, arguments, folder):
    """Its path, which is the only file in `folder`."""
    for path in folder.glob("model.*"):
        return path
    folder.mkdir(parents=True, exist_ok=True)
    arguments = {"format": "onnx", "imgsz": cases.SIZE, **arguments}
    checkpoint = folder / "model.pt"
    path = Path(seeded(network, arguments["imgsz"], checkpoint).export(**arguments))
    checkpoint.unlink()
    return path


def answers(network, path, size, pictures, task=None):
    """For each picture, the probabilities; or the number of boxes, and the best and last ones."""
    model = library_class(network)(path, **({"task": task} if task not in (None, "detect") else {}))
    options = {"imgsz": size, "retina_masks": True, "verbose": False}
    recorded = []
    for rgb in pictures:
        (found,) = model.predict(np.ascontiguousarray(rgb[..., ::-1]), **options)
        if found.probs is not None:
            recorded.append({"probabilities": found.probs.data.double().numpy().round(5).tolist()})
            continue
        rows = (found.obb if found.obb is not None else found.boxes).data.double().numpy()
        shapes = {}
        if found.obb is not None:
            rows = np.c_[found.obb.xyxy.double().numpy(), rows[:, 5:]]
            shapes["polygons"] = (
                found.obb.xyxyxyxy[: cases.KEPT_SHAPES].double().numpy().round(3).tolist()
            )
        if found.keypoints is not None:
            shapes["keypoints"] = (
                found.keypoints.data[: cases.KEPT_SHAPES].double().numpy().round(3).tolist()
            )
        if found.masks is not None:
            shapes["masks"] = [
                cases.run_lengths(m) for m in found.masks.data[: cases.KEPT_SHAPES].numpy()
            ]
        rows = rows.round(4).tolist()
        recorded.append(
            {"count": len(rows), "best": rows[: cases.KEPT_ROWS], "last": rows[-1:], **shapes}
        )
    return recorded, model.predictor


def stand_in_answers(network, described, size):
    with tempfile.TemporaryDirectory() as scratch:
        path = cases.write_stand_in(described, Path(scratch) / "stand-in")
        return answers(network, path, size, cases.PICTURES, described["metadata"]["task"])[0]


def record(name, folder):
    network, arguments = cases.EXPORTS[name]
    size = arguments.get("imgsz", cases.SIZE)
    path = export(network, arguments, folder / name)
    resizes = "cls" in network or "rtdetr" in network
    pictures = [cases.noise(*size[::-1])] if resizes else cases.pictures_of_size(*size)
    real, predictor = answers(network, path, size, pictures)
    output = predictor.model(torch.zeros(1, 3, *size))
    metadata = BaseBackend.read_metadata(path)
    described = {
        "suffix": path.suffix,
        "metadata": {k: v for k, v in metadata.items() if k not in ("date", "docs", "license")},
        "input": [1, 3, *size],
        "output": list((output[0] if isinstance(output, list) else output).shape),
    }
    sizes = [picture.shape[1::-1] for picture in pictures]
    return {
        **described,
        "stand_in": stand_in_answers(network, described, size),
        "real": real,
        "real_pictures": sizes,
    }


def main():
    records = json.loads(cases.EXPECTED.read_text())
    for name in sys.argv[2:] or [*cases.EXPORTS, *cases.CONVERTED]:
        if name in cases.EXPORTS:
            records[name] = record(name, Path(sys.argv[1]))
            continue
        source, has_channels_last = cases.CONVERTED[name]
        described = cases.converted(records[source], has_channels_last)
        answered = stand_in_answers(cases.EXPORTS[source][0], described, cases.SIZE)
        records[name] = {**described, "stand_in": answered}
    lines = [f'"{name}": {json.dumps(record)}' for name, record in records.items()]
    cases.EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
