"""The C++ client's text calls against a real server."""

import json
import subprocess

import pytest
from google.protobuf import json_format

from inferry.v1 import predictor_pb2
from tests.e2e.server_process import BIN, PATIENCE
from tests.text.cases import QUERY, TEXTS, expected
from tests.text.client_checks import MOODS, assert_close, assert_entities, best_first, extents

ANSWERS = {
    "Embed": predictor_pb2.EmbedResponse,
    "Rerank": predictor_pb2.RerankResponse,
    "EmbedText": predictor_pb2.Embedding,
    "ClassifyText": predictor_pb2.ClassificationList,
}


def probe(server, method, *arguments):
    words = [word if isinstance(word, str) else json.dumps(word) for word in arguments]
    command = [BIN.parent / "tests/client_probe", server.address, method, *words]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def call(server, method, *arguments):
    done = probe(server, method, *arguments)
    assert done.returncode == 0, done.stderr
    return json_format.Parse(done.stdout, ANSWERS[method]())


def test_embed(text_server):
    rows = call(text_server, "Embed", {"model": "embedder", "texts": TEXTS}).results
    assert_close([list(row.values) for row in rows], expected("embedder")["embed"])
    assert [(row.tokens, row.truncated) for row in rows] == extents(128)


@pytest.mark.parametrize("index", [1, 3])
def test_embed_text(text_server, index):
    row = call(text_server, "EmbedText", "embedder", TEXTS[index])
    assert_close(list(row.values), expected("embedder")["embed"][index])


def test_rerank(text_server):
    scores = expected("reranker")["rerank"]
    request = {"model": "reranker", "query": QUERY, "documents": TEXTS, "top_k": 3}
    ranked = call(text_server, "Rerank", request).results
    best = best_first(scores)[:3]
    assert [document.index for document in ranked] == best
    assert_close([document.score for document in ranked], scores[best])


def test_classify_text(text_server):
    scores = expected("classifier")["classify"][0]
    classes = call(text_server, "ClassifyText", "classifier", TEXTS[0]).classes
    assert [found.class_name for found in classes] == [MOODS[i] for i in best_first(scores)]
    assert_close([found.probability for found in classes], scores[best_first(scores)])


def test_classify_text_finds_entities(text_server):
    tagged = expected("tagger")
    found = call(text_server, "ClassifyText", "tagger", tagged["texts"][0]).text.entities
    assert_entities(
        [(e.class_name, e.start, e.end, e.probability) for e in found], tagged["entities"][0]
    )


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["EmbedText", "absent", "a"], "NOT_FOUND", "absent"),
        (["EmbedText", "reranker", "a"], "FAILED_PRECONDITION", "cannot embed"),
        (["ClassifyText", "embedder", "a"], "FAILED_PRECONDITION", "cannot classify"),
        (["EmbedText", "embedder", "a\udcff"], "INVALID_ARGUMENT", "UTF-8"),
        (["Embed", {"model": "embedder"}], "INVALID_ARGUMENT", "at least one"),
        (["Rerank", {"model": "reranker", "query": QUERY}], "INVALID_ARGUMENT", "at least one"),
    ],
)
def test_errors_keep_their_code_and_message(text_server, arguments, code, said):
    last = probe(text_server, *arguments).stderr.splitlines()[-1]
    assert last.startswith(code)
    assert said in last
