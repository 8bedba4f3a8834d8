"""Flags that come from INFERRY_* variables."""

import json
import re
import shutil
import subprocess

import pytest

from tests.e2e.cli_process import cli, failure
from tests.e2e.server_process import BIN, PATIENCE, http_get, run_server
from tests.e2e.test_cli_usage import COMMANDS


@pytest.fixture
def export(monkeypatch):
    def export(**values):
        for name, value in values.items():
            monkeypatch.setenv(f"INFERRY_{name}", str(value))

    return export


def names(server):
    listing = cli("models", "--server", server.address).stdout
    return re.findall(r"^(\S+) \(version", listing, re.MULTILINE)


def server_id(server):
    return json.loads(http_get(server.http_address, "/v2")[1])["name"]


def bare_server(*arguments):
    """With no port flags of the tests' own."""
    command = [BIN / "inferry-server", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def test_every_flag_of_the_server_has_a_variable(export):
    text = bare_server("--help").stdout
    flags = dict(re.findall(r"^  --([a-z-]+)(?:,--[a-z-]+)?( [A-Z]+)?", text, re.MULTILINE))
    del flags["version"]
    assert len(flags) > 45
    variables = {flag.upper().replace("-", "_"): value for flag, value in flags.items()}
    export(**{name: "1" if value else "false" for name, value in variables.items()}, PATH="m")
    export(**{name: "1MiB" for name, value in variables.items() if value == " SIZE"})
    export(MODEL_CONTROL_MODE="none", PRECISION="f32", LOG_FORMAT="json")
    # These do not go together, so the server names them and never listens.
    result = bare_server()
    assert result.returncode == 2
    used = re.search("Set in the environment: (.*)", result.stderr)[1].split(", ")
    assert sorted(used) == sorted(f"INFERRY_{name}" for name in [*variables, "PATH"])


def test_a_server_from_variables_alone(export, start_server, repository, tmp_path):
    for store, model in [("a", "affine"), ("b", "echo"), ("b", "centred")]:
        shutil.copytree(repository / model, tmp_path / store / model)
    export(
        MODEL_STORE=f"{tmp_path / 'a'}, {tmp_path / 'b'},",
        PATH=repository / "lookup",
        MODEL_CONTROL_MODE="Explicit",
        LOAD_MODEL="affine,echo",
        ID="mine\r\n",
        HOST="127.0.0.2",
        THREADS="",
    )
    server = start_server()
    assert (names(server), server_id(server)) == (["affine", "echo", "lookup"], "mine")
    assert server.address.startswith("127.0.0.2:")
    used = re.search("set in the environment: (.*)", server.log())[1]
    assert ("INFERRY_ID" in used, "INFERRY_THREADS" in used) == (True, False)


def test_the_command_line_wins(export, start_server, repository):
    export(ID="theirs", THREADS="many", ALLOW_HTTP="false", MODEL_REPOSITORY=repository)
    server = start_server(repository / "affine", "--id=mine", "--threads", 1, "--allow-http")
    assert (names(server), server_id(server)) == (["affine"], "mine")


def test_the_variables_of_kubernetes_services_do_no_harm(export):
    link = "tcp://127.0.0.9:8001"
    export(PORT=link, GRPC_PORT=link, METRICS_PORT=link, SERVICE_HOST="127.0.0.9", ID=link)
    assert bare_server().stderr.splitlines()[-1] == "Set in the environment: INFERRY_ID"


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("THREADS", "many", "many"),
        ("STALL_SECS", "nan", "must be from"),
        ("MEMORY_BUDGET", "3 buckets", "unit"),
        ("LOG_REQUESTS", "maybe", "expected true or false, not maybe"),
        ("TOKEN_FILE", "", "needs the path of a file"),
    ],
)
def test_a_bad_value_names_its_variable(export, repository, name, value, said):
    export(**{name: value})
    result = run_server(repository / "affine")
    assert result.returncode == 2
    assert re.match(f"INFERRY_{name}: .*{said}", result.stderr), result.stderr
    assert bare_server("--help").returncode == 0


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("INFERRY_TOKENS_FILE", "TOKEN_FILE"),
        ("INFERRY_TOKENFILE", "TOKEN_FILE"),
        ("INFERRY_CLIENT_CA", "TLS_CLIENT_CA"),
        ("INFERRY_TOKEN_FIEL", "TOKEN_FILE"),
        ("INFERRY_TOKEN-FILE", "TOKEN_FILE"),
        ("INFERRY_TOKEN_PATH", "TOKEN_FILE"),
        ("INFERRY_AUTH_TOKEN_FILE", "TOKEN_FILE"),
        ("inferry_token_file", "TOKEN_FILE"),
        ("INFERY_TOKEN_FILE", "TOKEN_FILE"),
        ("INFERRY_TOKENS", "TOKEN"),
        ("INFERRY_ADMIN_TOKEN", "ADMIN_TOKEN_FILE"),
        ("INFERRY_TOKEN_ADMIN_FILE", "ADMIN_TOKEN_FILE"),
        ("INFERRY_TLS_CERTIFICATE", "TLS_CERT"),
        ("INFERRY_SSL_KEY_FILE", "TLS_KEY"),
        ("INFERRY_TLS_CLIENT_CAS", "TLS_CLIENT_CA"),
        ("INFERRY_ALLOWED_HOSTS", "ALLOW_HOST"),
        ("INFERRY_HOTS", "HOST"),
        ("INFERRY_HTTPS_PORT", "HTTP_PORT"),
        ("INFERRY_THREAD", "THREADS"),
        ("INFERRY_KERNEL_CACH", "KERNEL_CACHE"),
    ],
)
def test_a_near_miss_stops_the_server(monkeypatch, tmp_path, typed, meant):
    monkeypatch.setenv(typed, "a-secret")
    result = run_server(tmp_path / "absent.onnx")
    assert result.returncode == 2, result.stderr
    assert re.match(f"{typed}: .* INFERRY_{meant},", result.stderr), result.stderr
    assert "a-secret" not in result.stderr
    assert bare_server("--help").returncode == 0


