"""Each API's own shapes and rules, and what all do with long texts and bad input."""

import base64
import json

import grpc
import numpy as np
import pytest
import tritonclient.http as triton

from inferry.v1.predictor_pb2 import (
    ClassifyRequest,
    EmbedRequest,
    EmbedResponse,
    PredictRequest,
    RerankRequest,
)
from tests.e2e.server_process import PATIENCE, http_get
from tests.text import cases
from tests.text.calls import ask, assert_close, embed, post, predictor, unit

TEXTS, QUERY = cases.TEXTS, cases.QUERY
TOKENIZER = cases.tokenizer_of("bert")
# Its folder has a default prompt, and no Normalize.
RAW = "bert-prompted"
SECRET = "my-secret-text"


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


def test_native_calls_follow_the_folder_unless_told(text_server):
    rows = cases.expected(RAW)["embed"]
    assert_close(embed(text_server, RAW, TEXTS), rows)
    assert_close(embed(text_server, RAW, TEXTS, normalize=True, dimensions=9), unit(rows[:, :9]))
    assert_close(
        embed(text_server, RAW, TEXTS, prompt_name="query"), cases.expected(RAW)["embed_query"]
    )
    reply = ask(text_server, "/v1/models/reranker:rerank", query=QUERY, documents=TEXTS, top_k=2)
    scores = cases.expected("reranker")["rerank"]
    assert [result["index"] for result in reply["results"]] == list(np.argsort(-scores)[:2])
    assert_close([result["score"] for result in reply["results"]], -np.sort(-scores)[:2])


@pytest.mark.parametrize("form", ["float", "base64"])
def test_openai_embeddings_are_normalised_and_counted(text_server, form):
    reply = ask(
        text_server, "/v1/embeddings", model=RAW, input=TEXTS, encoding_format=form, dimensions=9
    )
    read = (lambda text: np.frombuffer(base64.b64decode(text), "<f4")) if form == "base64" else list
    assert_close(
        [read(item["embedding"]) for item in reply["data"]],
        unit(cases.expected(RAW)["embed"][:, :9]),
    )
    assert [item["index"] for item in reply["data"]] == list(range(len(TEXTS)))
    tokens = sum(min(len(TOKENIZER.encode("deck: " + text)), 200) for text in TEXTS)
    assert reply["usage"] == {"prompt_tokens": tokens, "total_tokens": tokens}


def test_token_lists_count_only_inside_the_models_own_frame(text_server):
    lists = [TOKENIZER.encode(text).ids for text in TEXTS]
    rows = cases.expected("embedder")["embed"]
    assert_close(ask(text_server, "/embed", model="embedder", inputs=lists), rows)
    assert_close(ask(text_server, "/embed", model="embedder", inputs=lists[0]), rows[:1])
    for ids, complaint in [
        ([[9906, 1917]], "check_embedding_ctx_length=False"),
        ([2, 9, 70000, 3], "token 2 is out of range"),
        ([2, -1, 3], "out of range"),
    ]:
        status, _, reply = post(text_server, "/v1/embeddings", {"model": "embedder", "input": ids})
        assert (status, reply["error"]["type"]) == (400, "invalid_request_error")
        assert complaint in reply["error"]["message"]


def test_cohere_and_jina_get_probabilities(text_server):
    scores = sigmoid(cases.expected("reranker")["rerank"])
    documents = [{"text": TEXTS[0]}, *TEXTS[1:]]
    reply = ask(
        text_server,
        "/v1/rerank",
        model="reranker",
        query=QUERY,
        documents=documents,
        top_n=3,
        return_documents=True,
    )
    best = np.argsort(-scores)[:3]
    assert [(r["index"], r["document"]["text"]) for r in reply["results"]] == [
        (i, TEXTS[i]) for i in best
    ]
    assert_close([r["relevance_score"] for r in reply["results"]], scores[best])


