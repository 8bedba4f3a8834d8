"""Records what sentence-transformers and transformers give for the cases in cases.py.

Needs the packages of `make torch`, and the hub or its cache:

    build/torch/bin/python -m tests.text.record_expected
"""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import transformers
from safetensors.numpy import load_file
from sentence_transformers import CrossEncoder, SentenceTransformer

from tests.text import cases


def rounded(values):
    return np.vectorize(lambda value: float(f"{value:.7g}"))(values).tolist()


def shapes_of(name, folder):
    """The weights' names and shapes, as transformers saves them."""
    config = cases.config_of(name)
    cases.write_json(folder / "config.json", config)
    architecture = getattr(transformers, config["architectures"][0])
    architecture(transformers.AutoConfig.from_pretrained(folder)).save_pretrained(folder)
    saved = load_file(folder / "model.safetensors")
    return {key: array.shape for key, array in saved.items() if array.dtype == np.float32}


def record_entities(model, texts):
    find = transformers.pipeline("token-classification", model, aggregation_strategy="first")
    rows = [
        [[e["entity_group"], e["start"], e["end"], rounded(e["score"])] for e in find(text)]
        for text in texts
    ]
    return {"texts": texts, "entities": rows}


def record_classes(model, config):
    classify = transformers.pipeline("text-classification", model, top_k=None, truncation=True)
    scores = [{c["label"]: c["score"] for c in classify([text])[0]} for text in cases.TEXTS]
    return {
        "classify": rounded([[row[label] for label in config.id2label.values()] for row in scores])
    }


def record(model, texts_with_entities):
    config = transformers.AutoConfig.from_pretrained(model)
    architecture = config.architectures[0]
    if architecture.endswith("ForTokenClassification"):
        return record_entities(model, texts_with_entities)
    if architecture.endswith("ForSequenceClassification") and config.num_labels > 1:
        return record_classes(model, config)
    if architecture.endswith("ForSequenceClassification"):
        pairs = [(cases.QUERY, text) for text in cases.TEXTS]
        return {"rerank": rounded(CrossEncoder(model).predict(pairs))}
    embedder = SentenceTransformer(model)
    found = {"embed": rounded(embedder.encode(cases.TEXTS, batch_size=1))}
    if embedder.prompts.get("query"):
        found["embed_query"] = rounded(embedder.encode(cases.TEXTS, prompt_name="query"))
    return found


def write(name, records):
    (cases.EXPECTED / name).write_bytes(gzip.compress(json.dumps(records).encode(), mtime=0))


@torch.no_grad()
def main():
    cases.EXPECTED.mkdir(exist_ok=True)
    shapes, seeded = {}, {}
    for name in cases.MODELS:
        with tempfile.TemporaryDirectory() as folder:
            shapes[name] = shapes_of(name, Path(folder) / "fresh")
            model = cases.write_model(name, Path(folder) / name, shapes[name])
            seeded[name] = record(str(model), cases.PLAIN_TEXTS)
    write("weight_shapes.json.gz", shapes)
    write("seeded.json.gz", seeded)
    texts = [
        cases.TEXTS[2],
        "Zoë Åkesson-Wojciechowska (🙂) works at Hugging Face, in São Paulo.",
        *cases.TEXTS[-2:],
    ]
    write("public.json.gz", {name: record(name, texts) for name in cases.PUBLIC_MODELS})


if __name__ == "__main__":
    main()