def test_a_near_miss_is_named_beside_the_error_that_it_causes(export, repository):
    export(TLS_CERT="server.crt", TLS_KYE="server.key")
    assert "INFERRY_TLS_KYE" in run_server(repository / "affine").stderr


def test_the_variables_of_others_pass(export, start_server, repository):
    helps = "".join(cli(command, "--help").stdout for command in COMMANDS)
    flags = set(re.findall(r"^  (--[a-z-]+)", helps, re.MULTILINE))
    flags -= set(re.findall(r"^  (--[a-z-]+)", bare_server("--help").stdout, re.MULTILINE))
    assert {"--tls", "--tls-ca", "--server"} < flags
    export(**{flag[2:].upper().replace("-", "_"): 1 for flag in flags})
    export(TOKEN="t", PLUGIN_DIR="/", KERNEL_CACHE="/", CUDA_CANDIDATES=1)
    export(VERSION=1, HOME="/", IMAGE_TAG="a", CONFIG_FILE="f", UID=1, TEST_CONTEXT="cpu")
    link = "tcp://127.0.0.9:8001"
    for service in ("", "GRPC_", "HTTPS_", "METRIC_", "TOKEN_FILE_", "TLS_KEYS_"):
        ends = {"PORT": link, "SERVICE_HOST": "127.0.0.9", "SERVICE_PORT": 8001}
        ends |= {"SERVICE_PORT_GRPC": 8001, "PORT_8001_TCP": link, "PORT_8001_TCP_PORT": 8001}
        ends |= {"PORT_8001_TCP_PROTO": "tcp", "PORT_8001_TCP_ADDR": "127.0.0.9"}
        export(**{service + end: value for end, value in ends.items()})
    assert http_get(start_server(repository / "affine").http_address, "/v2")[0] == 200


def test_half_a_pair_may_come_from_each_place(export, repository, tmp_path):
    export(TLS_CERT=tmp_path / "absent.crt")
    alone = run_server(repository / "affine")
    assert (alone.returncode, "INFERRY_TLS_CERT" in alone.stderr) == (2, True)
    paired = run_server(repository / "affine", "--tls-key", tmp_path / "absent.key")
    assert (paired.returncode, "absent." in paired.stderr) == (1, True)


def test_the_cli_finds_its_server_and_token(export, start_server, repository, tmp_path):
    (tmp_path / "tokens").write_text("a-token-of-enough-length\n")
    server = start_server(repository / "affine", "--token-file", tmp_path / "tokens")
    export(SERVER=server.address)
    assert "token" in failure("models")
    export(TOKEN_FILE=tmp_path / "tokens")
    assert cli("models").stdout.startswith("affine")
    export(SERVER="nonsense")
    assert "INFERRY_SERVER: " in failure("models", status=2)
    assert cli("models", "--server", server.address).stdout.startswith("affine")


def test_the_cli_takes_its_context(export, repository):
    export(CONTEXT="reference", TOP_K="not read by this command")
    assert re.search(r"Context +reference", cli("inspect", repository / "affine").stdout)
    assert re.search(r"Context +cpu", cli("inspect", repository / "affine", "--context=cpu").stdout)


def test_only_its_command_line_says_where_bench_runs(export, server, repository):
    export(SERVER=server.address, TIMEOUT=100, THREADS=1, SECONDS=0.01, JSON="true")
    for target in ([repository / "affine"], ["affine", "--server", server.address]):
        assert json.loads(cli("bench", *target).stdout)["succeeded"] > 0
