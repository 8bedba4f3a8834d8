"""The Java client's text classes against a real server."""

import pytest

from tests.e2e.server_process import PATIENCE
from tests.java.jvm import JavaError, Jvm, build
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
# As many as the server takes in one request.
FILLER = [TEXTS[1]] * 2048


@pytest.fixture(scope="module")
def jvm(tmp_path_factory):
    with Jvm(build(tmp_path_factory.mktemp("java"))) as machine:
        yield machine


@pytest.fixture(scope="module")
def client(jvm, text_server):
    return jvm.Client.builder(text_server.address).timeout(PATIENCE).build()


def fails(pattern):
    return pytest.raises(JavaError, match=pattern)


def extents_of(results):
    return [(result.getTokens(), result.isTruncated()) for result in results]


def test_embeddings(jvm, text_server):
    embedder = jvm.Embedder(text_server.address, "embedder")
    rows = expected("embedder")["embed"]
    batch = embedder.embedBatch(TEXTS)
    assert_close([each.getValues() for each in batch], rows)
    assert extents_of(batch) == extents(128)
    assert_close(embedder.embed(TEXTS[3]).getValues(), rows[3])
    assert embedder.embedBatch([]) == []
    assert (embedder.getMaxTokens(), embedder.getDimensions()) == (128, 24)
    embedder.close()
    with fails("closed"):
        embedder.embed("a")


def test_options_leave_the_first_embedder_as_it_is(jvm, client):
    plain, rows = jvm.Embedder(client, "bert-prompted"), expected("bert-prompted")
    queries = plain.withPromptName("query")
    short = queries.withDimensions(7).withNormalize(True)
    assert_close(short.embed(TEXTS[0]).getValues(), unit(rows["embed_query"][0, :7]))
    assert_close(queries.embed(TEXTS[0]).getValues(), rows["embed_query"][0])
    assert_close(plain.embed(TEXTS[0]).getValues(), rows["embed"][0])
    assert (short.getDimensions(), plain.getPromptNames()) == (7, ["passage", "query"])


def test_reranking(jvm, client):
    reranker, scores = jvm.Reranker(client, "reranker"), expected("reranker")["rerank"]
    order = best_first(scores)
    ranked = reranker.rerank(QUERY, TEXTS)
    assert [(each.getIndex(), each.getText()) for each in ranked] == [(i, TEXTS[i]) for i in order]
    assert_close([each.getScore() for each in ranked], scores[order])
    assert extents_of(ranked) == [extents(200, QUERY)[i] for i in order]
    assert [each.getIndex() for each in reranker.rerank(QUERY, TEXTS, 2)] == order[:2]


def test_classes(jvm, client):
    classifier, rows = jvm.TextClassifier(client, "classifier"), expected("classifier")["classify"]
    batch = classifier.classifyBatch(TEXTS, 2)
    assert extents_of(batch) == extents(200)
    singles = [(classifier.classify(TEXTS[0]), 0, 3), (classifier.classify(TEXTS[2], 1), 2, 1)]
    for found, index, count in [*singles, *((each, i, 2) for i, each in enumerate(batch))]:
        best, classes = best_first(rows[index])[:count], found.getClasses()
        assert [(c.getClassId(), c.getClassName()) for c in classes] == [
            (i, MOODS[i]) for i in best
        ]
        assert_close([c.getProbability() for c in classes], rows[index][best])
    assert classifier.getLabels() == MOODS


def test_pairs(jvm, client):
    classifier = jvm.TextClassifier(client, "reranker")
    singles = [classifier.classify(QUERY, text, 1) for text in TEXTS]
    for found in (singles, classifier.classifyBatch([QUERY] * len(TEXTS), TEXTS, 1)):
        assert_close(
            [each.getClasses()[0].getProbability() for each in found], pair_probabilities()
        )
    with fails("IllegalArgumentException: got 1 pairs for 2 texts"):
        classifier.classifyBatch(["a", "b"], ["c"], 1)


def test_entities_have_the_indices_of_substring(jvm, client):
    *plain, emoji = jvm.TextClassifier(client, "xlmr-tagger").classifyBatch(
        [*PLAIN_TEXTS, EMOJI_TEXT], 1
    )
    for found, rows in zip(plain, expected("xlmr-tagger")["entities"], strict=True):
        entities = found.getEntities()
        assert_entities(
            [(e.getClassName(), e.getStart(), e.getEnd(), e.getProbability()) for e in entities],
            rows,
        )
    chars, entities = EMOJI_TEXT.encode("utf-16-le"), emoji.getEntities()
    parts = [chars[2 * e.getStart() : 2 * e.getEnd()].decode("utf-16-le") for e in entities]
    assert parts == [e.getText() for e in entities]
    assert any("🚢" in part for part in parts)


def test_a_long_list_goes_as_several_requests(jvm, client):
    embedder = jvm.Embedder(client, "embedder")
    embedded = embedder.embedBatch(FILLER + TEXTS)[len(FILLER) :]
    assert_close([each.getValues() for each in embedded], expected("embedder")["embed"])
    with fails(r"texts\[1\].*begins at index 2048"):
        embedder.refusingLongTexts().embedBatch([*FILLER, "a", LONG])

    queries = [QUERY] * len(FILLER + TEXTS)
    pairs = jvm.TextClassifier(client, "reranker").classifyBatch(queries, FILLER + TEXTS, 1)
    found = [each.getClasses()[0].getProbability() for each in pairs[len(FILLER) :]]
    assert_close(found, pair_probabilities())

    best, second, *_, worst = (TEXTS[i] for i in best_first(expected("reranker")["rerank"][:6]))
    documents = [second, *[worst] * len(FILLER), best]
    ranked = jvm.Reranker(client, "reranker").rerank(QUERY, documents, 2)
    assert [(each.getIndex(), each.getText()) for each in ranked] == [(2049, best), (0, second)]


def test_refusals(jvm, client):
    embedder, reranker = jvm.Embedder(client, "embedder"), jvm.Reranker(client, "reranker")
    classifier = jvm.TextClassifier(client, "classifier")
    for method, arguments, name in [
        (embedder.embed, ["🙂\ud83d"], "text"),
        (embedder.embedBatch, [["🙂", "ab\ude42\ud83d"]], r"texts\[1\]"),
        (reranker.rerank, ["ab\ud83dc", ["a"]], "query"),
        (reranker.rerank, ["q", ["ab\ud83d"]], r"documents\[0\]"),
        (classifier.classify, ["ab\ud83d"], "text"),
        (classifier.classify, ["a", "ab\ud83d", 1], "pair"),
        (classifier.classifyBatch, [["a"], ["ab\ud83d"], 1], r"pairs\[0\]"),
    ]:
        with fails(f"IllegalArgumentException: {name} has an unpaired surrogate at index 2"):
            method(*arguments)
    for method, arguments in [
        (embedder.refusingLongTexts().embed, [LONG]),
        (reranker.refusingLongTexts().rerank, [QUERY, [LONG]]),
        (classifier.refusingLongTexts().classify, [LONG]),
    ]:
        with fails(r"InferryException: INVALID_ARGUMENT.* tokens"):
            method(*arguments)
    with fails("topK must be 1 or more"):
        reranker.rerank("q", ["a"], 0)
    with fails(r"FAILED_PRECONDITION.*cannot embed"):
        jvm.Embedder(client, "reranker").embed("a")
