"""From text to answer, against what each model's own library gave."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inferry.v1.predictor_pb2 import ClassifyRequest, EmbedRequest, RerankRequest
from tests.e2e.server_process import PATIENCE, ServerProcess
from tests.parity.capped import needs_gpu
from tests.text import cases
from tests.text.calls import assert_close, embed, predictor
from tests.text.strings import seeded_strings
from tests.trained.fetch import from_hub


def check_embeddings(stub, model, rows, **options):
    reply = stub.Embed(EmbedRequest(model=model, texts=cases.TEXTS, **options), timeout=PATIENCE)
    assert_close([list(result.values) for result in reply.results], rows)


def check_scores(stub, model, scores):
    reply = stub.Rerank(
        RerankRequest(model=model, query=cases.QUERY, documents=cases.TEXTS), timeout=PATIENCE
    )
    ours = [result.score for result in reply.results]
    assert ours == sorted(ours, reverse=True)
    assert {r.index: r.score for r in reply.results} == pytest.approx(
        dict(enumerate(scores)), abs=1e-4
    )


def check_classes(stub, model, rows):
    reply = stub.Classify(ClassifyRequest(model=model, texts=cases.TEXTS), timeout=PATIENCE)
    for result, row in zip(reply.results, rows, strict=True):
        assert [one.class_id for one in result.classes] == list(np.argsort(-row))
        assert_close([one.probability for one in result.classes], -np.sort(-row))


def check_entities(stub, model, texts, entities):
    reply = stub.Classify(ClassifyRequest(model=model, texts=texts), timeout=PATIENCE)
    assert all(entities)
    for text, result, rows in zip(texts, reply.results, entities, strict=True):
        ours = result.text.entities
        # The library counts the space before a word as a part of it.
        wanted = [(kind, end - len(text[start:end].lstrip()), end) for kind, start, end, _ in rows]
        assert [(one.class_name, one.start, one.end) for one in ours] == wanted
        assert [one.text for one in ours] == [text[start:end] for _, start, end in wanted]
        assert [one.probability for one in ours] == pytest.approx(
            [row[3] for row in rows], abs=1e-4
        )


def check(server, model, expected):
    stub = predictor(server)
    if "embed" in expected:
        check_embeddings(stub, model, expected["embed"])
    elif "rerank" in expected:
        check_scores(stub, model, expected["rerank"])
    elif "classify" in expected:
        check_classes(stub, model, expected["classify"])
    else:
        check_entities(stub, model, expected["texts"], expected["entities"])
    if "embed_query" in expected:
        check_embeddings(stub, model, expected["embed_query"], prompt_name="query")


@pytest.mark.parametrize("name", cases.MODELS)
def test_each_family_and_head(text_server, name):
    check(text_server, name, cases.expected(name))


@pytest.mark.parametrize("context", ["reference", pytest.param("opencl:0", marks=needs_gpu)])
def test_other_contexts(start_server, text_models, context):
    names = ["mpnet-mean", "modernbert-classifier"]
    server = start_server(*(text_models / name for name in names), "--context", context)
    for name in names:
        check(server, name, cases.expected(name))


@needs_gpu
def test_a_device_plans_few_sizes_for_packed_texts(start_server, text_models):
    server = start_server(text_models / "mpnet-mean", "--context", "opencl:0")
    stub = predictor(server)

    def plan_bytes_after(lengths):
        for words in lengths:
            stub.Embed(EmbedRequest(model="mpnet-mean", texts=["a " * words]), timeout=PATIENCE)
        return server.metric("inferry_model_memory_bytes", kind="plans")

    assert 0 < plan_bytes_after([1]) == plan_bytes_after(range(2, 7))


@pytest.mark.parametrize("repository", cases.PUBLIC_MODELS)
def test_public_models(repository):
    with ServerProcess(from_hub(repository)) as server:
        check(server, repository.split("/")[1], cases.expected(repository))


def test_an_onnx_export_agrees_with_its_original(start_server, tmp_path):
    export = from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    folder = tmp_path / "export"
    (folder / "onnx").mkdir(parents=True)
    for name in ["onnx/model.onnx", "config.json", "tokenizer.json", "tokenizer_config.json"]:
        (folder / name).write_bytes((export / name).read_bytes())
    (folder / "inferry.json").write_text(
        json.dumps({"text": {"pooling": "mean", "normalize": True, "max_tokens": 256}})
    )
    check(start_server(folder), "export", cases.expected("sentence-transformers/all-MiniLM-L6-v2"))


def assert_bits_ignore_batch_mates(server, model):
    texts = [*seeded_strings(60, seed=4), *cases.TEXTS]
    alone = np.concatenate([embed(server, model, [text]) for text in texts])
    runs = server.metric("inferry_batch_size_count", model=model)
    with ThreadPoolExecutor(6) as pool:
        parts = list(pool.map(lambda start: embed(server, model, texts[start::3]), [0, 1, 2] * 4))
    for start, part in enumerate(parts):
        assert part.tobytes() == alone[start % 3 :: 3].tobytes()
    assert server.metric("inferry_batch_size_count", model=model) - runs < 2 * len(texts), (
        "they were not batched"
    )


@pytest.mark.parametrize("name", ["embedder", "bert-first-dense", "mpnet-mean", "modernbert-mean"])
def test_bits_do_not_depend_on_batch_mates(start_server, text_models, name):
    assert_bits_ignore_batch_mates(start_server(text_models / name, "--threads", 2), name)
