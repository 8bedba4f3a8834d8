"""The console's text box in headless Chromium, against real servers."""

import json
import re
import sys

import numpy as np
import pytest
from google.protobuf import json_format
from selenium.webdriver import Keys as Key

from inferry.v1.predictor_pb2 import ClassifyRequest, EmbedRequest, RerankRequest
from tests.e2e import generated_models
from tests.e2e.oracle import picture
from tests.e2e.server_process import ONE_THREAD
from tests.e2e.test_console import (
    GRPCURL_STAND_IN,
    MARKUP,
    browser,
    choose,
    copy_call,
    page,
    run,
    written,
)
from tests.text.calls import unit
from tests.text.cases import PLAIN_TEXTS, QUERY, TEXTS, expected
from tests.text.client_checks import EMOJI_TEXT, MOODS, assert_close, best_first, extents

__all__ = ["browser", "page"]  # Fixtures.

# Those of TEXTS that are one line, and not a blank one.
PLACES = [0, 2, 5, 7]
LINES = [TEXTS[i] for i in PLACES]
ODD_TEXT = f'@it\'s "$(id)" `id` \\n 100%s é🙂\t\x1b\u202e {MARKUP}'


def fill(page, lines, query=QUERY):
    # The driver cannot type an emoji.
    page.script(
        "[texts.value, query.value] = arguments;"
        "texts.dispatchEvent(new Event('input', {bubbles: true}))",
        "\n".join(lines),
        query,
    )


def await_answer(page):
    page.wait(lambda: " ms" in page.text("#outcome") or page.text("#try-error"))


def send(page, lines, query=QUERY):
    fill(page, lines, query)
    page.find("#send").click()
    await_answer(page)


def open_model(page, server, model):
    page.open(server, model)
    page.wait(lambda: page.texts("#writing"))


def numbers_in(text):
    return [float(each) for each in re.findall(r"-?\d+\.\d+(?:e-?\d+)?", text)]


def notes_for(read):
    return [f"{tokens} tokens" + ", truncated" * is_cut for tokens, is_cut in read]


def unlabelled(page, selector):
    """The text of each match, without the labels of its entities."""
    return page.script(
        """return [...document.querySelectorAll(arguments[0])].map((each) => {
          const copy = each.cloneNode(true);
          for (const label of copy.querySelectorAll('small')) label.remove();
          return copy.textContent;
        })""",
        selector,
    )


def test_embeddings_and_their_similarities(page, text_server):
    open_model(page, text_server, "embedder")
    facts = dict(page.rows("#facts div"))
    assert (facts["Maximum length"], facts["Dimensions"]) == ("128 tokens", "24")
    assert not page.texts("#stage, #choose, #query, #prompt-name, #no-pictures")
    send(page, [LINES[0], " ", *LINES[1:], ""])
    rows = expected("embedder")["embed"][PLACES]
    vectors = page.texts("#text-results code")
    assert {each.partition(":")[0] for each in vectors} == {"24 values"}
    assert_close([numbers_in(each) for each in vectors], rows[:, :4], 2e-4)
    assert page.texts("#text-results .note") == notes_for(extents(128)[i] for i in PLACES)
    assert page.text("#cut") == "1 text was truncated to 128 tokens."

    # Its vectors are not of length 1.
    choose(page, "bert-prompted")
    await_answer(page)
    for key, prompt in [("embed", None), ("embed_query", "query")]:
        if prompt:
            page.find(f"option[value={prompt}]").click()
            await_answer(page)
        rows = expected("bert-prompted")[key][PLACES]
        assert_close(
            [numbers_in(each) for each in page.texts("#text-results code")], rows[:, :4], 2e-4
        )
        table = np.array([row[1:] for row in page.rows("#alike tbody tr")], float)
        assert_close(table, unit(rows) @ unit(rows).T, 6e-4)


def test_a_ranking(page, text_server):
    open_model(page, text_server, "reranker")
    send(page, LINES)
    scores = expected("reranker")["rerank"][PLACES]
    order = best_first(scores)
    notes = notes_for(extents(200, QUERY)[i] for i in PLACES)
    assert page.rows("#text-results .line") == [[str(i + 1), LINES[i], notes[i]] for i in order]
    assert_close(numbers_in(page.text("#text-results code")), scores[order], 6e-4)


def test_classes_by_keyboard_and_an_error(page, text_server):
    open_model(page, text_server, "classifier")
    page.find("#texts").clear()
    page.find("#texts").send_keys(TEXTS[0], Key.ENTER, TEXTS[5], Key.CONTROL, Key.ENTER)
    await_answer(page)
    best = [
        (MOODS[i], row[i])
        for row in expected("classifier")["classify"][[0, 5]]
        for i in best_first(row)
    ]
    shown = page.rows(".classes li")
    assert [row[0] for row in shown] == [name for name, _ in best]
    assert_close([float(row[2].rstrip("%")) for row in shown], [100 * p for _, p in best], 0.06)
    assert not page.texts("#cut")

    send(page, [])
    assert "at least one text" in page.text("#try-error")
    assert not page.texts("#text-results li")


