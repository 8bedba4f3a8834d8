"""TLS on both ports, with each client: who is let in, and renewed certificates."""

import contextlib
import json
import re
import socket

import numpy as np
import pytest
from tritonclient.grpc import service_pb2, service_pb2_grpc

import inferry
from tests.e2e import access, wire
from tests.e2e.access import (
    BOTH_PORTS,
    CLIENTS,
    OURS,
    TOKEN,
    Keys,
    RefusedError,
    is_let_in,
)
from tests.e2e.certificates import Pair, replace
from tests.e2e.cli_process import cli, failure
from tests.e2e.server_process import PATIENCE, run_server, wait_until


@pytest.mark.parametrize("ask", CLIENTS)
def test_tls_serves_those_who_trust_its_authority(
    ask, tls_server, authority, stranger, assert_served
):
    assert not is_let_in(ask, tls_server, Keys())
    assert not is_let_in(ask, tls_server, Keys(stranger.cert))
    assert_served(ask, tls_server, Keys(authority.cert))


@pytest.mark.parametrize("ask", CLIENTS)
def test_mutual_tls_needs_a_certificate_from_its_authority(
    ask, mutual_server, authority, stranger, assert_served
):
    assert not is_let_in(ask, mutual_server, Keys(authority.cert))
    assert not is_let_in(ask, mutual_server, Keys(authority.cert, stranger.client))
    assert_served(ask, mutual_server, Keys(authority.cert, authority.client))


def test_tls_and_a_token_go_together(start_server, repository, authority, tmp_path, assert_served):
    tokens = replace(tmp_path / "tokens", TOKEN.encode())
    flags = [*authority.server.flags(), "--tls-client-ca", authority.cert]
    server = start_server(repository / "affine", *flags, "--token-file", tokens)
    for ask in CLIENTS:
        assert not is_let_in(ask, server, Keys(authority.cert, authority.client))
        assert not is_let_in(ask, server, Keys(authority.cert, token=TOKEN))
        assert_served(ask, server, Keys(authority.cert, authority.client, TOKEN))


@pytest.mark.parametrize("ask", OURS)
def test_our_clients_name_the_usual_mistakes(
    ask, server, tls_server, mutual_server, token_server, authority, stranger
):
    for at, keys, said in [
        (tls_server, Keys(), "Does it need TLS?"),
        (tls_server, Keys(stranger.cert), f"not signed by {stranger.cert}"),
        (server, Keys(authority.cert), "use TLS"),
        (mutual_server, Keys(authority.cert), "need a client certificate?"),
        (mutual_server, Keys(authority.cert, stranger.client), "trust this certificate?"),
        (token_server, Keys(), "token"),
    ]:
        with pytest.raises(RefusedError, match=re.escape(said)):
            ask(at, keys)


def test_our_clients_refuse_a_certificate_for_another_host(start_server, repository, authority):
    pair = authority.issue("elsewhere", "DNS:elsewhere.invalid")
    server = start_server(repository / "affine", *pair.flags())
    for ask in OURS:
        with pytest.raises(RefusedError, match="is for another host"):
            ask(server, Keys(authority.cert))


def test_with_no_authority_our_clients_trust_the_systems(tls_server, authority, monkeypatch):
    address = tls_server.address
    assert "this system trusts" in failure("models", "--server", address, "--tls", status=3)
    with inferry.Client(address, tls=True) as client, wire.fails("UNAVAILABLE", "this system"):
        client.models()
    for variable in ["SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"]:
        monkeypatch.setenv(variable, str(authority.cert))
    assert "affine" in cli("models", "--server", address, "--tls").stdout
    with inferry.Client(address, tls=True) as client:
        assert client.describe("affine").ready


def test_pem_files_may_have_crlf_and_a_bom(
    start_server, repository, authority, tmp_path, assert_served
):
    def resaved(file):
        text = "\ufeff" + file.read_text().replace("\n", "\r\n") + "\r\n"
        return replace(tmp_path / file.name, text.encode())

    ca, own = resaved(authority.cert), Pair(*map(resaved, authority.server))
    server = start_server(repository / "affine", *own.flags(), "--tls-client-ca", ca)
    for ask in [*BOTH_PORTS, access.command_line]:
        assert_served(ask, server, Keys(ca, Pair(*map(resaved, authority.client))))


