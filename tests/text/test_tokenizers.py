"""Ids, types and offsets, against those of the `tokenizers` package."""

import json
import os
import struct
import subprocess

import numpy as np
import pytest
from tokenizers import Tokenizer

from tests.e2e.server_process import BIN, PATIENCE
from tests.parity.capped import SANITIZED
from tests.text import cases, tokenizer_cases
from tests.text.strings import ASSIGNED, seeded_strings
from tests.trained.fetch import TOKENIZERS, from_hub

# `make tokenizer-parity` raises it.
COUNT = int(os.environ.get("INFERRY_TOKENIZER_STRINGS", "2000"))
NO_LIMIT = 1 << 30


def probe(folder, texts, max_tokens=NO_LIMIT):
    """The finished process. An item of `texts` may be a pair."""
    encoded = [b"\xff".join(h.encode() for h in ([t] if isinstance(t, str) else t)) for t in texts]
    return subprocess.run(
        [BIN.parent / "tests/tokenizer_probe", folder, "bert", str(max_tokens)],
        input=b"".join(struct.pack("I", len(text)) + text for text in encoded),
        capture_output=True,
        timeout=PATIENCE,
    )


def assert_agrees(folder, texts, max_tokens=NO_LIMIT, side="right", oracle=None):
    oracle = oracle or Tokenizer.from_file(str(folder / "tokenizer.json"))
    oracle.no_padding()
    oracle.enable_truncation(max_tokens, direction=side)
    process = probe(folder, texts, max_tokens)
    assert process.returncode == 0, process.stderr
    numbers, at, wrong = np.frombuffer(process.stdout, np.uint32).tolist(), 0, []
    for text in texts:
        theirs = oracle.encode(text) if isinstance(text, str) else oracle.encode(*text)
        rows = zip(theirs.ids, theirs.type_ids, theirs.offsets, strict=True)
        wanted = [number for id_, type_, place in rows for number in (id_, type_, *place)]
        ours = numbers[at + 1 : (at := at + 1 + 4 * numbers[at])]
        if ours != wanted:
            wrong.append(
                (len(wanted), ascii(text)[:300], theirs.tokens[:20], wanted[:80], ours[:80])
            )
    assert not wrong, f"{len(wrong)} of {len(texts)} differ, such as {sorted(wrong)[:3]}"


def saved(tokenizer, folder):
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@pytest.mark.parametrize("name", tokenizer_cases.RECIPES)
def test_each_part_of_a_tokenizer_file(name, tmp_path):
    oracle = tokenizer_cases.trained(name)
    assert_agrees(saved(oracle, tmp_path), seeded_strings(COUNT))


@pytest.mark.parametrize("repository", TOKENIZERS)
def test_public_tokenizers(repository):
    folder = from_hub(repository, "tokenizer.json")
    every_letter = ["a" + "a ".join(ASSIGNED[i : i + 64]) for i in range(0, len(ASSIGNED), 64)]
    assert_agrees(folder, seeded_strings(COUNT) + every_letter)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("max_tokens", [15, 16])
def test_texts_and_pairs_are_cut_as_the_package_cuts_them(max_tokens, side, tmp_path):
    oracle = tokenizer_cases.trained("bert")
    cases.write_json(tmp_path / "tokenizer_config.json", {"truncation_side": side})
    texts = seeded_strings(1000, seed=2, most_pieces=14)
    pairs = list(zip(texts[::2], texts[1::2], strict=True))
    assert_agrees(saved(oracle, tmp_path), texts + pairs, max_tokens, side)


@pytest.mark.parametrize("name", ["bert", "roberta", "xlm-r", "xlm-r-later"])
def test_reading_only_the_start_of_a_long_text_changes_nothing(name, tmp_path):
    """A word, a run of spaces or a special token may lie across the end of what is read first."""
    oracle = tokenizer_cases.trained(name)
    fillers = ["\0", " ", "\u3000", "e", "\u0301", "ab "]
    texts = [
        f"one tw{filler * (length // len(filler.encode()))}{rest}{cases.STORY * 60}"
        for filler in fillers
        for rest in ["o", "<mask>"]
        for length in [3500, 4150, 4200, 9000]
    ]
    assert_agrees(
        saved(oracle, tmp_path), texts + seeded_strings(10, seed=3, most_pieces=3000), max_tokens=12
    )


