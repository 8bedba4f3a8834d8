"""The flags that carry over from Triton's command line."""

import re
import shutil
import subprocess

import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.e2e.server_process import PATIENCE, command, http_get, run_server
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
        (["--grpc-use-ssl=true"], 2, "--grpc-use-ssl"),
    ],
)
def test_flags_that_end_the_server(half_broken, flags, code, fragment):
    result = run_server("--model-repository", half_broken, *flags)
    assert result.returncode == code, result.stderr
    assert fragment in result.stderr