def test_large_bodies_cross_tls(start_server, repository, authority, oracle):
    server = start_server(repository / "lookup", *authority.server.flags())
    ids, keys = np.arange(100_000)[None] % 50, Keys(authority.cert)
    expected = oracle.run("lookup", ids=ids)["vectors"]
    with inferry.Client(server.address, **keys.options()) as client:
        np.testing.assert_array_equal(client.predict("lookup", ids)["vectors"], expected)
    tensor = {"name": "ids", "datatype": "INT64", "shape": ids.shape, "data": ids.tolist()}
    _, _, body = keys.exchange(server, "/v2/models/lookup/infer", {"inputs": [tensor]})
    actual = np.array(json.loads(body)["outputs"][0]["data"], np.float32)
    np.testing.assert_array_equal(actual, expected.ravel())


def connect(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), PATIENCE)


def test_a_stalled_handshake_holds_up_nobody(tls_server, authority, assert_served):
    with contextlib.ExitStack() as stack:
        for address in [tls_server.address, tls_server.http_address] * 8:
            stack.enter_context(connect(address)).sendall(b"\x16\x03\x01")
        for ask in BOTH_PORTS:
            assert_served(ask, tls_server, Keys(authority.cert))


def shown_certificates(server, authority):
    """What the two ports show to a new connection."""
    shown = set()
    for address, protocol in [(server.address, "h2"), (server.http_address, "http/1.1")]:
        context = Keys(authority.cert).context()
        context.set_alpn_protocols([protocol])
        with context.wrap_socket(connect(address), server_hostname="localhost") as connection:
            shown.add(connection.getpeercert(binary_form=True))
    return shown


def test_a_renewed_pair_takes_over_and_a_bad_one_does_not(
    start_server, repository, authority, tmp_path
):
    place = authority.server.install(Pair(tmp_path / "tls.crt", tmp_path / "tls.key"))
    server, keys = start_server(repository / "affine", *place.flags()), Keys(authority.cert)
    renewed = authority.issue("renewed")
    with keys.channel(server) as channel, contextlib.closing(keys.http(server)) as connection:

        def use_the_first_connections():
            assert (
                service_pb2_grpc.GRPCInferenceServiceStub(channel)
                .ServerLive(service_pb2.ServerLiveRequest())
                .live
            )
            connection.request("GET", "/v2/models/affine")
            assert b"affine" in connection.getresponse().read()

        use_the_first_connections()
        for spoil in [
            lambda: replace(place.cert, renewed.cert.read_bytes()),
            lambda: replace(place.key, renewed.key.read_bytes()[:100]),
            place.key.unlink,
        ]:
            start = len(server.log())
            spoil()
            wait_until(lambda start=start: re.search(r"tls\.(crt|key)", server.log()[start:]))
            assert shown_certificates(server, authority) == {authority.server.der()}
        renewed.install(place)
        wait_until(lambda: shown_certificates(server, authority) == {renewed.der()})
        use_the_first_connections()


def test_a_renewed_client_authority_takes_over(
    start_server, repository, authority, stranger, tmp_path
):
    ca = replace(tmp_path / "ca.crt", authority.cert.read_bytes())
    flags = [*authority.server.flags(), "--tls-client-ca", ca]
    server = start_server(repository / "affine", *flags)
    replace(ca, stranger.cert.read_bytes())
    for ask in [access.command_line, access.plain_http]:
        wait_until(lambda ask=ask: is_let_in(ask, server, Keys(authority.cert, stranger.client)))
        assert not is_let_in(ask, server, Keys(authority.cert, authority.client))


