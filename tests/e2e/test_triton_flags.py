"""The flags that carry over from Triton's command line."""

import gzip
import json
import queue
import re
import shutil
import subprocess

import grpc
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.e2e import wire
from tests.e2e.raw_http import Connection, body_of, framed
from tests.e2e.server_process import PATIENCE, ROOT, command, http_get, run_server
from tests.e2e.triton_calls import Triton


@pytest.fixture
def half_broken(tmp_path, repository):
    shutil.copytree(repository / "affine", tmp_path / "affine")
    (tmp_path / "cut.onnx").write_bytes(b"\x08")
    return tmp_path


def test_a_command_line_of_tritons(start_server, repository, tmp_path):
    for store, model in [("a", "affine"), ("b", "echo"), ("b", "centred")]:
        shutil.copytree(repository / model, tmp_path / store / model)
    server = start_server(
        *("--model-store", tmp_path / "a", f"--model-repository={tmp_path / 'b'}"),
        *("--model-control-mode=EXPLICIT", "--load-model=affine", "--load-model", "echo"),
        *(repository / "lookup", "--id", "mine", "--http-thread-count=9", "--allow-http", "True"),
        *("--log-verbose", 1, "--strict-model-config=false", "--disable-auto-complete-config"),
        *("--backend-config=onnxruntime,a=1", "--backend-config", "python,b=2", "--log-info", 0),
    )
    with Triton("http", server) as triton:
        assert triton.get("server_metadata")["name"] == "mine"
        index = triton.get("model_repository_index")
    assert [m["name"] for m in index if m["state"] == "READY"] == ["affine", "echo", "lookup"]
    assert re.findall("no effect here: (.*)", server.log()) == [
        "--log-verbose, --strict-model-config, --disable-auto-complete-config, --backend-config, "
        "--log-info"
    ]


@pytest.mark.parametrize("name", ["tritonserver", "/opt/tritonserver/bin/tritonserver"])
def test_the_arguments_of_kserve_and_the_helm_charts(start_server, repository, tmp_path, name):
    shutil.copytree(repository / "affine", tmp_path / "affine")
    flags = [f"--model-store={tmp_path}", "--allow-grpc=true", "--allow-http=true"]
    with Triton("http", start_server(name, *flags, "--exit-on-error=true")) as triton:
        assert [model["name"] for model in triton.get("model_repository_index")] == ["affine"]


def test_every_flag_that_the_manual_calls_ignored_is(start_server, repository):
    section = (ROOT / "docs/guides/triton.md").read_text().split("### Ignored flags")[1]
    flags = re.findall(r"`(--[a-z0-9-]+)`", section)
    assert {"--model-namespacing", "--host-policy", "--trace-file"} < set(flags)
    server = start_server(*(word for flag in flags for word in (flag, 1)), repository / "affine")
    assert re.findall("no effect here: (.*)", server.log()) == [", ".join(flags)]
    assert "cannot load" not in server.log()


@pytest.mark.parametrize("flag", ["--http-restricted-api", "--grpc-restricted-protocol"])
def test_a_restriction_is_refused_and_its_secret_kept(repository, flag):
    result = run_server(repository / "affine", f"{flag}=model-repository:key=a-secret")
    assert result.returncode == 2
    assert re.match(f"{flag} .*--admin-token-file", result.stderr)
    assert "a-secret" not in result.stderr


def test_the_limit_on_http_inputs_spares_grpc(start_server, repository):
    server = start_server(repository / "affine", "--http-max-input-size=2000")
    small, large = body_of(wire.rows(0)), body_of(wire.rows(0)) + b" " * 2000
    for request, status in [
        (framed(small), 200),
        (framed(large), 413),
        (framed(gzip.compress(large), "Content-Encoding: gzip"), 413),
    ]:
        with Connection(server) as connection:
            assert connection.ask(request)[0] == status
    request = wire.predict_request("affine", x=wire.rows(0, 1000))
    assert wire.outputs_of(wire.predictor(server).Predict(request))["y"].shape[0] == 1000


