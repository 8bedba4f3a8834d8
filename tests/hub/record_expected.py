"""Records what transformers gives for the cases in cases.py.

Needs torch, transformers, timm and scikit-image, and the hub or its cache:

    python -m tests.hub.record_expected
"""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import skimage.data
import timm
import torch
import transformers
from PIL import Image
from safetensors.numpy import load_file

from tests.hub import cases
from tests.vision.pictures import noise


def rounded(values):
    return [float(f"{value:.7g}") for value in np.ravel(values)]


def record_checkpoint(config, folder):
    """The weights' names and shapes as transformers saves them, and the seeded model's outputs."""
    (folder / "config.json").write_text(json.dumps(config))
    architecture = getattr(transformers, config["architectures"][0])
    architecture(transformers.AutoConfig.from_pretrained(folder)).save_pretrained(folder)
    saved = load_file(folder / "model.safetensors")
    shapes = {name: array.shape for name, array in saved.items() if array.dtype == np.float32}
    cases.write_checkpoint(folder, config, shapes)
    inputs = {name: torch.from_numpy(a) for name, a in cases.network_inputs(config).items()}
    outputs = architecture.from_pretrained(folder).eval()(**inputs)
    names = ("logits", "pred_boxes", "pooler_output")
    return shapes, [rounded(outputs[name]) for name in names if name in outputs]


def record_processor(config, folder):
    (folder / "preprocessor_config.json").write_text(json.dumps(config))
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    pictures = [Image.fromarray(noise(*size)) for size in cases.PICTURE_SIZES]
    prepared = [processor(picture, return_tensors="np")["pixel_values"] for picture in pictures]
    return [{"shape": p.shape, "samples": rounded(cases.samples(p))} for p in prepared]


def record_public_model(name):
    """For each photograph, rows of label, probability and, from a detector, box."""
    processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    config = transformers.AutoConfig.from_pretrained(name)
    model = getattr(transformers, config.architectures[0]).from_pretrained(name).eval()
    answers = {}
    for photograph in cases.PHOTOGRAPHS:
        pixels = getattr(skimage.data, photograph)()
        outputs = model(**processor(Image.fromarray(pixels), return_tensors="pt"))
        if "pred_boxes" in outputs:
            (found,) = processor.post_process_object_detection(outputs, 0.5, [pixels.shape[:2]])
            boxes = found["boxes"].numpy().clip(0, pixels.shape[1::-1] * 2)
            rows = zip(found["labels"], found["scores"], boxes, strict=True)
        else:
            best = outputs.logits[0].softmax(0).topk(5)
            rows = zip(best.indices, best.values, [[]] * 5, strict=True)
        listed = [[config.id2label[int(i)], *rounded([p, *box])] for i, p, box in rows]
        answers[photograph] = sorted(listed, key=lambda row: -row[1])
    return answers


def record_public_embedder(name):
    """For each photograph, its vector, and from a classifier the best ids and probabilities."""
    answers = {}
    if name.startswith("timm/"):
        model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
        prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    else:
        model = transformers.AutoModel.from_pretrained(name).eval()
        prepare = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
    for photograph in cases.PHOTOGRAPHS:
        picture = Image.fromarray(getattr(skimage.data, photograph)())
        if name.startswith("timm/"):
            vector = model.forward_head(model.forward_features(prepare(picture)[None]), True)
            best = model.fc(vector)[0].softmax(0).topk(5)
            classes = list(zip(best.indices.tolist(), rounded(best.values), strict=True))
        else:
            vector, classes = model(**prepare(picture, return_tensors="pt")).pooler_output, []
        answers[photograph] = {"vector": rounded(vector), "classes": classes}
    return answers


def write(name, records):
    lines = ",\n".join(
        f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in records.items()
    )
    (cases.EXPECTED / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


def record_each(record, configs):
    records = {}
    for name, config in configs.items():
        with tempfile.TemporaryDirectory() as folder:
            records[name] = record(config, Path(folder))
    return records


@torch.no_grad()
def main():
    cases.EXPECTED.mkdir(exist_ok=True)
    write("processors", record_each(record_processor, cases.PROCESSORS))
    checkpoints = record_each(record_checkpoint, cases.CHECKPOINTS)
    write("checkpoints", {name: outputs for name, (_, outputs) in checkpoints.items()})
    shapes = json.dumps({name: shapes for name, (shapes, _) in checkpoints.items()})
    (cases.EXPECTED / "weight_shapes.json.gz").write_bytes(gzip.compress(shapes.encode(), mtime=0))
    write("public_models", {name: record_public_model(name) for name in cases.PUBLIC_MODELS})
    write(
        "public_embedders", {name: record_public_embedder(name) for name in cases.PUBLIC_EMBEDDERS}
    )


if __name__ == "__main__":
    main()
