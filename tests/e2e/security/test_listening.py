"""The addresses that the server listens on, and what it leaves open there."""

import re
import secrets
import socket

import pytest

from tests.e2e import access
from tests.e2e.access import TOKEN, Keys, is_let_in
from tests.e2e.certificates import replace
from tests.e2e.server_process import http_get, run_server


def test_an_empty_host_is_not_every_address(repository):
    process = run_server(repository / "absent", "--host", "")
    assert (process.returncode, "--host" in process.stderr) == (2, True), process.stderr


def test_the_metrics_port_stays_open(mutual_server, token_server):
    for server in (mutual_server, token_server):
        for path in ["/metrics", "/v2/health/live", "/v2/health/ready"]:
            assert http_get(server.metrics_address, path)[0] == 200
        assert http_get(server.metrics_address, "/v2/models/affine")[0] == 404


@pytest.mark.parametrize("guard", [None, "tls", "mutual", "tokens"])
def test_listening_beyond_loopback_unguarded_is_warned_of(authority, tmp_path, guard):
    flags = {
        None: [],
        "tls": authority.server.flags(),
        "mutual": [*authority.server.flags(), "--tls-client-ca", authority.cert],
        "tokens": ["--token-file", replace(tmp_path / "tokens", TOKEN.encode())],
    }[guard]
    # With no model that loads, it exits at once and so serves nobody.
    broken = replace(tmp_path / "broken.onnx", b"no model")
    log = run_server(broken, "--host", "0.0.0.0", *flags).stderr
    assert "listening" in log
    assert bool(re.search("warning.*--token-file", log)) == (guard in (None, "tls"))


def test_loopback_needs_no_warning(server):
    assert "--token-file" not in server.log()


def test_grpc_on_every_address_takes_ipv6_too(start_server, repository, tmp_path):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6")
    token = secrets.token_hex()
    tokens = replace(tmp_path / "tokens", token.encode())
    server = start_server(repository / "affine", "--grpc-address=0.0.0.0", "--token-file", tokens)
    host, _, port = server.address.rpartition(":")
    assert host == "0.0.0.0"
    for loopback in ("127.0.0.1", "[::1]"):
        server.address = f"{loopback}:{port}"
        assert is_let_in(access.python_blocking, server, Keys(token=token))
