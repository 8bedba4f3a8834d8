"""The console's files and data, without a browser."""

import json
import subprocess

import numpy as np
import pytest
from onnx import TensorProto

from tests.e2e.access import Keys
from tests.e2e.generated_models import node, save, value
from tests.e2e.server_process import BIN, PATIENCE, ROOT

PAGE = ROOT / "server" / "console" / "page"
TYPES = {".css": "text/css", ".html": "text/html", ".js": "text/javascript", ".svg": "image/svg"}


def get(server, path, body=None):
    status, _, reply = Keys().exchange(server, f"/console/{path}", body)
    return status, json.loads(reply)


def profile(server, model, query=""):
    return get(server, f"models/{model}/profile{query}", b"")


def test_the_files_are_open_and_all_data_needs_a_token(start_server, repository, tmp_path):
    (tmp_path / "tokens").write_text("secret")
    server = start_server(repository / "affine", "--token-file", tmp_path / "tokens")
    files = {f"/console/page/{file.name}": file for file in PAGE.iterdir()}
    for path, file in {"/": PAGE / "index.html", **files}.items():
        status, headers, body = Keys().exchange(server, path)
        assert (status, body) == (200, file.read_bytes())
        assert headers["Content-Type"].startswith(TYPES[file.suffix])
        policy = dict(part.split(None, 1) for part in headers["Content-Security-Policy"].split(";"))
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert Keys().exchange(server, "/console/page/..%2Fconsole.cc")[0] == 404
    assert Keys().exchange(server, "/console/page/main.js", b"")[0] == 405

    model = "/console/models/affine"
    gets = ["/console/reach", model, f"{model}/plan", f"{model}/versions/1/plan"]
    for path, body in [*((path, None) for path in gets), (f"{model}/profile", b"")]:
        assert Keys().exchange(server, path, body)[0] == 401
        assert Keys().exchange(server, f"{path}?token=secret", body)[0] == 401
        assert Keys(token="secret").exchange(server, path, body)[0] == 200


def test_grpc_at_an_address_of_its_own_is_named(start_server, repository):
    apart = start_server(repository / "affine", "--grpc-address", "127.0.0.2")
    found = get(apart, "reach")[1]["grpc"]
    assert f"{found['host']}:{found['port']}" == apart.address


def test_the_plan_is_that_of_inspect(server, repository):
    printed = subprocess.check_output(
        [BIN / "inferry", "inspect", repository / "detector"], text=True, timeout=PATIENCE
    )
    lines = printed.split("\nPlan\n")[1].split("\n\n")[0].splitlines()[1:]
    keys = ("backend", "operation", "output", "node", "method")
    steps = get(server, "models/detector/plan")[1]["steps"]
    assert len(steps) > 3
    assert [line.split()[2:] for line in lines] == [
        " ".join(step[key] for key in keys).split() for step in steps
    ]


def test_a_profile_times_each_step_and_is_no_request(start_server, repository):
    server = start_server(repository / "slow")
    status, found = profile(server, "slow", "?size=16")
    assert status == 200
    assert 1 <= found["runs"] <= 20
    assert all(step["seconds"] > 0 for step in found["steps"])
    # Eight products of 16 rows with a 512 x 512 matrix.
    assert [step["flops"] for step in found["steps"]].count(2 * 16 * 512 * 512) == 8
    assert server.metric("inferry_requests_total") == 0
    assert server.metric("inferry_batch_size_count") == 0


@pytest.mark.parametrize(
    ("model", "query", "shapes"),
    [
        ("classifier", "", [[1, 3, 32, 32]]),
        ("detector-pairs", "", [[2, 3, 64, 64]]),
        ("lookup", "", [[1, 128]]),
        ("lookup", "?size=7", [[1, 7]]),
        ("tinted", "?size=40", [[1, 3, 40, 40], [1, 3]]),
        ("echo", "", [[1, 2]] * 13),
    ],
)
def test_open_sizes_are_filled_in(server, model, query, shapes):
    assert [each["shape"] for each in profile(server, model, query)[1]["inputs"]] == shapes


@pytest.mark.parametrize(
    ("model", "query", "status", "words"),
    [
        ("lookup", "?size=0", 400, "from 1 to 1024"),
        ("lookup", "?size=1025", 400, "from 1 to 1024"),
        ("lookup", "?size=big", 400, "whole number"),
        ("lookup", "?runs=9", 400, "'runs'"),
        ("lookup/versions/9", "", 404, "9"),
        ("absent", "", 404, "'absent'"),
    ],
)
def test_a_wrong_profile_is_refused(server, model, query, status, words):
    answer = profile(server, model, query)
    assert answer[0] == status
    assert words in answer[1]["error"]


def test_inputs_that_do_not_suit_or_fit_are_refused(start_server, tmp_path):
    thirds = [node("Reshape", ["x", "shape"], ["y"])]
    shape = {"shape": np.array([0, -1, 3])}
    save(tmp_path / "thirds", thirds, [value("x", ["n", "m"])], [value("y", None)], shape)
    cube = [value(name, ["n", "a", "b", "c"], TensorProto.FLOAT) for name in "xy"]
    save(tmp_path / "cube", [node("Relu", ["x"], ["y"])], cube[:1], cube[1:])
    server = start_server("--model-repository", tmp_path, "--memory-budget", "64MiB")

    status, refusal = profile(server, "thirds")
    assert (status, "generated inputs" in refusal["error"]) == (400, True)
    assert profile(server, "thirds", "?size=6")[0] == 200
    status, refusal = profile(server, "cube", "?size=1024")
    assert (status, "input 'x'" in refusal["error"]) == (429, True)
    assert profile(server, "cube", "?size=8")[0] == 200