def test_a_connections_age_and_grace_end_its_stream(start_server, repository):
    ages = ["--grpc-max-connection-age=300", "--grpc-max-connection-age-grace=300"]
    server, silent = start_server(repository / "affine", *ages), queue.Queue()
    stream = wire.predictor(server).StreamPredict(iter(silent.get, None), timeout=PATIENCE)
    assert stream.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
    silent.put(None)


def test_servers_share_the_ports_that_all_of_them_reuse(start_server, repository):
    reuse = ["--reuse-http-port=1", "--reuse-grpc-port=1"]
    first = start_server(repository / "affine", *reuse)
    ports = ["--http-port", first.http_address.split(":")[1]]
    ports += ["--grpc-port", first.address.split(":")[1]]
    assert run_server(repository / "affine", *ports).stderr.count("already in use") == 2
    second = start_server(repository / "affine", *reuse, *ports)
    assert (second.address, second.http_address) == (first.address, first.http_address)
    first.process.terminate()
    assert first.process.wait(PATIENCE) == 0
    assert http_get(second.http_address, "/v2/health/ready")[0] == 200
    assert HealthStub(second.channel).Check(HealthCheckRequest()).status == 1


def test_a_named_config_comes_before_the_usual_one(start_server, repository, tmp_path):
    for model in ("named", "plain"):
        shutil.copytree(repository / "affine", tmp_path / model / "1")
        (tmp_path / model / "config.pbtxt").write_text("max_batch_size: 2")
    (tmp_path / "named" / "configs").mkdir()
    (tmp_path / "named" / "configs" / "big.pbtxt").write_text("max_batch_size: 64")
    server = start_server("--model-repository", tmp_path, "--model-config-name=big")
    for model, size in [("named", 64), ("plain", 2)]:
        config = json.loads(http_get(server.http_address, f"/v2/models/{model}/config")[1])
        assert config["max_batch_size"] == size


@pytest.mark.parametrize(
    ("flags", "is_ready"),
    [
        ([], True),
        (["--strict-readiness=0"], True),
        (["--strict-readiness", "false"], True),
        (["--strict-readiness"], False),
        (["--strict-readiness=true", "--exit-on-error=false"], False),
    ],
)
def test_strict_readiness(start_server, half_broken, flags, is_ready):
    server = start_server("--model-repository", half_broken, *flags)
    assert http_get(server.http_address, "/v2/health/ready")[0] == (200 if is_ready else 503)
    health = HealthStub(server.channel).Check(HealthCheckRequest())
    assert (health.status == HealthCheckResponse.SERVING) == is_ready
    with Triton("grpc", server) as triton:
        assert triton.client.is_server_ready() == is_ready


def test_ports_close_and_move(repository):
    words = command(repository / "affine", "--allow-grpc=false", "--http-address", "127.0.0.2")
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            ready = next(line for line in process.stderr if "ready: " in line)
            ports = re.search(r"ready: HTTP on (127.0.0.2:\d+), metrics on 127.0.0.2:\d+$", ready)
            assert http_get(ports[1], "/v2/health/ready")[0] == 200
        finally:
            process.terminate()
        assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize(
    ("flags", "code", "fragment"),
    [
        (["--exit-on-error=1"], 1, "cut"),
        (["--exit-on-error=maybe"], 2, "--exit-on-error"),
        (["--load-model=affine"], 2, "explicit"),
        (["--model-control-mode=often"], 2, "often"),
        (["--repository-poll-secs=nan"], 2, "--repository-poll-secs"),
        (["--allow-http=0", "--allow-grpc=0"], 2, "--allow-grpc"),
        (["--model-config-name=../other"], 2, "needs a name"),
        (["--grpc-use-ssl=true"], 2, "--grpc-use-ssl"),
    ],
)
def test_flags_that_end_the_server(half_broken, flags, code, fragment):
    result = run_server("--model-repository", half_broken, *flags)
    assert result.returncode == code, result.stderr
    assert fragment in result.stderr
