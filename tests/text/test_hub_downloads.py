"""hf://OWNER/NAME, against a hub on loopback."""

import gzip
import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import huggingface_hub
import pytest

import inferry
from inferry.v1.predictor_pb2 import EmbedRequest
from tests.e2e.cli_process import cli, failure
from tests.e2e.server_process import http_get, run_server
from tests.hub import cases as picture_cases
from tests.text import cases
from tests.text.calls import ask, assert_close, embed, post, predictor
from tests.text.fake_hub import FakeHub, commit_of
from tests.text.test_text_folders import write_export

ADDRESS = "hf://acme/small"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.upper().startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    made = FakeHub()
    monkeypatch.setenv("HF_ENDPOINT", made.endpoint + "/")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    folder = cases.write_model("bert-first-dense", tmp_path / "small")
    made.needed = {str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file()}
    made.weights = (folder / "model.safetensors").read_bytes()
    for name in ["README.md", "pytorch_model.bin", "vocab.txt", "onnx/model.onnx"]:
        cases.write_json(folder / name, "unused")
    made.commit = made.publish("acme/small", folder)
    made.blob = (
        tmp_path / "home/hub/models--acme--small/blobs" / hashlib.sha256(made.weights).hexdigest()
    )
    yield made
    made.close()


def assert_serves(server, name, model="bert-first-dense"):
    assert_close(embed(server, name, cases.TEXTS), cases.expected(model)["embed"])


def test_as_in_the_image_with_an_empty_repository(hub, start_server, tmp_path, monkeypatch):
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("INFERRY_MODEL_REPOSITORY", str(tmp_path / "empty"))
    monkeypatch.setenv("INFERRY_PATH", ADDRESS)
    assert_serves(start_server(), "small")
    explicit = ["--model-control-mode", "explicit", "--load-model", "acme/small"]
    assert_serves(start_server(*explicit), "small")


@pytest.mark.parametrize("path", ["acme/small", "https://hub.example/acme/small"])
def test_a_hub_name_without_its_scheme_is_explained(path):
    assert "write hf://OWNER/NAME" in failure("inspect", path)


def test_only_what_is_needed_goes_into_the_standard_cache(hub, start_server, tmp_path):
    server = start_server(ADDRESS)
    assert hub.downloaded() == hub.needed
    assert "downloading hf://acme/small: 'model.safetensors'" in server.log()
    for name in ["small", "acme/small", "acme%2Fsmall"]:
        assert_serves(server, name)
    assert predictor(server).Embed(EmbedRequest(model="acme/small", texts=["a"])).model == "small"
    assert ask(server, "/v1/embeddings", model="acme/small", input="a")["model"] == "small"
    assert http_get(server.http_address, "/v2/models/acme/small/versions/1/ready")[0] == 200
    [repository] = huggingface_hub.scan_cache_dir(tmp_path / "home/hub").repos
    assert (repository.repo_id, repository.refs["main"].commit_hash) == ("acme/small", hub.commit)
    found = huggingface_hub.try_to_load_from_cache(
        "acme/small", "2_Dense/config.json", tmp_path / "home/hub"
    )
    assert os.path.islink(found)
    hub.requests.clear()
    cli("inspect", ADDRESS)
    assert hub.downloaded() == set()


def test_revisions_and_two_owners_of_one_name(hub, start_server, tmp_path):
    commit = hub.publish(
        "acme/small", cases.write_model("mpnet-mean", tmp_path / "next"), "refs/pr/1"
    )
    hub.publish("other/small", cases.write_model("roberta-all-poolings", tmp_path / "sharded"))
    assert_serves(start_server(f"{ADDRESS}@{commit}"), "small", "mpnet-mean")
    server = start_server(f"{ADDRESS}@refs/pr/1", "HF://other/small")
    assert_serves(server, "acme/small", "mpnet-mean")
    assert_serves(server, "other/small", "roberta-all-poolings")
    assert post(server, "/embed?model=small", {"inputs": "a"})[0] == 404


def test_pictures_and_exports(hub, tmp_path):
    shapes = json.loads(
        gzip.decompress((picture_cases.EXPECTED / "weight_shapes.json.gz").read_bytes())
    )["vit"]
    (tmp_path / "vit").mkdir()
    picture_cases.write_checkpoint(tmp_path / "vit", picture_cases.CHECKPOINTS["vit"], shapes)
    cases.write_json(
        tmp_path / "vit/preprocessor_config.json",
        {"image_processor_type": "ViTImageProcessor", "size": 32},
    )
    hub.publish("acme/vit", tmp_path / "vit")
    assert "predict, classify" in cli("inspect", "hf://acme/vit").stdout
    write_export(tmp_path / "export")
    cases.write_json(tmp_path / "export/config.json", {"model_type": "deberta-v2"})
    hub.publish("acme/export", tmp_path / "export")
    hub.requests.clear()
    assert "predict, embed" in cli("inspect", "hf://acme/export").stdout
    assert "model.safetensors" not in hub.downloaded()


@pytest.mark.parametrize("source", ["variable", "file"])
def test_the_token_goes_to_the_endpoint_alone(hub, start_server, monkeypatch, tmp_path, source):
    hub.token = "hf_secret"
    assert "needs a token in HF_TOKEN" in failure("inspect", ADDRESS)
    hub.requests.clear()
    if source == "variable":
        monkeypatch.setenv("HF_TOKEN", hub.token)
    else:
        (tmp_path / "home").mkdir(exist_ok=True)
        (tmp_path / "home/token").write_bytes(b"hf_secret\r\n")
    assert "hf_secret" not in start_server(ADDRESS).log()
    assert {(kind, "hf_secret" in str(headers)) for kind, _, headers in hub.requests} == {
        ("hub", True),
        ("store", False),
    }