def test_entities_are_marked(page, text_server):
    open_model(page, text_server, "xlmr-tagger")
    send(page, PLAIN_TEXTS)
    by_text = zip(PLAIN_TEXTS, expected("xlmr-tagger")["entities"], strict=True)
    entities = [(text[start:end], kind) for text, rows in by_text for kind, start, end, _ in rows]
    assert entities
    assert list(zip(unlabelled(page, "mark"), page.texts("mark bdi"), strict=True)) == entities

    send(page, [EMOJI_TEXT])
    reply = page.script(
        """return fetch('v1/models/xlmr-tagger:classify', {method: 'POST', body: arguments[0]})
          .then((reply) => reply.json())""",
        json.dumps({"texts": [EMOJI_TEXT]}),
    )
    parts = [entity["text"] for entity in reply["results"][0]["text"]["entities"]]
    assert parts
    assert unlabelled(page, "mark") == parts


@pytest.mark.parametrize("model", ["embedder", "reranker", "classifier", "xlmr-tagger"])
def test_texts_stay_text_and_fit_a_narrow_screen(page, text_server, model):
    page.emulate(320, 640)
    open_model(page, text_server, model)
    lines = [MARKUP, ODD_TEXT, EMOJI_TEXT, "w" * 90, *LINES]
    send(page, lines, MARKUP)
    assert sorted(unlabelled(page, "#text-results .text")) == sorted(lines)
    assert not page.texts("#try img, #try b")
    too_wide = page.script(
        """return [...document.querySelectorAll('body *:not(.scroller *)')]
          .filter((each) => each.getBoundingClientRect().right > 320)
          .map((each) => each.outerHTML)"""
    )
    assert too_wide == []


@pytest.mark.parametrize(
    ("method", "message", "show"),
    [
        (
            "Embed",
            EmbedRequest(model="bert-prompted", texts=[TEXTS[0], ODD_TEXT], prompt_name="query"),
            "found[0].values",
        ),
        (
            "Rerank",
            RerankRequest(model="reranker", query=QUERY, documents=[TEXTS[0], ODD_TEXT]),
            "[each.score for each in found if each.index == 0]",
        ),
        (
            "Classify",
            ClassifyRequest(model="classifier", texts=[TEXTS[0], ODD_TEXT]),
            "[each.probability for each in found[0].classes]",
        ),
    ],
    ids=["embed", "rerank", "classify"],
)
def test_the_copied_calls_work(page, text_server, tmp_path, method, message, show):
    open_model(page, text_server, message.model)
    if method == "Embed":
        page.find("option[value=query]").click()
    fill(page, [TEXTS[0], ODD_TEXT])

    results = json.loads(run("bash", copy_call(page, "curl"), tmp_path))["results"]
    record = expected(message.model)
    if method == "Embed":
        wanted, found = record["embed_query"][0], results[0]["values"]
    elif method == "Rerank":
        wanted, found = record["rerank"][:1], [r["score"] for r in results if r["index"] == 0]
    else:
        wanted = sorted(record["classify"][0], reverse=True)
        found = [each["probability"] for each in results[0]["classes"]]
    assert len(results) == 2
    assert_close(found, wanted)

    program = f"{copy_call(page, 'python')}\nprint(*{show})"
    assert_close(numbers_in(run(sys.executable, program, tmp_path).splitlines()[-1]), wanted)

    *words, sent = run("bash", GRPCURL_STAND_IN + copy_call(page, "grpcurl"), tmp_path).split("\n")
    assert words[-2:] == [text_server.address, f"inferry.v1.Predictor/{method}"]
    assert json_format.Parse(sent, type(message)()) == message


def test_pictures_and_texts_take_turns(page, start_server, text_models, tmp_path):
    generated_models.classifier(tmp_path / "pictures")
    server = start_server(tmp_path / "pictures", text_models / "classifier", *ONE_THREAD)
    open_model(page, server, "classifier")
    send(page, LINES)
    choose(page, "pictures")
    assert page.text("#try-title") == "Try a picture"
    assert not page.texts("#writing, #text-results li, #cut, #outcome")
    page.drop(written(tmp_path, picture(0)))
    assert "@noise.png" in page.text("#call")

    choose(page, "classifier")
    await_answer(page)
    assert page.texts("#text-results .text") == LINES
    assert not page.texts("#stage, #results li")
    assert LINES[0] in page.text("#call")


def test_the_steps_can_be_timed(page, text_server):
    open_model(page, text_server, "embedder")
    page.find("#size").send_keys("16")
    page.time_steps()
    assert page.text("#plan-error") == ""
    assert "[16]" in page.text("#plan-summary")
