"""The text tests' tokenizers and models, shrunk so that an input takes little time."""

import base64
import gzip
import io
import json
import tempfile
from pathlib import Path

import safetensors.numpy
import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from tests.fuzz.seeds import bundle
from tests.text import cases, tokenizer_cases
from tests.text.strings import seeded_strings

TEXT = "The ferry's 12 cars,  Crème ﬁ 東 <mask> [SEP] 🙂\n"
# From each size of the tests' models to a smaller one.
SIZES = {400: 64, 202: 18, 200: 16, 24: 6, 72: 18, 40: 4, 80: 8}


def character_map():
    """A few rules, where the usual table has 240 kB."""
    model = io.BytesIO()
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.write("FB01\t66 69\n65 301\tE9\nA\t20\n6771\t\n")
        rules.flush()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["a b c"]),
            model_writer=model,
            model_type="char",
            vocab_size=7,
            normalization_rule_tsv=rules.name,
            minloglevel=2,
        )
    table = ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap
    return base64.b64encode(table).decode()


def shrunk(tokenizer):
    """Its tokenizer.json, with just the special tokens and the pieces that TEXT needs."""
    described = json.loads(tokenizer.to_str())
    model, added = described["model"], described["added_tokens"]
    kept = {tokenizer.id_to_token(i) for i in [*range(6), *tokenizer.encode(TEXT).ids]}
    prefix = len(model.get("continuing_subword_prefix") or "")
    if "merges" in model:
        for left, right in reversed(model["merges"]):
            if left + right[prefix:] in kept:
                kept |= {left, right}
        model["merges"] = [m for m in model["merges"] if {*m, m[0] + m[1][prefix:]} <= kept]
    if model["type"] == "Unigram":
        model["vocab"] = [entry for entry in model["vocab"] if entry[0] in kept]
        pieces = [piece for piece, _ in model["vocab"]]
    else:
        pieces = [piece for piece in model["vocab"] if piece in kept]
        model["vocab"] = {piece: i for i, piece in enumerate(pieces)}
    added[:] = [t for t in added if t["content"] in kept or not t["content"].startswith("<0x")]
    pieces += [token["content"] for token in added if token["content"] not in pieces]
    for token in added:
        token["id"] = pieces.index(token["content"])
    for step in (described["normalizer"] or {}).get("normalizers", []):
        if step["type"] == "Precompiled":
            step["precompiled_charsmap"] = character_map()
    return described


def vocabulary(family):
    return "".join(f"{piece}\n" for piece in shrunk(cases.tokenizer_of(family))["model"]["vocab"])


def tokenizer_folders():
    for seed, name in enumerate(tokenizer_cases.RECIPES):
        described = json.dumps(shrunk(tokenizer_cases.trained(name)), ensure_ascii=False)
        for text in [TEXT, *seeded_strings(4, seed)]:
            yield bundle({"tokenizer.json": described, "text": text})
        yield bundle({"tokenizer.json": described, "text": TEXT, "long": ""})
    config = {"do_lower_case": False, "added_tokens_decoder": {"40": {"content": "rè"}}}
    for family, stem in [("bert", "Bert"), ("mpnet", "MPNet")]:
        files = {"vocab.txt": vocabulary(family), "text": TEXT}
        files["tokenizer_config.json"] = {**config, "tokenizer_class": f"{stem}TokenizerFast"}
        yield bundle(files)
        files["special_tokens_map.json"] = {
            "unk_token": {"content": "[UNK]", "lstrip": True},
            "additional_special_tokens": ["cars"],
        }
        yield bundle({**files, "added_tokens.json": {"cars": 41}})


def _resized(value):
    if isinstance(value, dict):
        return {key: _resized(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_resized(item) for item in value]
    return SIZES.get(value, value)


def small_models():
    """The files of each of cases.MODELS."""
    shapes = json.loads(gzip.decompress((cases.EXPECTED / "weight_shapes.json.gz").read_bytes()))
    for name, (family, *_) in cases.MODELS.items():
        with tempfile.TemporaryDirectory() as place:
            folder = cases.write_model(name, Path(place), _resized(shapes[name]))
            paths = sorted(path for path in folder.rglob("*") if path.is_file())
            files = {str(path.relative_to(folder)): path.read_bytes() for path in paths}
        for file, content in files.items():
            if file == "tokenizer.json":
                files[file] = shrunk(cases.tokenizer_of(family))
            elif file == "vocab.txt":
                files[file] = vocabulary(family)
            elif file.endswith(".json"):
                files[file] = _resized(json.loads(content))
            elif file.endswith("_Dense/model.safetensors"):
                weights = safetensors.numpy.load(content)
                files[file] = safetensors.numpy.save(
                    {key: w[..., : SIZES.get(w.shape[-1])].copy() for key, w in weights.items()}
                )
        yield files


def encoder_folders():
    for files in small_models():
        yield bundle({**files, "text": TEXT})


def hub_listings():
    own = {"inferry.json": {"model_file": "a/b.onnx", "labels": "l.txt"}, "l.txt": ""}
    exports = [
        {**own, "a/b.onnx": "", "a/b.onnx_data": ""},
        {"config.json": {"model_type": "other"}, "onnx/model.onnx": "", "b.tflite": ""},
    ]
    for files in [*small_models(), *exports]:
        listing = [{"type": "file", "path": name, "size": 1, "oid": "a" * 40} for name in files]
        listing[-1]["lfs"] = {"oid": "b" * 64}
        listing.append({"type": "directory", "path": "a"})
        read = ("config.json", "inferry.json", "modules.json", "model.safetensors.index.json")
        configs = {name: content for name, content in files.items() if name in read}
        yield bundle({"address": "hf://a-b/c.d@refs/pr/1", "listing": listing, **configs})
