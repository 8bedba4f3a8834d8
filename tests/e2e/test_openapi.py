"""/openapi.json, held against the server by schemathesis and by a generated client."""

import base64
import json
import re
import sys
import uuid
from pathlib import Path

import numpy as np
import pytest

from tests.e2e import outside_clients
from tests.e2e.oracle import picture
from tests.e2e.repositories import ON_DEMAND
from tests.e2e.server_process import ROOT, ServerProcess
from tests.e2e.triton_calls import exchange
from tests.pipelines import models
from tests.text import cases


@pytest.fixture(scope="module")
def described(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("described")
    for name in ("embedder", "reranker", "tagger"):
        cases.write_model(name, folder / name)
    models.pixels(folder / "pixels")
    models.pipeline(folder / "both", "detector", "classifier", "pixels")
    pictures = [repository / name for name in ("affine", "classifier", "detector")]
    with ServerProcess(*pictures, "--model-repository", folder) as server:
        yield server


@pytest.fixture(scope="module")
def description(described, tmp_path_factory):
    file = tmp_path_factory.mktemp("description") / "openapi.json"
    file.write_bytes(exchange(described, "/openapi.json")[2])
    return file


def run_module(name, *arguments, folder=None):
    return outside_clients.run(sys.executable, "-m", name, *arguments, folder=folder)


def test_it_is_valid_and_has_every_route_that_serves(description):
    run_module("openapi_spec_validator", description)
    paths = {re.sub(r"{\w+}", "*", path) for path in json.loads(description.read_text())["paths"]}
    source = "".join(file.read_text() for file in (ROOT / "server/http").rglob("*route*.cc"))
    served = re.findall(r'(?<!Refusing\()"(/[\w/*+:]*)"', source)
    left_out = {path for path in served if path.replace("+", "*") not in paths}
    assert {path for path in left_out if "cudasharedmemory" not in path} == {"/metrics"}
    assert len(served) > 30


def test_schemathesis_finds_no_fault(start_server, repository, tmp_path):
    # With this prefix, no random key names a real object.
    shares = ["--allow-client-shm", "--client-shm-prefix", f"inferry-test-{uuid.uuid4().hex}"]
    server = start_server(repository / "detector", *ON_DEMAND, *shares)
    config = tmp_path / "schemathesis.toml"
    config.write_text('[parameters]\n"path.model" = "detector"\n"path.version" = "1"\n')
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    run_module(
        *("schemathesis.cli", "--config-file", config, "run"),
        *(f"http://{server.http_address}/openapi.json", "--seed", 1, "--max-examples", 10),
        *("--checks", f"{checks},response_schema_conformance,unsupported_method"),
        *("--phases", "fuzzing", "--generation-database", "none"),
        folder=tmp_path,
    )


FILE = base64.b64encode(picture(0)).decode()
X = {"name": "x", "shape": [1, 4]}
SOUND = [
    ("/v1/models/both:detect", {"images": [FILE]}),
    ("/v1/models/both:detect", picture(0)),
    ("/v1/models/classifier:classify", picture(0)),
    ("/v1/models/classifier:predict?outputs_as_values=false", picture(0)),
    ("/v1/models/pixels:embed", picture(0)),
    ("/v1/models/tagger:classify", {"texts": ["Ann lives in Oslo"]}),
    ("/v1/models/embedder:embed", {"texts": ["a"]}),
    ("/v1/models/reranker:rerank", {"query": "a", "documents": ["b"]}),
    ("/v2/models/affine/infer", {"inputs": [{**X, "datatype": "FP32", "data": [1, 2, 3, 4]}]}),
    ("/v2/models/affine/stats", None),
    ("/v1/embeddings", {"input": "a", "encoding_format": "base64"}),
    ("/v1/rerank", {"query": "a", "documents": ["b"], "return_documents": True}),
    ("/embed", {"inputs": "a"}),
    ("/similarity", {"inputs": {"source_sentence": "a", "sentences": ["b"]}}),
    ("/rerank", {"query": "a", "texts": ["b"], "return_text": True}),
    ("/predict?model=tagger", {"inputs": "Ann lives in Oslo"}),
    ("/tokenize?model=embedder", {"inputs": "a"}),
    ("/info?model=embedder", None),
]
VALIDATE = """
import json, sys, jsonschema
for schema, value in json.load(open(sys.argv[1])):
    jsonschema.validate(value, schema)
"""


def test_sound_requests_and_their_answers_fit_it(described, description, tmp_path):
    """Random bodies are hardly ever pictures, so schemathesis sees few answers but errors."""
    whole, pairs = json.loads(description.read_text()), []
    for path, body in SOUND:
        status, _, text = exchange(described, path, body)
        assert status == 200, text
        template = re.sub(r"(?<=/models/)\w+", "{model}", path.partition("?")[0])
        [operation] = whole["paths"][template].values()
        sides = [(operation["responses"]["200"], json.loads(text))]
        sides += [(operation["requestBody"], body)] if isinstance(body, dict) else []
        for side, value in sides:
            schema = side["content"]["application/json"]["schema"]
            pairs.append(({**schema, "components": whole["components"]}, value))
    (tmp_path / "pairs").write_text(json.dumps(pairs))
    outside_clients.run(sys.executable, "-c", VALIDATE, tmp_path / "pairs")


def test_a_generated_client_gets_the_right_answers(described, description, oracle, tmp_path):
    (tmp_path / "config.yaml").write_text("post_hooks: []")
    run_module(
        *("openapi_python_client", "generate", "--path", description, "--fail-on-warning"),
        *("--meta", "none", "--output-path", tmp_path / "generated"),
        *("--config", tmp_path / "config.yaml"),
    )
    (tmp_path / "a.png").write_bytes(picture(0))
    script = Path(__file__).with_name("openapi_calls.py")
    output = outside_clients.run(
        sys.executable, script, tmp_path, described.http_address, tmp_path / "a.png"
    )
    kinds, (found, classes, outputs, vectors, error) = zip(*json.loads(output), strict=True)
    assert kinds[:3] == ("DetectResponse", "ClassifyResponse", "PredictResponse")
    for actual, expected in [
        (found["results"][0]["detections"], oracle.detect(picture(0))[:2]),
        (classes["results"][0]["classes"], oracle.classify(picture(0))),
    ]:
        assert [each["probability"] for each in actual] == pytest.approx(
            [each[2] for each in expected], abs=1e-4
        )
    y = oracle.run("affine", x=np.float32([[1, 2, 3, 4]]))["y"][0]
    np.testing.assert_allclose(outputs["outputs"][0]["float_values"], y, atol=1e-5)
    assert np.linalg.norm(vectors["data"][0]["embedding"]) == pytest.approx(1)
    assert "unknown" in error["error"]
