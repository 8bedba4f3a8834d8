"""What the tests of the clients and the console expect, from the models' own libraries."""

import numpy as np

from tests.text import cases

MOODS = list(cases.MOODS["id2label"].values())
# Each emoji is one code point, and two of the units that Java and JavaScript count.
EMOJI_TEXT = "🙂🙂 " + " 🚢 ".join(cases.STORY.split()[:14])


def assert_close(actual, expected, tolerance=1e-4):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def extents(limit, query=None):
    """For each of TEXTS, the tokens that a BERT reads and whether it cuts the text."""
    tokenizer = cases.tokenizer_of("bert")
    before = 0 if query is None else len(tokenizer.encode(query)) - 1
    lengths = [before + len(tokenizer.encode(text)) for text in cases.TEXTS]
    return [(min(length, limit), length > limit) for length in lengths]


def best_first(scores):
    return np.argsort(-np.asarray(scores), kind="stable").tolist()


def pair_probabilities():
    """What the reranker gives as a classifier, for QUERY with each of TEXTS."""
    return 1 / (1 + np.exp(-cases.expected("reranker")["rerank"]))


def assert_entities(found, expected):
    """Both have rows of a type, a start, an end and a probability."""
    assert expected
    assert [list(row[:3]) for row in found] == [row[:3] for row in expected]
    assert_close([row[3] for row in found], [row[3] for row in expected])