def test_tei_embeds_and_reranks_by_its_own_defaults(text_server):
    rows = cases.expected(RAW)["embed"]
    assert_close(ask(text_server, "/embed", model=RAW, inputs=TEXTS), unit(rows))
    assert_close(
        ask(text_server, f"/embed?model={RAW}", inputs=TEXTS[0], normalize=False), rows[:1]
    )
    pair = {"source_sentence": TEXTS[0], "sentences": TEXTS[1:]}
    assert_close(
        ask(text_server, "/similarity", model=RAW, inputs=pair), unit(rows[1:]) @ unit(rows[0])
    )
    logits = cases.expected("reranker")["rerank"]
    for raw, scores in [(False, sigmoid(logits)), (True, logits)]:
        ranks = ask(
            text_server,
            "/rerank",
            model="reranker",
            query=QUERY,
            texts=TEXTS,
            raw_scores=raw,
            return_text=True,
        )
        assert [rank["text"] for rank in ranks] == [TEXTS[i] for i in np.argsort(-logits)]
        assert_close([rank["score"] for rank in ranks], -np.sort(-scores))


def test_tei_predicts_for_a_text_a_pair_or_a_list(text_server):
    rows = cases.expected("classifier")["classify"]
    wanted = [dict(zip(["sad", "calm", "glad"], row, strict=True)) for row in rows]
    one = ask(text_server, "/predict", model="classifier", inputs=TEXTS[0])
    assert {c["label"]: c["score"] for c in one} == pytest.approx(wanted[0], abs=1e-4)
    several = ask(text_server, "/predict", model="classifier", inputs=[[text] for text in TEXTS])
    assert [classes[0]["label"] for classes in several] == [max(row, key=row.get) for row in wanted]
    assert ask(text_server, "/", model="classifier", inputs=TEXTS) == several
    [pair] = ask(text_server, "/predict", model="reranker", inputs=[QUERY, TEXTS[2]])
    assert pair["score"] == pytest.approx(
        sigmoid(cases.expected("reranker")["rerank"][2]), abs=1e-4
    )


def test_tei_tokenizes_with_offsets_in_bytes(text_server):
    text = TEXTS[3]
    [tokens] = ask(text_server, "/tokenize", model="embedder", inputs=text)
    theirs = TOKENIZER.encode(text)
    assert [token["id"] for token in tokens] == theirs.ids
    assert tokens[0] == {"id": 2, "text": "[CLS]", "special": True, "start": None, "stop": None}
    places = [
        (len(text[:a].encode()), len(text[:b].encode()), text[a:b]) for a, b in theirs.offsets
    ]
    assert [(t["start"], t["stop"], t["text"]) for t in tokens[1:-1]] == places[1:-1]


def test_a_model_need_be_named_only_where_several_could_answer(
    start_server, text_models, text_server
):
    server = start_server(text_models / "embedder", text_models / "reranker")
    assert_close(ask(server, "/embed", inputs=TEXTS), cases.expected("embedder")["embed"])
    assert_close(ask(server, "/", inputs=TEXTS), cases.expected("embedder")["embed"])
    assert len(ask(server, "/rerank", query=QUERY, texts=TEXTS)) == len(TEXTS)
    assert http_get(server.http_address, "/info")[0] == 422
    info = json.loads(http_get(server.http_address, "/info?model=embedder")[1])
    assert (info["model_type"], info["max_input_length"]) == (
        {"embedding": {"pooling": "mean"}},
        128,
    )
    assert info["model_dtype"] == "float32"
    assert http_get(server.http_address, "/health")[0] == 200
    status, _, reply = post(text_server, "/embed", {"inputs": "a"})
    assert status == 422
    assert "set `model` to one of: bert-first-dense" in reply["error"]


def test_a_model_that_failed_to_load_is_not_silently_replaced(start_server, text_models, tmp_path):
    broken = cases.write_model("mpnet-mean", tmp_path / "broken")
    (broken / "tokenizer.json").write_text("{")
    server = start_server(broken, text_models / "embedder")
    assert "one of: broken, embedder" in post(server, "/embed", {"inputs": "a"})[2]["error"]


