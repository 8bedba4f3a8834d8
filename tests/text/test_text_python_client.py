"""The Python clients' text methods. Most tests run on both the blocking and the asyncio one."""

import grpc
import numpy as np
import pytest

import inferry
from tests.e2e.stand_in import stand_in
from tests.e2e.test_python_client import call_asyncio, call_blocking
from tests.text.calls import unit
from tests.text.cases import PLAIN_TEXTS, QUERY, TEXTS, expected
from tests.text.client_checks import (
    EMOJI_TEXT,
    MOODS,
    assert_close,
    assert_entities,
    best_first,
    extents,
    pair_probabilities,
)

LONG = TEXTS[-1]


@pytest.fixture(params=[call_blocking, call_asyncio])
def call(request, text_server):
    """call(method, ...) on a new client, with a stream read to its end."""
    return lambda method, *arguments, **options: request.param(
        text_server.address, method, arguments, options
    )


def extents_of(results):
    return [(result.tokens, result.truncated) for result in results]


def assert_invalid(answer, words):
    assert answer.code == grpc.StatusCode.INVALID_ARGUMENT
    assert words in answer.message


def test_embeddings(call):
    rows = expected("embedder")["embed"]
    batch = call("embed_batch", "embedder", iter(TEXTS))
    assert_close(batch.values, rows)
    assert (batch.values.dtype, batch.model_version) == (np.float32, "1")
    singles = [call("embed", "embedder", text) for text in TEXTS]
    for found in (batch, singles, call("embed_stream", "embedder", TEXTS)):
        assert_close([each.values for each in found], rows)
        assert extents_of(found) == extents(128)
        assert {(each.values.dtype.name, each.model_version) for each in found} == {
            ("float32", "1")
        }


@pytest.mark.parametrize("method", ["embed", "embed_batch", "embed_stream"])
def test_embedding_options(call, method):
    def embed(model, **options):
        if method == "embed":
            return call(method, model, TEXTS[0], **options).values
        return call(method, model, TEXTS[:1], **options)[0].values

    prompted = expected("bert-prompted")
    assert_close(embed("bert-prompted"), prompted["embed"][0])
    assert_close(embed("bert-prompted", prompt_name="query"), prompted["embed_query"][0])
    assert_close(
        embed("bert-prompted", dimensions=7, normalize=True), unit(prompted["embed"][0, :7])
    )
    unscaled = embed("embedder", normalize=False)
    assert_close(unit(unscaled), expected("embedder")["embed"][0])
    assert abs(np.linalg.norm(unscaled) - 1) > 0.01


def test_reranking(call):
    scores = expected("reranker")["rerank"]
    order, read = best_first(scores), extents(200, QUERY)
    ranking = call("rerank", "reranker", QUERY, iter(TEXTS))
    assert [(each.index, each.text) for each in ranking] == [(i, TEXTS[i]) for i in order]
    assert_close([each.score for each in ranking], scores[order])
    assert extents_of(ranking) == [read[i] for i in order]
    assert ranking.model_version == "1"

    best = call("rerank", "reranker", QUERY, TEXTS, top_k=1)
    assert [each.index for each in best] == order[:1]
    assert best.truncated_documents == sum(is_cut for _, is_cut in read) > 0

    searches = [(QUERY, TEXTS[:3]), "no", (QUERY, "lone"), (QUERY, TEXTS[3:])]
    first, no_pair, lone, last = call("rerank_stream", "reranker", searches, top_k=2)
    assert [each.text for each in first] == [TEXTS[i] for i in order if i < 3][:2]
    assert [each.text for each in last] == [TEXTS[i] for i in order if i >= 3][:2]
    assert_invalid(no_pair, "a query and its documents")
    assert_invalid(lone, "put it in a list")


def test_classes(call):
    singles = [call("classify_text", "classifier", text, top_k=2) for text in TEXTS]
    batch = call("classify_text_batch", "classifier", TEXTS, top_k=2)
    for found in (singles, batch, call("classify_text_stream", "classifier", TEXTS, top_k=2)):
        assert extents_of(found) == extents(200)
        for text, row in zip(found, expected("classifier")["classify"], strict=True):
            best = best_first(row)[:2]
            assert [(c.class_id, c.class_name) for c in text.classes] == [
                (i, MOODS[i]) for i in best
            ]
            assert_close([c.probability for c in text.classes], row[best])
            assert (text.entities, text.model_version) == ((), "1")