@pytest.mark.parametrize("name", ["bert", "modernbert", "xlm-r", "xlm-r-later", "patterns"])
def test_megabytes_of_one_letter_take_no_quadratic_time(name, tmp_path):
    """That would be hours, and the probe is given PATIENCE."""
    size = 64 << 10 if SANITIZED else 2 << 20
    texts = [
        letter * (size // len(letter.encode()))
        for letter in ["a", " ", "\u0301\u0316", "\U0001f1f3"]
    ]
    process = probe(saved(tokenizer_cases.trained(name), tmp_path), texts, max_tokens=8)
    assert process.returncode == 0, process.stderr
    assert len(process.stdout) >= len(texts) * 4 * (1 + 2 * 4)


def test_a_pattern_that_backtracks_without_end_is_stopped(tmp_path):
    content = json.loads(tokenizer_cases.trained("bert").to_str())
    content["normalizer"] = {"type": "Replace", "pattern": {"Regex": "a+[bc]"}, "content": ""}
    cases.write_json(tmp_path / "tokenizer.json", content)
    assert b"takes too long" in probe(tmp_path, ["a" * 1_000_000]).stderr


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig") + b"\r\n\r\n",
        lambda text: text.encode("utf-16"),
    ],
)
def test_a_plain_vocabulary_as_people_save_it(save, tmp_path):
    lines = "".join(f"{piece}\n" for piece in cases.word_pieces(cases.BERT_SPECIALS))
    (tmp_path / "vocab.txt").write_bytes(save(lines))
    oracle = Tokenizer.from_str(cases.tokenizer_of("bert").to_str())
    vocabulary = {piece: i for i, piece in enumerate(lines.splitlines())}
    oracle.model = type(oracle.model)(vocabulary, unk_token="[UNK]")
    oracle.add_tokens(["Stra\xdfe"])
    cases.write_json(tmp_path / "added_tokens.json", {"Stra\xdfe": oracle.token_to_id("Stra\xdfe")})
    assert_agrees(tmp_path, seeded_strings(500), oracle=oracle)


@pytest.mark.parametrize(
    ("name", "damage", "complaint"),
    [
        ("bert", {"normalizer": {"type": "Nmt"}}, 'normalizer has the type "Nmt"'),
        ("bert", {"pre_tokenizer": {"type": "UnicodeScripts"}}, '"UnicodeScripts"'),
        ("bert", {"model": {"type": "WordLevel"}}, '"WordLevel"'),
        ("bert", {"model": {"vocab": {"a": -1}}}, "model.vocab.a must be a token's id"),
        ("bert", {"model": {"unk_token": "?!?"}}, "lacks its unknown token"),
        ("bert", {"added_tokens": [{"content": 3}]}, "added_tokens[0].content must be a string"),
        ("roberta", {"model": {"merges": ["a zzzz"]}}, "model.merges[0] has a token that"),
        ("roberta", {"model": {"dropout": 0.1}}, "model.dropout"),
        ("xlm-r", {"model": {"unk_id": 99999}}, "model.unk_id is 99999"),
        (
            "xlm-r",
            {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////w=="}},
            "precompiled_charsmap: it is not a trie",
        ),
        ("xlm-r", {"post_processor": {"single": []}}, "must hold each of its texts once"),
        (
            "xlm-r",
            {"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "("}}},
            "not a valid pattern",
        ),
    ],
)
def test_a_damaged_or_unknown_part_is_refused_by_name(name, damage, complaint, tmp_path):
    content = json.loads(tokenizer_cases.trained(name).to_str())
    for key, value in damage.items():
        content[key] = content[key] | value if isinstance(value, dict) else value
    cases.write_json(tmp_path / "tokenizer.json", content)
    said = probe(tmp_path, ["a"]).stderr.decode()
    assert said.startswith("tokenizer.json: ")
    assert complaint in said