def test_a_cut_text_is_reported_or_refused(text_server):
    stub = predictor(text_server)
    lengths = [len(TOKENIZER.encode(text)) for text in TEXTS]
    cut = sum(length > 128 for length in lengths)
    before = text_server.metric("inferry_truncated_texts_total", model="embedder")
    results = stub.Embed(EmbedRequest(model="embedder", texts=TEXTS)).results
    assert [(r.tokens, r.truncated) for r in results] == [(min(n, 128), n > 128) for n in lengths]
    assert text_server.metric("inferry_truncated_texts_total", model="embedder") - before == cut > 0
    ranking = stub.Rerank(
        RerankRequest(model="reranker", query=QUERY, documents=[TEXTS[-1]] * 3, top_k=1)
    )
    assert ranking.truncated_documents == 3
    for path, key in [("/embed", "inputs"), ("/v1/embeddings", "input")]:
        body = {"model": "embedder", key: TEXTS}
        assert post(text_server, path, body)[1]["Inferry-Truncated"] == str(cut)
        assert "longer than the model's 128 tokens" in str(
            post(text_server, path, body | {"truncate": False})[2]
        )
    with pytest.raises(grpc.RpcError, match=r"texts\[1\]: it is longer than"):
        stub.Classify(
            ClassifyRequest(model="tagger", texts=["a", TEXTS[-1]], refuse_long_texts=True)
        )


def test_tei_may_cut_the_start(text_server):
    ids = TOKENIZER.encode(TEXTS[-1]).ids
    last = ask(text_server, "/embed", model="embedder", inputs=[ids[0], *ids[-127:]])
    assert (
        ask(text_server, "/embed", model="embedder", inputs=TEXTS[-1], truncation_direction="Left")
        == last
    )


def infer_texts(server, model, **texts):
    inputs = [triton.InferInput(name, [len(values), 1], "BYTES") for name, values in texts.items()]
    for tensor, values in zip(inputs, texts.values(), strict=True):
        tensor.set_data_from_numpy(np.array([[text.encode()] for text in values], object))
    with triton.InferenceServerClient(server.http_address) as client:
        return client.infer(model, inputs)


def test_bytes_over_the_open_inference_protocol(text_server):
    reply = infer_texts(text_server, "embedder", text=TEXTS)
    assert_close(reply.as_numpy("embedding"), cases.expected("embedder")["embed"])
    assert reply.as_numpy("truncated")[[0, -1], 0].tolist() == [False, True]
    reply = infer_texts(text_server, "reranker", text=[QUERY] * len(TEXTS), text_pair=TEXTS)
    assert_close(reply.as_numpy("scores")[:, 0], cases.expected("reranker")["rerank"])
    assert_close(
        infer_texts(text_server, "classifier", text=TEXTS).as_numpy("scores"),
        cases.expected("classifier")["classify"],
    )
    tagged = cases.expected("tagger")
    rows = infer_texts(text_server, "tagger", text=tagged["texts"]).as_numpy("entities")
    assert_close(
        rows[:, [0, 2, 3, 4]],
        [[i, *row[1:]] for i, own in enumerate(tagged["entities"]) for row in own],
    )
    metadata = json.loads(http_get(text_server.http_address, "/v2/models/embedder")[1])
    assert metadata["inputs"] == [{"name": "text", "datatype": "BYTES", "shape": [-1, 1]}]


def strings(name, *shape):
    return {
        "name": name,
        "datatype": "BYTES",
        "shape": shape,
        "data": [TEXTS[-1]] * int(np.prod(shape)),
    }


@pytest.mark.parametrize(
    ("model", "inputs", "parameters", "complaint"),
    [
        ("reranker", [strings("text", 1, 2)], {}, "must be [N, 1]"),
        ("reranker", [strings("text", 1, 1)], {}, "text_pair"),
        ("classifier", [strings("text", 1), strings("text_pair", 0)], {}, "text_pair"),
        ("embedder", [strings("text", 1), strings("text_pair", 1)], {}, "text_pair"),
        ("embedder", [strings("text", 1)], {"refuse_long_texts": True}, "forbids cutting"),
        ("embedder", [strings("text", 1)], {"truncate": False}, "forbids cutting"),
        ("embedder", [strings("text", 1)], {"prompt_name": "query"}, "prompt_name"),
    ],
)
def test_text_ports_are_checked(text_server, model, inputs, parameters, complaint):
    status, _, reply = post(
        text_server, f"/v2/models/{model}/infer", {"inputs": inputs, "parameters": parameters}
    )
    assert status == 400
    assert complaint in reply["error"]


