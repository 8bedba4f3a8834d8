"""OpenAI's, Hugging Face's and LangChain's clients, unmodified."""

import inspect
import json
import sys

import numpy as np
import pytest

from tests.e2e import outside_clients
from tests.text import cases
from tests.text.calls import assert_close, unit

TEXTS = cases.TEXTS
# Its folder has a default prompt, and no Normalize.
RAW = "bert-prompted"
# No client reports its use.
QUIET = ["HF_HUB_DISABLE_TELEMETRY=1", "LANGSMITH_TRACING=false", "LANGSMITH_TRACING_V2=false"]


def run_apart(function, server, *arguments):
    """Calls `function` with the server's URL, in a process that has the clients' packages.

    It sees nothing of this module. Its arguments and its result go as JSON.
    """
    call = f"{function.__name__}(*json.loads(sys.argv[1]))"
    script = f"import json, sys\n{inspect.getsource(function)}\nprint(json.dumps({call}))"
    arguments = json.dumps([f"http://{server.http_address}", *arguments])
    return json.loads(outside_clients.run("env", *QUIET, sys.executable, "-c", script, arguments))


def call_openai(url, model, texts):
    import openai

    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)

    def embed(**options):
        try:
            reply = client.embeddings.create(**{"model": model, "input": texts, **options})
        except openai.APIStatusError as error:
            return [type(error).__name__, error.type, error.code, error.body["message"]]
        return reply.model_dump()

    return {
        "default": embed(),  # It asks for base64, and decodes that.
        "float": embed(encoding_format="float"),
        "cut": embed(dimensions=9),
        "one": embed(input=texts[0]),
        "absent": embed(model="text-embedding-3-small"),
        "too wide": embed(dimensions=25),
        "models": [model.model_dump() for model in client.models.list()],
    }


@pytest.fixture(scope="module")
def by_openai(text_server):
    return run_apart(call_openai, text_server, RAW, TEXTS)


@pytest.mark.parametrize(
    ("call", "count", "width"),
    [
        ("default", len(TEXTS), 24),
        ("float", len(TEXTS), 24),
        ("cut", len(TEXTS), 9),
        ("one", 1, 24),
    ],
)
def test_openai_embeds(by_openai, call, count, width):
    reply = by_openai[call]
    rows = unit(cases.expected(RAW)["embed"][:count, :width])
    assert_close([item["embedding"] for item in reply["data"]], rows)
    assert [item["index"] for item in reply["data"]] == list(range(count))
    tokenizer = cases.tokenizer_of("bert")
    tokens = sum(min(len(tokenizer.encode("deck: " + text)), 200) for text in TEXTS[:count])
    assert (reply["model"], reply["usage"]["prompt_tokens"]) == (RAW, tokens)


def test_openai_lists_the_models(by_openai):
    assert {"embedder", RAW} <= {model["id"] for model in by_openai["models"]}
    assert {model["object"] for model in by_openai["models"]} == {"model"}


def test_openai_raises_its_own_errors(by_openai):
    name, _, code, _ = by_openai["absent"]
    assert (name, code) == ("NotFoundError", "model_not_found")
    name, kind, _, message = by_openai["too wide"]
    assert (name, kind) == ("BadRequestError", "invalid_request_error")
    assert "from 1 to 24" in message


def call_hugging_face(url, model, texts, tagged_texts):
    from huggingface_hub import InferenceClient
    from huggingface_hub.errors import HfHubHTTPError

    embedder, classifier, tagger = (
        InferenceClient(f"{url}/?model={name}", token="unused")
        for name in (model, "classifier", "tagger")
    )
    refusal = None
    try:
        embedder.feature_extraction(texts, truncate=False)
    except HfHubHTTPError as error:
        refusal = [error.response.status_code, error.server_message]
    options = {"normalize": False, "prompt_name": "query", "dimensions": 9}
    return {
        "list": embedder.feature_extraction(texts).tolist(),
        "one": embedder.feature_extraction(texts[0]).tolist(),
        "options": embedder.feature_extraction(texts, **options).tolist(),
        "refusal": refusal,
        "similarity": embedder.sentence_similarity(texts[0], texts[1:]),
        "classes": [[(c.label, c.score) for c in classifier.text_classification(t)] for t in texts],
        "top": [c.label for c in classifier.text_classification(texts[0], top_k=1)],
        "entities": [
            [(e.entity_group, e.start, e.end, e.word, e.score) for e in entities]
            for entities in map(tagger.token_classification, tagged_texts)
        ],
    }


@pytest.fixture(scope="module")
def by_hugging_face(text_server):
    return run_apart(call_hugging_face, text_server, RAW, TEXTS, cases.expected("tagger")["texts"])


def test_hugging_face_extracts_features(by_hugging_face):
    expected = cases.expected(RAW)
    assert_close(by_hugging_face["list"], unit(expected["embed"]))
    assert_close(by_hugging_face["one"], unit(expected["embed"][:1]))
    assert_close(by_hugging_face["options"], expected["embed_query"][:, :9])
    status, message = by_hugging_face["refusal"]
    assert status == 422
    assert "longer than the model's 200 tokens" in message


def test_hugging_face_compares_sentences(by_hugging_face):
    rows = unit(cases.expected(RAW)["embed"])
    assert_close(by_hugging_face["similarity"], rows[1:] @ rows[0])


def test_hugging_face_classifies_texts(by_hugging_face):
    rows, labels = cases.expected("classifier")["classify"], cases.MOODS["id2label"]
    for classes, row in zip(by_hugging_face["classes"], rows, strict=True):
        assert [label for label, _ in classes] == [labels[i] for i in np.argsort(-row)]
        assert_close([score for _, score in classes], -np.sort(-row))
    assert by_hugging_face["top"] == [labels[rows[0].argmax()]]


def test_hugging_face_finds_entities(by_hugging_face):
    expected = cases.expected("tagger")
    assert by_hugging_face["entities"] == [
        [
            [kind, start, end, text[start:end], pytest.approx(score, abs=1e-4)]
            for kind, start, end, score in rows
        ]
        for text, rows in zip(expected["texts"], expected["entities"], strict=True)
    ]


def call_langchain(url, texts):
    import openai
    import tiktoken
    from langchain_openai import OpenAIEmbeddings

    # tiktoken would download OpenAI's vocabulary. Bytes stand in for it: their ids are all in the
    # model's range, so only the missing special tokens give them away.
    tiktoken.registry.ENCODINGS["cl100k_base"] = tiktoken.Encoding(
        "cl100k_base",
        pat_str=r"\s*\S+|\s+",
        mergeable_ranks={bytes([byte]): byte for byte in range(256)},
        special_tokens={},
    )
    options = {"model": "embedder", "base_url": f"{url}/v1", "api_key": "unused", "max_retries": 0}
    refusal = None
    try:
        OpenAIEmbeddings(**options).embed_query(texts[0])
    except openai.BadRequestError as error:
        refusal = str(error)
    told = OpenAIEmbeddings(**options, check_embedding_ctx_length=False)
    return {
        "documents": told.embed_documents(texts),
        "query": told.embed_query(texts[0]),
        "refusal": refusal,
    }


@pytest.fixture(scope="module")
def by_langchain(text_server):
    return run_apart(call_langchain, text_server, TEXTS)


def test_langchain_embeds_when_it_sends_texts(by_langchain):
    rows = cases.expected("embedder")["embed"]
    assert_close(by_langchain["documents"], rows)
    assert_close(by_langchain["query"], rows[0])


def test_langchain_is_told_which_option_stops_it_sending_ids(by_langchain):
    assert "check_embedding_ctx_length=False" in by_langchain["refusal"]