def test_an_authority_is_revoked_even_while_the_pair_is_broken(
    start_server, repository, authority, stranger, tmp_path
):
    place = authority.server.install(Pair(tmp_path / "tls.crt", tmp_path / "tls.key"))
    ca = replace(tmp_path / "ca.crt", authority.cert.read_bytes())
    server = start_server(repository / "affine", *place.flags(), "--tls-client-ca", ca)
    place.key.unlink()
    replace(ca, stranger.cert.read_bytes())
    server.wait_for_log(r"reloaded .*ca\.crt")
    for ask in [access.python_blocking, access.plain_http]:
        assert is_let_in(ask, server, Keys(authority.cert, stranger.client))
        assert not is_let_in(ask, server, Keys(authority.cert, authority.client))


@pytest.mark.parametrize("is_missing", [False, True])
def test_no_authority_admits_nobody(start_server, repository, authority, tmp_path, is_missing):
    ca = replace(tmp_path / "ca.crt", authority.cert.read_bytes())
    flags = [*authority.server.flags(), "--tls-client-ca", ca]
    server, keys = (
        start_server(repository / "affine", *flags),
        Keys(authority.cert, authority.client),
    )
    if is_missing:
        ca.unlink()
    else:
        replace(ca, b"")
    server.wait_for_log(r"ca\.crt.*connections are rejected")
    for ask in [access.command_line, access.plain_http]:
        assert not is_let_in(ask, server, keys)
    replace(ca, authority.cert.read_bytes())
    server.wait_for_log(r"reloaded .*ca\.crt")
    for ask in [access.command_line, access.plain_http]:
        assert is_let_in(ask, server, keys)


@pytest.mark.parametrize("flag", ["--tls-cert", "--tls-key", "--tls-client-ca"])
@pytest.mark.parametrize("content", [None, b"", b"-----BEGIN CERTIFICATE-----\nAAAA\n"])
def test_a_missing_or_broken_file_stops_the_start(repository, authority, tmp_path, flag, content):
    bad = tmp_path / "bad.pem"
    if content is not None:
        bad.write_bytes(content)
    files = {"--tls-cert": authority.server.cert, "--tls-key": authority.server.key, flag: bad}
    process = run_server(repository / "affine", *(word for item in files.items() for word in item))
    assert (process.returncode, str(bad) in process.stderr) == (1, True), process.stderr


def test_a_mismatched_pair_stops_the_start(repository, authority):
    pair = Pair(authority.server.cert, authority.client.key)
    process = run_server(repository / "affine", *pair.flags())
    assert (process.returncode, str(pair.key) in process.stderr) == (1, True), process.stderr


@pytest.mark.parametrize(
    "flag",
    ["--tls-cert", "--tls-key", "--tls-client-ca", "--grpc-use-ssl", "--grpc-use-ssl-mutual"],
)
def test_half_of_the_settings_never_gives_a_plain_server(repository, authority, flag):
    value = "true" if "use-ssl" in flag else authority.cert
    process = run_server(repository / "affine", f"{flag}={value}")
    assert process.returncode in (1, 2)
    assert "ready" not in process.stderr


@pytest.mark.parametrize("mutual", [False, True])
def test_tritons_flags_cover_grpc_alone(start_server, repository, authority, mutual, assert_served):
    server = start_server(
        repository / "affine",
        "--grpc-use-ssl-mutual=1" if mutual else "--grpc-use-ssl=1",
        *["--grpc-server-cert", authority.server.cert, "--grpc-server-key", authority.server.key],
        *["--grpc-root-cert", authority.cert],
    )
    assert not is_let_in(access.triton_grpc, server, Keys())
    assert is_let_in(access.triton_grpc, server, Keys(authority.cert)) != mutual
    assert_served(access.triton_grpc, server, Keys(authority.cert, authority.client))
    assert_served(access.triton_http, server, Keys())


def test_tritons_flags_do_not_lift_mutual_tls(repository, authority):
    flags = [*authority.server.flags(), "--tls-client-ca", authority.cert, "--grpc-use-ssl=1"]
    flags += [
        "--grpc-server-cert",
        authority.server.cert,
        "--grpc-server-key",
        authority.server.key,
    ]
    process = run_server(repository / "absent", *flags)
    assert (process.returncode, "--grpc-use-ssl-mutual" in process.stderr) == (2, True)