@pytest.mark.parametrize(
    ("path", "body", "complaint"),
    [
        (
            "/?model=classifier",
            {"inputs": "a", "parameters": {"candidate_labels": ["b"]}},
            "candidate_labels",
        ),
        ("/?model=embedder", {"inputs": "a", "parameters": {"targets": ["b"]}}, "targets"),
        ("/embed?model=embedder", {"inputs": "a", "parameters": {"max_length": 3}}, "max_length"),
        ("/v1/embeddings?model=embedder", {"input": "a", "normalize": False}, "can only be true"),
        (
            "/v1/embeddings?model=embedder",
            {"input": "a", "add_special_tokens": False},
            "only be true",
        ),
        ("/?model=classifier", {"inputs": ["a", "b"]}, "a pair or a batch"),
        ("/embed?model=embedder", {"inputs": "a", "prompt": "b"}, "`prompt`"),
        ("/embed?model=embedder", {"inputs": "a", "model": "mpnet-mean"}, "differ in `model`"),
        ("/v1/embeddings?model=embedder", {"input": "a", "input_type": "query"}, "input_type"),
        (
            "/v1/embeddings?model=embedder",
            {"input": [[7] * 280] * 1000},
            "check_embedding_ctx_length=False",
        ),
        (
            "/v1/rerank?model=reranker",
            {"query": "a", "documents": TEXTS, "truncation": False},
            "forbids cutting",
        ),
        (
            "/v1/rerank?model=reranker",
            {"query": "a", "documents": [{"text": "b", "image": "c"}]},
            "no `image`",
        ),
    ],
)
def test_no_field_that_changes_the_answer_is_ignored(text_server, path, body, complaint):
    status, _, reply = post(text_server, path, body)
    assert status in (400, 422)
    assert complaint in str(reply)


def test_other_providers_fields_may_ask_for_what_is_done_anyway(text_server):
    idle = {"normalized": True, "embedding_type": "float", "late_chunking": False}
    [one] = ask(text_server, "/v1/embeddings", model="embedder", input=TEXTS[0], **idle)["data"]
    assert_close(one["embedding"], cases.expected("embedder")["embed"][0])


def test_a_body_may_begin_with_a_byte_order_mark(text_server):
    path, body = "/v1/models/classifier:classify", {"texts": ["a"]}
    assert post(text_server, path, json.dumps(body).encode("utf-8-sig"))[2] == ask(
        text_server, path, **body
    )


def test_predict_takes_texts(text_server):
    [rows, _] = (
        predictor(text_server).Predict(PredictRequest(model="embedder", texts=TEXTS)).outputs
    )
    assert_close(
        np.frombuffer(rows.data, np.float32).reshape(rows.shape),
        cases.expected("embedder")["embed"],
    )


def test_a_bad_message_of_a_stream_fails_alone(text_server):
    good = EmbedRequest(model="embedder", texts=TEXTS[:1]).SerializeToString()
    not_utf8 = (
        EmbedRequest(model="embedder", texts=[SECRET + "?"])
        .SerializeToString()
        .replace(b"?", b"\xff")
    )
    empty = EmbedRequest(model="embedder").SerializeToString()
    call = text_server.channel.stream_stream(
        "/inferry.v1.Predictor/StreamEmbed", None, EmbedResponse.FromString
    )
    replies = list(call(iter([good, not_utf8, empty, good]), timeout=PATIENCE))
    assert "not UTF-8" in replies[1].error.message
    assert "`texts` must hold at least one text" in replies[2].error.message
    for reply in replies[::3]:
        assert_close(list(reply.results[0].values), cases.expected("embedder")["embed"][0])
    assert SECRET not in text_server.log()