def test_a_broken_connection_is_resumed(hub):
    hub.spoil = lambda content: content[: len(hub.weights) // 3 + 1]
    cli("inspect", ADDRESS)
    assert hub.blob.read_bytes() == hub.weights
    assert sum("Range" in headers for kind, _, headers in hub.requests if kind == "store") == 2


@pytest.mark.parametrize(("takes_ranges", "is_sound"), [(True, True), (True, False), (False, True)])
def test_what_an_earlier_run_left_is_used_only_if_it_can_be(hub, takes_ranges, is_sound):
    hub.takes_ranges = takes_ranges
    hub.blob.parent.mkdir(parents=True)
    hub.blob.with_suffix(".incomplete").write_bytes(hub.weights[:5000] if is_sound else bytes(5000))
    cli("inspect", ADDRESS)
    assert hub.blob.read_bytes() == hub.weights
    asked = [
        h.get("Range") for kind, path, h in hub.requests if kind == "store" and "Dense" not in path
    ]
    assert asked == (["bytes=5000-"] if takes_ranges and is_sound else ["bytes=5000-", None])


def test_a_wrong_checksum_leaves_no_file(hub, tmp_path):
    hub.spoil = lambda content: content[:-1] + bytes([content[-1] ^ 1])
    assert "model.safetensors: its checksum is not" in failure("inspect", ADDRESS)
    assert not list((tmp_path / "home").rglob("*.safetensors"))


def test_processes_that_start_together_download_each_file_once(hub):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: cli("inspect", ADDRESS), range(4)))
    paths = [path for kind, path, _ in hub.requests if kind == "store"]
    assert len(paths) == len(set(paths)) == 3


def test_offline_and_out_of_reach_the_cache_serves(hub, start_server, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "true")
    assert "HF_HUB_OFFLINE" in failure("inspect", ADDRESS)
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    assert hub.requests == []
    cli("inspect", ADDRESS)
    hub.requests.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_serves(start_server(ADDRESS), "small")
    assert hub.requests == []
    monkeypatch.delenv("HF_HUB_OFFLINE")
    hub.answer = lambda *_: (503, {}, b"")
    assert "comes from the cache: the hub answers 503" in cli("inspect", ADDRESS).stderr
    assert "the hub answers 503" in failure("inspect", "hf://acme/never-seen")


def test_a_cache_that_may_lack_a_config_is_not_served(hub, monkeypatch, tmp_path):
    cli("inspect", ADDRESS)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    cached = tmp_path / "home/hub/models--acme--small"
    (cached / "inferry-trees").rename(cached / "trees")  # Where Hugging Face's tools list it.
    cli("inspect", ADDRESS)
    (cached / "snapshots" / hub.commit / "modules.json").unlink()
    assert "modules.json: it is not in the cache" in failure("inspect", ADDRESS)
    (cached / "trees" / f"{hub.commit}.json").unlink()
    assert "whether its copy is whole" in failure("inspect", ADDRESS)


def test_a_new_folder_cannot_take_a_hub_models_name(hub, start_server, tmp_path):
    (tmp_path / "models").mkdir()
    polling = ["--model-control-mode", "poll", "--repository-poll-secs", 1]
    server = start_server(ADDRESS, "--model-repository", tmp_path / "models", *polling)
    cases.write_model("embedder", tmp_path / "rival").rename(tmp_path / "models/small")
    server.wait_for_log("give the same name")
    assert_serves(server, "small")


def test_a_missing_model_costs_only_itself(hub, start_server):
    server = start_server("hf://acme/missing", ADDRESS)
    assert "hf://acme/missing: the hub answers 404" in server.log()
    assert_serves(server, "small")


@pytest.mark.parametrize(
    "address",
    ["hf://small", "hf://a/b/c", "hf://../b", "hf://a/b@../../c", "hf://a--b/c", "hf://a/b@"],
)
def test_a_malformed_address(hub, address):
    assert "must be hf://OWNER/NAME" in run_server(address).stderr
    assert hub.requests == []


def test_a_listed_path_cannot_leave_the_cache(hub):
    hub.revisions["acme/small", hub.commit]["../../escaped.onnx"] = b"x"
    hub.revisions["acme/small", "main"] = files = hub.revisions["acme/small", hub.commit]
    hub.revisions["acme/small", commit_of(files)] = files
    assert "has no plain path" in failure("inspect", ADDRESS)


def test_no_request_can_start_a_download(hub, start_server, tmp_path):
    folder = cases.write_model("embedder", tmp_path / "models/own")
    server = start_server("--model-repository", folder.parent, "--model-control-mode", "explicit")
    with inferry.Client(server.address) as client:
        for name in [ADDRESS, "acme/small"]:
            with pytest.raises(inferry.InferryError, match="there is no model"):
                client.load(name)
            with pytest.raises(grpc.RpcError, match="there is no model"):
                predictor(server).Embed(EmbedRequest(model=name, texts=["a"]))
    config = json.dumps({"default_model_filename": ADDRESS})
    assert (
        post(server, "/v2/repository/models/own/load", {"parameters": {"config": config}})[0] != 200
    )
    assert hub.requests == []
