"""Standard networks with seeded weights, as Hugging Face folders. Needs only NumPy."""

import json
import struct
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

CLASSES = 1000
SIDE = 224
TOKENS = 128
VOCABULARY = 30522
WORDS = [f"w{i}" for i in range(1000)]


@dataclass
class Checkpoint:
    config: dict
    weights: dict = field(default_factory=dict)
    random: np.random.Generator = field(default_factory=partial(np.random.default_rng, 0))

    def noise(self, name, shape, deviation, mean=0.0):
        self.weights[name] = self.random.standard_normal(shape, np.float32) * deviation + mean

    def linear(self, name, *shape):
        self.noise(f"{name}.weight", shape, float(np.prod(shape[1:])) ** -0.5)
        self.noise(f"{name}.bias", shape[0], 0.1)

    def norm(self, name, width):
        self.noise(f"{name}.weight", width, 0.1, mean=1.0)
        self.noise(f"{name}.bias", width, 0.1)

    def conv_and_norm(self, name, filters, depth, size, gain=2.0):
        """A gain of 2 keeps the variance through a ReLU."""
        deviation = (gain / depth / size**2) ** 0.5
        self.noise(f"{name}.convolution.weight", (filters, depth, size, size), deviation)
        self.norm(f"{name}.normalization", filters)
        self.noise(f"{name}.normalization.running_mean", filters, 0.1)
        self.noise(f"{name}.normalization.running_var", filters, 0.1, mean=1.0)

    def inputs(self, batch):
        """By name, as Inferry takes them."""
        return (
            texts(batch)
            if self.config["model_type"] == "bert"
            else {"pixel_values": pictures(batch)}
        )

    def save(self, folder: Path):
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps(self.config))
        if self.config["model_type"] == "bert":
            special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
            (folder / "vocab.txt").write_text("\n".join(special + WORDS))
        entries, offset = {}, 0
        for name, array in self.weights.items():
            span = [offset, offset + array.nbytes]
            entries[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": span}
            offset += array.nbytes
        header = json.dumps(entries).encode()
        header += b" " * (-len(header) % 8)
        with open(folder / "model.safetensors", "wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            for array in self.weights.values():
                array.tofile(file)


def resnet(depths=(3, 4, 6, 3)):
    model = Checkpoint({"model_type": "resnet", "layer_type": "bottleneck", "depths": depths})
    channels = 64
    model.conv_and_norm("resnet.embedder.embedder", channels, 3, 7)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            name = f"resnet.encoder.stages.{stage}.layers.{block}"
            if block == 0:
                model.conv_and_norm(f"{name}.shortcut", 4 * width, channels, 1, gain=1.0)
            model.conv_and_norm(f"{name}.layer.0", width, channels, 1)
            model.conv_and_norm(f"{name}.layer.1", width, width, 3)
            model.conv_and_norm(f"{name}.layer.2", 4 * width, width, 1, gain=0.25)
            channels = 4 * width
    model.linear("classifier.1", CLASSES, channels)
    return model


def vit(depth=12, width=768, heads=12, patch=16):
    model = Checkpoint(
        {
            "model_type": "vit",
            "num_hidden_layers": depth,
            "num_attention_heads": heads,
            "layer_norm_eps": 1e-6,
            "image_size": SIDE,
        }
    )
    model.linear("vit.embeddings.patch_embeddings.projection", width, 3, patch, patch)
    model.noise("vit.embeddings.cls_token", (1, 1, width), 1.0)
    model.noise("vit.embeddings.position_embeddings", (1, (SIDE // patch) ** 2 + 1, width), 0.1)
    for layer in range(depth):
        name = f"vit.encoder.layer.{layer}"
        for part in ("attention.query", "attention.key", "attention.value", "output.dense"):
            model.linear(f"{name}.attention.{part}", width, width)
        model.norm(f"{name}.layernorm_before", width)
        model.norm(f"{name}.layernorm_after", width)
        model.linear(f"{name}.intermediate.dense", 4 * width, width)
        model.linear(f"{name}.output.dense", width, 4 * width)
    model.norm("vit.layernorm", width)
    model.linear("classifier", CLASSES, width)
    return model


def minilm(depth=6, width=384, heads=12):
    model = Checkpoint(
        {
            "model_type": "bert",
            "architectures": ["BertModel"],
            "num_hidden_layers": depth,
            "num_attention_heads": heads,
            "hidden_size": width,
            "intermediate_size": 4 * width,
            "layer_norm_eps": 1e-12,
        }
    )
    for name, rows in (("word", VOCABULARY), ("position", 512), ("token_type", 2)):
        model.noise(f"embeddings.{name}_embeddings.weight", (rows, width), 1.0)
    model.norm("embeddings.LayerNorm", width)
    for layer in range(depth):
        name = f"encoder.layer.{layer}"
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            model.linear(f"{name}.attention.{part}", width, width)
        model.norm(f"{name}.attention.output.LayerNorm", width)
        model.linear(f"{name}.intermediate.dense", 4 * width, width)
        model.linear(f"{name}.output.dense", width, 4 * width)
        model.norm(f"{name}.output.LayerNorm", width)
    return model


def texts(batch):
    """All of one length, so that a peer needs no padding."""
    ids = np.random.default_rng(1).integers(VOCABULARY, size=batch * TOKENS, dtype=np.int64)
    return {
        "input_ids": ids,
        "token_type_ids": np.zeros_like(ids),
        "position_ids": np.arange(len(ids), dtype=np.int64) % TOKENS,
        "lengths": np.full(batch, TOKENS, np.int64),
    }


def pictures(batch):
    """Noise in a colour of its own for each row, so that no two rows have the same answer."""
    random = np.random.default_rng(1)
    noise = random.standard_normal((batch, 3, SIDE, SIDE), np.float32)
    return noise + random.standard_normal((batch, 3, 1, 1), np.float32)


CLASSIFIERS = {"resnet-50": resnet, "vit-b-16": vit}
CHECKPOINTS = {**CLASSIFIERS, "minilm": minilm}