@pytest.mark.parametrize(
    ("path", "body", "status", "complaint"),
    [
        ("/embed?model=embedder", {"inputs": []}, 400, "Empty"),
        (
            "/embed?model=embedder",
            b'{"inputs": ["a", "' + SECRET.encode() + b'\xff"]}',
            422,
            "inputs[1]: it is not valid UTF-8",
        ),
        ("/embed?model=embedder", b'{"inputs": "' + SECRET.encode(), 422, "not valid at byte"),
        ("/embed?model=embedder", {"inputs": [SECRET] * 2049}, 422, "may hold 2048 texts"),
        ("/embed?model=embedder", {"inputs": SECRET * 300000}, 422, "a text may have 4194304"),
        ("/embed?model=embedder", {"inputs": [SECRET, {}]}, 422, "must be a string"),
        ("/embed?model=embedder", {"inputs": SECRET, "dimensions": 25}, 422, "from 1 to 24"),
        ("/embed?model=embedder", {"inputs": SECRET, "prompt_name": SECRET}, 422, "it has none"),
        ("/embed?model=reranker", {"inputs": SECRET}, 424, "cannot embed: it is a cross-encoder"),
        (
            "/rerank?model=classifier",
            {"query": SECRET, "texts": ["a"]},
            424,
            "a classifier with 3 labels",
        ),
        ("/rerank?model=reranker", {"texts": [SECRET]}, 422, "`query` is missing"),
        ("/predict?model=tagger", {"inputs": [SECRET, SECRET]}, 422, "takes a single text"),
        ("/predict?model=classifier", {"inputs": [SECRET] * 3}, 422, "a pair of them"),
        ("/embed_sparse", {"inputs": SECRET}, 501, "sparse embeddings"),
        (
            "/v1/embeddings",
            {"model": "text-embedding-3-small", "input": SECRET},
            404,
            "model_not_found",
        ),
        (
            "/v1/embeddings",
            {"model": "embedder", "input": SECRET, "encoding_format": "int8"},
            400,
            "float or base64",
        ),
        (
            "/v1/rerank",
            {"model": "reranker", "query": SECRET, "documents": [{"image": SECRET}]},
            400,
            "documents[0]",
        ),
        (
            "/v1/rerank",
            {"model": "reranker", "query": "a", "documents": ["b"], "rank_fields": ["c"]},
            400,
            "rank_fields",
        ),
        (
            "/v1/models/embedder:embed",
            {"texts": [SECRET], "normalise": True},
            400,
            "unexpected key",
        ),
        (
            "/v1/models/classifier:classify",
            {"texts": [SECRET], "text_pairs": ["a", "b"]},
            400,
            "2 to pair",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_clearly_and_never_logged(text_server, path, body, status, complaint):
    actual, _, reply = post(text_server, path, body)
    assert actual == status, reply
    assert complaint in json.dumps(reply)
    assert_close(embed(text_server, "embedder", TEXTS[:1]), cases.expected("embedder")["embed"][:1])
    assert SECRET not in text_server.log() + json.dumps(reply) + text_server.metrics_text()


def test_tokens_and_metrics_cover_every_route(start_server, text_models, tmp_path):
    (tmp_path / "tokens").write_text("a-token-of-some-length-0123456789\n")
    server = start_server(text_models / "embedder", "--token-file", tmp_path / "tokens")
    routes = {
        "/v1/embeddings": "input",
        "/embed": "inputs",
        "/": "inputs",
        "/v1/models/embedder:embed": "texts",
    }
    for path, key in routes.items():
        assert post(server, path, {key: ["a b"]})[0] == 401
        assert (
            post(
                server,
                path,
                {key: ["a b"]},
                "Authorization: Bearer a-token-of-some-length-0123456789",
            )[0]
            == 200
        )
    assert post(server, "/v1/embeddings", {"input": "a"})[2]["error"]["code"] == "invalid_api_key"
    assert [http_get(server.http_address, path)[0] for path in ("/info", "/v1/models")] == [
        401,
        401,
    ]
    assert server.metric("inferry_requests_total", model="embedder", task="embed") == len(routes)
    assert server.metric("inferry_tokens_total", model="embedder") == 4 * len(routes)