def test_pairs(call):
    pairs = [(QUERY, text) for text in TEXTS]
    singles = [call("classify_text", "reranker", *pair) for pair in pairs]
    batch = call("classify_text_batch", "reranker", pairs)
    for found in (singles, batch, call("classify_text_stream", "reranker", pairs)):
        assert_close([each.classes[0].probability for each in found], pair_probabilities())
    with pytest.raises(ValueError, match="or none is"):
        call("classify_text_batch", "reranker", [pairs[0], "ab"])


def test_entities(call):
    *plain, emoji = call("classify_text_batch", "xlmr-tagger", [*PLAIN_TEXTS, EMOJI_TEXT])
    for found, rows in zip(plain, expected("xlmr-tagger")["entities"], strict=True):
        assert_entities(
            [(e.class_name, e.start, e.end, e.probability) for e in found.entities], rows
        )
        assert found.classes == ()
    assert emoji.entities
    assert [e.text for e in emoji.entities] == [EMOJI_TEXT[e.start : e.end] for e in emoji.entities]


def test_long_texts_can_be_refused(call):
    for request in [
        ("embed", "embedder", LONG),
        ("embed_batch", "embedder", [LONG]),
        ("rerank", "reranker", QUERY, [LONG]),
        ("classify_text", "classifier", LONG),
        ("classify_text_batch", "classifier", [LONG]),
    ]:
        with pytest.raises(inferry.InferryError, match=r"INVALID_ARGUMENT.* tokens"):
            call(*request, refuse_long_texts=True)
    for request in [
        ("embed_stream", "embedder", [LONG]),
        ("rerank_stream", "reranker", [(QUERY, [LONG])]),
        ("classify_text_stream", "classifier", [LONG]),
    ]:
        assert_invalid(call(*request, refuse_long_texts=True)[0], " tokens")


def test_a_stream_goes_on_after_a_bad_text(call):
    first, surrogate, none, last = call(
        "embed_stream", "embedder", [TEXTS[0], "a\udc80", None, TEXTS[2]]
    )
    assert_close([first.values, last.values], expected("embedder")["embed"][[0, 2]])
    assert_invalid(surrogate, "lone surrogate U+DC80 at index 1")
    assert_invalid(none, "must be a str")


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (("embed_batch", "one"), TypeError, "several texts but got one"),
        (("embed_stream", "one"), TypeError, "several texts but got one"),
        (("classify_text_batch", "one"), TypeError, "several texts but got one"),
        (("classify_text_stream", b"one"), TypeError, "several texts but got one"),
        (("rerank", "query", "one"), TypeError, "several documents but got one"),
        (("rerank_stream", "one"), TypeError, "several searches but got one"),
        (("embed", ["a", "b"]), TypeError, "text must be a str, not list"),
        (("classify_text", ["a", "b"]), TypeError, "text must be a str, not list"),
        (("rerank", None, ["a"]), TypeError, "query must be a str, not NoneType"),
        (("embed_batch", ["a", b"b"]), TypeError, r"texts\[1\] must be a str, not bytes"),
        (("embed", "🙂\ud83d"), ValueError, r"text has the lone surrogate U\+D83D at index 1"),
        (("rerank", "\ud83d", ["a"]), ValueError, "query has the lone surrogate"),
        (("rerank", "q", ["a", "\ud83d"]), ValueError, r"documents\[1\] has the lone surrogate"),
        (("classify_text", "a", "\ud83d"), ValueError, "pair has the lone surrogate"),
        (("classify_text_batch", [("a", "\ud83d")]), ValueError, r"texts\[0\]\[1\] has the lone"),
    ],
)
def test_what_cannot_be_sent(call, arguments, error, words):
    with pytest.raises(error, match=words):
        call(arguments[0], "any", *arguments[1:])


def test_a_model_says_what_it_reads(call):
    def facts(model):
        return model.max_tokens, model.dimensions, model.prompt_names

    assert facts(call("describe", "embedder")) == (128, 24, ())
    assert facts(call("describe", "reranker")) == (200, 0, ())
    listed = {model.name: model for model in call("models")}
    assert facts(listed["bert-prompted"]) == (200, 24, ("passage", "query"))


@pytest.mark.parametrize(("rpc", "arguments"), [("Embed", ["a"]), ("Rerank", ["q", ["a"]])])
def test_a_busy_server_learns_the_model_before_it_reads(rpc, arguments):
    def refuse(request, context):
        name = dict(context.invocation_metadata()).get("inferry-model-bin")
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"busy with {name}")

    with (
        stand_in("Predictor", rpc, refuse) as address,
        pytest.raises(inferry.InferryError, match="busy with b'm'"),
    ):
        call_blocking(address, rpc.lower(), ["m", *arguments], {})
