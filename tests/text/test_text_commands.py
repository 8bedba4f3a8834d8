"""`inferry embed`, `rerank`, `classify --text`, and `quantize` on texts."""

import json
import random
import re

import numpy as np
import pytest

from tests.e2e.cli_process import cli, failure
from tests.text import cases
from tests.text.calls import assert_close, embed, unit
from tests.text.test_text_models import assert_bits_ignore_batch_mates

# Those that fit on a line of a file.
PLACES = [0, 2, 4, 5, 6, 7]
LINES = [cases.TEXTS[place] for place in PLACES]


def json_lines(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_embed_keeps_the_order_of_a_file(text_server, tmp_path, encoding):
    (tmp_path / "lines.txt").write_bytes(("\r\n".join(LINES * 20) + "\r\n\r\n").encode(encoding))
    process = cli(
        "embed",
        "embedder",
        "--file",
        tmp_path / "lines.txt",
        "--output",
        tmp_path / "out.npy",
        "--server",
        text_server.address,
    )
    assert_close(np.load(tmp_path / "out.npy"), cases.expected("embedder")["embed"][PLACES * 20])
    assert "were truncated to the model's maximum length" in process.stderr


def test_embed_takes_its_arguments_as_they_are(text_server):
    texts = ["[a, b]", cases.TEXTS[3], "x,y"]
    options = [
        "--json",
        "--prompt-name",
        "query",
        "--normalize",
        "--dimensions",
        5,
        "--server",
        text_server.address,
    ]
    lines = json_lines(cli("embed", "bert-prompted", *texts, *options))
    assert [line["input"] for line in lines] == texts
    assert_close(lines[1]["values"], unit(cases.expected("bert-prompted")["embed_query"][3, :5]))


def test_texts_that_look_like_options_or_come_through_a_pipe(text_server):
    start = ["embed", "embedder", "--json", "--server", text_server.address]
    for arguments, given in [
        (["a", "++", "--", "-x", "--"], None),
        (["--file", "-"], "a\n++\n-x\n--"),
    ]:
        lines = json_lines(cli(*start, *arguments, input=given))
        assert [line["input"] for line in lines] == ["a", "++", "-x", "--"]


def test_a_text_in_place_of_a_picture_is_explained(text_server):
    for argument in [__file__, "I love it"]:
        assert "--text" in failure(
            "classify", "classifier", argument, "--server", text_server.address
        )


def test_an_error_names_the_line(text_server, tmp_path):
    file = tmp_path / "lines.txt"
    file.write_text("a\n" * 40 + "\n" + cases.TEXTS[-1])
    arguments = [
        "embed",
        "embedder",
        "--file",
        file,
        "--output",
        tmp_path / "out.npy",
        "--server",
        text_server.address,
    ]
    assert "lines.txt, line 42: it is longer" in failure(*arguments, "--refuse-long-texts")
    file.write_bytes(b"a\ncaf\xe9\n")
    assert "line 2: it is not UTF-8" in failure(*arguments)
    assert not (tmp_path / "out.npy").exists()


def test_rerank_orders_a_whole_file(text_server, tmp_path):
    scores = cases.expected("reranker")["rerank"][PLACES]
    lines = [LINES[scores.argmin()]] * 70 + LINES
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    found = json_lines(
        cli(
            "rerank",
            "reranker",
            cases.QUERY,
            "--file",
            tmp_path / "lines.txt",
            "--top-k",
            2,
            "--json",
            "--server",
            text_server.address,
        )
    )
    assert [(one["index"], one["document"]) for one in found] == [
        (70 + i, LINES[i]) for i in np.argsort(-scores)[:2]
    ]
    assert_close([one["score"] for one in found], -np.sort(-scores)[:2])


def test_classify_texts(text_server):
    row = cases.expected("classifier")["classify"][0]
    shown = cli(
        "classify",
        "classifier",
        "--text",
        cases.TEXTS[0],
        "--top-k",
        1,
        "--server",
        text_server.address,
    ).stdout
    assert shown.split()[-2:] == [f"{row.max():.3f}", ["sad", "calm", "glad"][row.argmax()]]
    tagged = cases.expected("tagger")
    lines = json_lines(
        cli(
            "classify",
            "tagger",
            *(f"--text={text}" for text in tagged["texts"]),
            "--json",
            "--server",
            text_server.address,
        )
    )
    assert [[e["start"] for e in line["text"]["entities"]] for line in lines] == [
        [row[1] for row in rows] for rows in tagged["entities"]
    ]


def test_profile_makes_up_texts(text_models):
    assert (
        "i64[40]"
        in cli("profile", text_models / "embedder", "--batch", 2, "--size", 20, "--runs", 1).stdout
    )


@pytest.mark.parametrize("name", ["embedder", "bert-first-dense", "modernbert-mean"])
def test_a_quantized_encoder_is_close_and_still_batches(start_server, text_models, tmp_path, name):
    chance = random.Random(0)
    lines = [
        " ".join(chance.choices(cases.WORDS + list(cases.LETTERS), k=chance.randint(1, 30)))
        for _ in range(64)
    ]
    (tmp_path / "texts.txt").write_text("\n".join(lines))
    report = cli(
        "quantize",
        text_models / name,
        "--calibration",
        tmp_path / "texts.txt",
        "--output",
        tmp_path / "int8",
    ).stdout
    assert "48 texts" in report
    assert float(re.search(r"([\d.]+) at least", report)[1]) >= 0.995
    assert int(re.search(r"(\d+) in int8", report)[1]) > 6
    server = start_server(tmp_path / "int8", "--threads", 2)
    cosines = np.sum(
        unit(embed(server, "int8", cases.TEXTS)) * unit(cases.expected(name)["embed"]), 1
    )
    assert cosines.min() > 0.99
    assert_bits_ignore_batch_mates(server, "int8")
