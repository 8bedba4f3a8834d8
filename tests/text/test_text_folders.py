"""Folders as people have them: ONNX exports, other spellings, and what must be refused."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file
from tritonclient.utils import InferenceServerException

import inferry
from tests.e2e.cli_process import cli, failure
from tests.text import cases
from tests.text.calls import ask, assert_close, embed, post
from tests.text.test_text_routes import infer_texts


def update(path, **changes):
    cases.write_json(path, (json.loads(path.read_text()) if path.exists() else {}) | changes)


def write_export(folder):
    """An encoder in which every token sees the others, with the files of "bert-prompted"."""
    cases.write_model("bert-prompted", folder)
    table = np.random.default_rng(0).standard_normal((400, 24), np.float32)
    nodes = [
        helper.make_node("Mul", ["input_ids", "attention_mask"], ["ids"]),
        helper.make_node("Gather", ["table", "ids"], ["x"]),
        helper.make_node("Transpose", ["x"], ["keys"], perm=[0, 2, 1]),
        helper.make_node("MatMul", ["x", "keys"], ["scores"]),
        helper.make_node("Tanh", ["scores"], ["shares"]),
        helper.make_node("MatMul", ["shares", "x"], ["last_hidden_state"]),
    ]
    inputs = [
        helper.make_tensor_value_info(name, onnx.TensorProto.INT32, ["batch", "length"])
        for name in ("input_ids", "attention_mask")
    ]
    output = helper.make_tensor_value_info(
        "last_hidden_state", onnx.TensorProto.FLOAT, ["batch", "length", 24]
    )
    graph = helper.make_graph(
        nodes, "encoder", inputs, [output], [numpy_helper.from_array(table, "table")]
    )
    (folder / "onnx").mkdir()
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9),
        folder / "onnx/model.onnx",
    )
    return onnxruntime.InferenceSession(folder / "onnx/model.onnx")


def feed(text):
    ids = np.array([cases.tokenizer_of("bert").encode(text).ids], np.int32)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids)}


def test_an_export_takes_texts_and_still_takes_tensors(start_server, tmp_path):
    session = write_export(tmp_path / "export")
    # As exporters leave it. The pooling is still that of the folder above.
    (tmp_path / "export/onnx/config.json").write_text((tmp_path / "export/config.json").read_text())
    server = start_server(tmp_path / "export")
    texts = ["a b", "the ferry", "ten cars below deck", "go by"] * 8
    skipped = len(cases.tokenizer_of("bert").encode("deck: ")) - 1
    rows = [session.run(None, feed("deck: " + text))[0][0, skipped:].mean(0) for text in texts]
    assert_close(embed(server, "export", texts), rows)
    assert server.metric("inferry_batch_size_count", model="export") < len(texts), (
        "equal lengths share a batch"
    )
    assert_close(infer_texts(server, "export", text=texts).as_numpy("embedding"), rows)
    with inferry.Client(server.address) as client:
        assert_close(
            client.predict("export", feed("a b"))["last_hidden_state"][0],
            session.run(None, feed("a b"))[0][0],
        )


def test_an_export_with_a_damaged_tokenizer_says_so_and_serves_tensors(start_server, tmp_path):
    session = write_export(tmp_path / "export")
    (tmp_path / "export/tokenizer.json").write_text('{"model": {"type": "WordLevel"}}')
    server = start_server(tmp_path / "export")
    assert "WordLevel" in server.log()
    assert "WordLevel" in post(server, "/v1/models/export:embed", {"texts": ["a"]})[2]["error"]
    with inferry.Client(server.address) as client:
        assert_close(
            client.predict("export", feed("a"))["last_hidden_state"][0],
            session.run(None, feed("a"))[0][0],
        )


def test_old_names_of_weights_and_files_as_editors_save_them(start_server, tmp_path):
    folder = cases.write_model("embedder", tmp_path / "old")
    renamed = {
        "bert."
        + name.replace("LayerNorm.weight", "LayerNorm.gamma").replace(
            "LayerNorm.bias", "LayerNorm.beta"
        ): tensor
        for name, tensor in load_file(folder / "model.safetensors").items()
    }
    save_file(renamed, folder / "model.safetensors")
    for file in folder.rglob("*.json"):
        file.write_bytes(
            json.dumps(json.loads(file.read_text()), indent=1)
            .replace("\n", "\r\n")
            .encode("utf-8-sig")
        )
    assert_close(
        embed(start_server(folder), "old", cases.TEXTS), cases.expected("embedder")["embed"]
    )


def test_a_module_file_named_after_the_family(start_server, tmp_path):
    folder = cases.write_model("embedder", tmp_path / "old")
    update(folder / "sentence_bert_config.json", model_args={"trust_remote_code": True})
    (folder / "sentence_bert_config.json").rename(folder / "sentence_distilbert_config.json")
    assert_close(
        embed(start_server(folder), "old", cases.TEXTS), cases.expected("embedder")["embed"]
    )


def test_a_default_prompt_counts_only_beside_modules(start_server, tmp_path):
    folder = cases.write_model("xlmr-reranker", tmp_path / "model")
    prompts = {"prompts": {"query": "watch the "}, "default_prompt_name": "query"}
    cases.write_json(folder / "config_sentence_transformers.json", prompts)
    found = ask(start_server(folder), "/predict", inputs=[[cases.QUERY, t] for t in cases.TEXTS])
    assert_close([one["score"] for [one] in found], cases.expected("xlmr-reranker")["rerank"])


def test_one_class_without_a_name_gets_a_sigmoid(start_server, tmp_path):
    folder = cases.write_model("xlmr-reranker", tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    del config["id2label"]
    cases.write_json(folder / "config.json", config | {"num_labels": 1})
    found = ask(start_server(folder), "/predict", inputs=[[cases.QUERY, t] for t in cases.TEXTS])
    assert_close([one["score"] for [one] in found], cases.expected("xlmr-reranker")["rerank"])


@pytest.mark.parametrize(
    "setting", [{"model_input_names": ["input_ids"]}, {"tokenizer_class": "DistilBertTokenizer"}]
)
def test_a_tokenizer_that_gives_no_types_leaves_them_at_0(start_server, tmp_path, setting):
    update(cases.write_model("reranker", tmp_path / "untyped") / "tokenizer_config.json", **setting)
    file = cases.write_model("reranker", tmp_path / "alike") / "model.safetensors"
    weights = load_file(file)
    weights["bert.embeddings.token_type_embeddings.weight"][1:] = weights[
        "bert.embeddings.token_type_embeddings.weight"
    ][0]
    save_file(weights, file)
    server = start_server(tmp_path / "untyped", tmp_path / "alike")
    untyped, alike = (
        ask(server, "/rerank", model=name, query=cases.QUERY, texts=cases.TEXTS)
        for name in ("untyped", "alike")
    )
    assert untyped == alike


def test_an_exports_own_pooling_comes_before_a_guess(start_server, tmp_path):
    folder = tmp_path / "export"
    write_export(folder)
    for name in ("modules.json", "config_sentence_transformers.json"):
        (folder / name).unlink()
    model = onnx.load(folder / "onnx/model.onnx")
    model.graph.node.append(
        helper.make_node(
            "ReduceMax", ["last_hidden_state"], ["sentence_embedding"], axes=[1], keepdims=0
        )
    )
    model.graph.output.append(
        helper.make_tensor_value_info("sentence_embedding", onnx.TensorProto.FLOAT, ["batch", 24])
    )
    onnx.save(model, folder / "onnx/model.onnx")
    session = onnxruntime.InferenceSession(folder / "onnx/model.onnx")
    texts = ["a b", "go by"]
    assert_close(
        embed(start_server(folder), "export", texts),
        [session.run(None, feed(text))[1][0] for text in texts],
    )


def write_ensemble(folder, member):
    (folder / "1").mkdir(parents=True)
    (folder / "config.pbtxt").write_text(f"""
        platform: "ensemble" max_batch_size: 16
        input {{ name: "T" data_type: TYPE_STRING dims: 1 }}
        output {{ name: "E" data_type: TYPE_FP32 dims: 24 }}
        ensemble_scheduling {{ step {{ model_name: "{member}" model_version: -1
          input_map {{ key: "text" value: "T" }}
          output_map {{ key: "embedding" value: "E" }} }} }}""")


def test_an_ensemble_passes_texts_to_an_encoder_or_an_export(start_server, tmp_path):
    models = tmp_path / "models"
    cases.write_model("embedder", models / "embedder")
    write_export(models / "export")
    for member in ("embedder", "export"):
        write_ensemble(models / f"around-{member}", member)
    server = start_server("--model-repository", models)
    assert_close(
        infer_texts(server, "around-embedder", T=cases.TEXTS).as_numpy("E"),
        cases.expected("embedder")["embed"],
    )
    assert_close(
        infer_texts(server, "around-export", T=cases.TEXTS).as_numpy("E"),
        embed(server, "export", cases.TEXTS),
    )


def write_pair_ensemble(folder, member, ports):
    (folder / "1").mkdir(parents=True)
    inputs = zip(ports, "QD", strict=False)
    maps = " ".join(f'input_map {{ key: "{port}" value: "{own}" }}' for port, own in inputs)
    (folder / "config.pbtxt").write_text(f"""
        platform: "ensemble" max_batch_size: 16
        input {{ name: "Q" data_type: TYPE_STRING dims: 1 }}
        input {{ name: "D" data_type: TYPE_STRING dims: 1 }}
        output {{ name: "scores" data_type: TYPE_FP32 dims: 1 }}
        ensemble_scheduling {{ step {{ model_name: "{member}" model_version: -1 {maps}
          output_map {{ key: "scores" value: "scores" }} }} }}""")


def test_an_ensemble_passes_pairs_to_a_reranker(start_server, tmp_path):
    models = tmp_path / "models"
    cases.write_model("reranker", models / "reranker")
    write_pair_ensemble(models / "inner", "reranker", ["text", "text_pair"])
    write_pair_ensemble(models / "outer", "inner", ["Q", "D"])
    write_pair_ensemble(models / "half", "inner", ["Q"])
    server = start_server("--model-repository", models)
    assert "its input 'D' is not in the input_map" in server.log()
    queries = [cases.QUERY] * len(cases.TEXTS)
    for name in ("inner", "outer"):
        scores = infer_texts(server, name, D=cases.TEXTS, Q=queries).as_numpy("scores")
        assert_close(scores[:, 0], cases.expected("reranker")["rerank"])
    for given, fault in [
        ({"Q": ["a"]}, "'D' is missing"),
        ({"D": ["a"]}, "'Q' is missing"),
        ({"Q": ["a"], "D": ["a", "b"]}, "has a batch of 2"),
    ]:
        with pytest.raises(InferenceServerException, match=fault):
            infer_texts(server, "inner", **given)


def test_a_triton_config_must_fit_the_text_ports(start_server, tmp_path):
    models = tmp_path / "models"
    for name, port in {
        "fits": "TYPE_STRING dims: 1",
        "type": "TYPE_FP32 dims: 1",
        "dims": "TYPE_STRING dims: 7",
    }.items():
        cases.write_model("embedder", models / name / "1")
        (models / name / "config.pbtxt").write_text(
            f'max_batch_size: 2 input {{ name: "text" data_type: {port} }}'
        )
    server = start_server("--model-repository", models)
    assert server.log().count("must state 'text' as TYPE_STRING") == 2
    assert infer_texts(server, "fits", text=["a", "b"]).as_numpy("embedding").shape == (2, 24)
    with pytest.raises(InferenceServerException, match="max_batch_size"):
        infer_texts(server, "fits", text=["a", "b", "c"])


def test_a_guessed_pooling_is_told_and_can_be_stated(start_server, tmp_path):
    folder = cases.write_model("modernbert-first", tmp_path / "bare")
    (folder / "modules.json").unlink()
    assert "no modules.json says how to pool" in cli("inspect", folder).stdout
    update(folder / "inferry.json", text={"pooling": "CLS"})
    assert "Warning" not in cli("inspect", folder).stdout
    assert_close(
        embed(start_server(folder), "bare", cases.TEXTS),
        cases.expected("modernbert-first")["embed"],
    )


def test_a_last_layer_that_is_read_at_one_token_computes_only_that(text_models):
    def rows_of_last_layer(name):
        lines = cli("inspect", text_models / name).stdout.splitlines()
        [line] = [line for line in lines if "layer.1.intermediate.dense" in line]
        return "texts" if "[texts," in line else "tokens"

    assert [rows_of_last_layer(name) for name in ("bert-first-dense", "reranker", "embedder")] == [
        "texts",
        "texts",
        "tokens",
    ]


@pytest.mark.parametrize(
    ("name", "file", "changes", "complaint"),
    [
        (
            "embedder",
            "config.json",
            {"position_embedding_type": "alibi"},
            "position_embedding_type",
        ),
        ("embedder", "config.json", {"vocab_size": 20}, "vocab_size in config.json is 20"),
        ("embedder", "adapter_config.json", {"peft_type": "LORA"}, "adapter_config.json"),
        ("embedder", "tokenizer_config.json", {"mask_token": "[Q]"}, '"[Q]"'),
        ("embedder", "added_tokens.json", {"stove": 390}, '"stove"'),
        ("embedder", "tokenizer_config.json", {"additional_special_tokens": ["[Q]"]}, '"[Q]"'),
        (
            "embedder",
            "tokenizer_config.json",
            {"added_tokens_decoder": {"390": {"content": "[Q]"}}},
            '"[Q]"',
        ),
        ("embedder", "tokenizer.json", {"post_processor": None}, "no post_processor"),
        (
            "embedder",
            "tokenizer.json",
            {"normalizer": {"type": "BertNormalizer", "lowercase": False}},
            "state do_lower_case",
        ),
        ("embedder", "sentence_bert_config.json", {"config_args": {"a": 1}}, "config_args"),
        ("embedder", "sentence_bert_config.json", {"tokenizer_args": {"a": 1}}, "tokenizer_args"),
        (
            "modernbert-mean",
            "config.json",
            {"rope_parameters": {"full_attention": {"type": "linear"}}},
            "rope_type",
        ),
        ("embedder", "config.json", {"is_decoder": True}, "is_decoder"),
        ("embedder", "config.json", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ("embedder", "config.json", {"pruned_heads": {"0": [1]}}, "pruned_heads"),
        ("embedder", "config.json", {"num_hidden_layers": 3}, "encoder.layer.2."),
        ("embedder", "config.json", {"num_attention_heads": 5}, "heads that divide the width"),
        ("embedder", "config.json", {"hidden_act": "mish"}, '"mish"'),
        ("embedder", "config.json", {"model_type": "deberta-v2"}, "put an ONNX export"),
        ("embedder", "1_Pooling/config.json", {"pooling_mode": "attention"}, '"attention"'),
        (
            "embedder",
            "sentence_bert_config.json",
            {"max_seq_length": "long"},
            "max_seq_length must be a number",
        ),
        (
            "embedder",
            "sentence_bert_config.json",
            {"transformer_task": "fill-mask"},
            "transformer_task",
        ),
        (
            "embedder",
            "config_sentence_transformers.json",
            {"model_type": "SparseEncoder"},
            "SparseEncoder",
        ),
        (
            "embedder",
            "config_sentence_transformers.json",
            {"default_prompt_name": "query"},
            "not among the prompts",
        ),
        ("embedder", "inferry.json", {"text": {"max_tokens": 999}}, "text.max_tokens is 999"),
        (
            "bert-first-dense",
            "2_Dense/config.json",
            {"activation_function": "torch.nn.ELU"},
            '"ELU"',
        ),
        (
            "bert-first-dense",
            "1_Pooling/config.json",
            {"pooling_mode": ["cls", "max"]},
            "takes 24 values, but is given 48",
        ),
        (
            "reranker",
            "config.json",
            {"architectures": ["BertForQuestionAnswering"]},
            "BertForQuestionAnswering",
        ),
        ("reranker", "inferry.json", {"text": {"pooling": "mean"}}, "have no effect"),
        (
            "tagger",
            "tokenizer_config.json",
            {"tokenizer_class": "BertJapaneseTokenizer"},
            "bertjapanese",
        ),
        ("modernbert-mean", "config.json", {"rope_scaling": {"rope_type": "yarn"}}, "rope_scaling"),
        (
            "roberta-all-poolings",
            "model.safetensors.index.json",
            {"weight_map": {"a": "../b"}},
            "inside the model's folder",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, name, file, changes, complaint):
    folder = cases.write_model(name, tmp_path / "model")
    update(folder / file, **changes)
    assert complaint in failure("inspect", folder)


@pytest.mark.parametrize("kind", ["sentence_transformers.models.LSTM", "pylate.models.Dense.Dense"])
def test_an_unknown_module_is_refused_by_name(tmp_path, kind):
    folder = cases.write_model("embedder", tmp_path / "model")
    modules = json.loads((folder / "modules.json").read_text())
    cases.write_json(folder / "modules.json", [*modules, {"type": kind, "path": "1_Pooling"}])
    assert f'module 3, "{kind}"' in failure("inspect", folder)
