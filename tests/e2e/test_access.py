"""TLS and tokens: whom the server lets in, with each client."""

import contextlib
import json
import re
import secrets
import socket

import grpc
import numpy as np
import pytest
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

import inferry
from inferry.v1 import models_pb2, object_detector_pb2, predictor_pb2
from tests.e2e import access, wire
from tests.e2e.access import CLIENTS, OURS, Keys, RefusedError, X, is_let_in
from tests.e2e.certificates import Authority, Pair, replace
from tests.e2e.cli_process import cli, failure
from tests.e2e.repositories import EXPLICIT
from tests.e2e.server_process import PATIENCE, ServerProcess, http_get, run_server, wait_until

TOKEN, SECOND_TOKEN, ADMIN_TOKEN = "first-8f3Kq.Zx/+=", "second-77Lw", "admin-c0Vb2"
BOTH_PORTS = [access.python_blocking, access.plain_http]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"), "ours")


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"), "other")


def tls_flags(pair):
    return ["--tls-cert", pair.cert, "--tls-key", pair.key]


@pytest.fixture(scope="module")
def tls_server(repository, authority):
    with ServerProcess(repository / "affine", *tls_flags(authority.server)) as process:
        yield process


@pytest.fixture(scope="module")
def mutual_server(repository, authority):
    flags = [*tls_flags(authority.server), "--tls-client-ca", authority.cert]
    with ServerProcess(repository / "affine", *flags) as process:
        yield process


@pytest.fixture(scope="module")
def token_server(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    tokens = replace(folder / "tokens", f"\ufeff {TOKEN}\t\r\n\r\n{SECOND_TOKEN}\r\n \r\n".encode())
    admin = replace(folder / "admin", ADMIN_TOKEN.encode())
    models = ["--model-repository", repository, *EXPLICIT, "--load-model", "affine"]
    with ServerProcess(*models, "--token-file", tokens, "--admin-token-file", admin) as process:
        yield process


@pytest.fixture
def assert_answers(oracle):
    def check(ask, server, keys):
        np.testing.assert_allclose(ask(server, keys), oracle.run("affine", x=X)["y"], rtol=1e-4)

    return check


@pytest.mark.parametrize("ask", CLIENTS)
def test_tls_serves_those_who_trust_its_authority(
    ask, tls_server, authority, stranger, assert_answers
):
    assert not is_let_in(ask, tls_server, Keys())
    assert not is_let_in(ask, tls_server, Keys(stranger.cert))
    assert_answers(ask, tls_server, Keys(authority.cert))


@pytest.mark.parametrize("ask", CLIENTS)
def test_mutual_tls_needs_a_certificate_from_its_authority(
    ask, mutual_server, authority, stranger, assert_answers
):
    assert not is_let_in(ask, mutual_server, Keys(authority.cert))
    assert not is_let_in(ask, mutual_server, Keys(authority.cert, stranger.client))
    assert_answers(ask, mutual_server, Keys(authority.cert, authority.client))


def test_tls_and_a_token_go_together(start_server, repository, authority, tmp_path, assert_answers):
    tokens = replace(tmp_path / "tokens", TOKEN.encode())
    flags = [*tls_flags(authority.server), "--tls-client-ca", authority.cert]
    server = start_server(repository / "affine", *flags, "--token-file", tokens)
    for ask in CLIENTS:
        assert not is_let_in(ask, server, Keys(authority.cert, authority.client))
        assert not is_let_in(ask, server, Keys(authority.cert, token=TOKEN))
        assert_answers(ask, server, Keys(authority.cert, authority.client, TOKEN))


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
    server = start_server(repository / "affine", *tls_flags(pair))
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
    start_server, repository, authority, tmp_path, assert_answers
):
    def resaved(file):
        text = "\ufeff" + file.read_text().replace("\n", "\r\n") + "\r\n"
        return replace(tmp_path / file.name, text.encode())

    ca, own = resaved(authority.cert), Pair(*map(resaved, authority.server))
    server = start_server(repository / "affine", *tls_flags(own), "--tls-client-ca", ca)
    for ask in [*BOTH_PORTS, access.command_line]:
        assert_answers(ask, server, Keys(ca, Pair(*map(resaved, authority.client))))


def test_large_bodies_cross_tls(start_server, repository, authority, oracle):
    server = start_server(repository / "lookup", *tls_flags(authority.server))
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


def test_a_stalled_handshake_holds_up_nobody(tls_server, authority, assert_answers):
    with contextlib.ExitStack() as stack:
        for address in [tls_server.address, tls_server.http_address] * 8:
            stack.enter_context(connect(address)).sendall(b"\x16\x03\x01")
        for ask in BOTH_PORTS:
            assert_answers(ask, tls_server, Keys(authority.cert))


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
    server, keys = start_server(repository / "affine", *tls_flags(place)), Keys(authority.cert)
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
    flags = [*tls_flags(authority.server), "--tls-client-ca", ca]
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
    server = start_server(repository / "affine", *tls_flags(place), "--tls-client-ca", ca)
    place.key.unlink()
    replace(ca, stranger.cert.read_bytes())
    server.wait_for_log(r"reloaded .*ca\.crt")
    for ask in [access.python_blocking, access.plain_http]:
        assert is_let_in(ask, server, Keys(authority.cert, stranger.client))
        assert not is_let_in(ask, server, Keys(authority.cert, authority.client))


@pytest.mark.parametrize("is_missing", [False, True])
def test_no_authority_admits_nobody(start_server, repository, authority, tmp_path, is_missing):
    ca = replace(tmp_path / "ca.crt", authority.cert.read_bytes())
    flags = [*tls_flags(authority.server), "--tls-client-ca", ca]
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
    process = run_server(repository / "affine", *tls_flags(pair))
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
def test_tritons_flags_cover_grpc_alone(
    start_server, repository, authority, mutual, assert_answers
):
    server = start_server(
        repository / "affine",
        "--grpc-use-ssl-mutual=1" if mutual else "--grpc-use-ssl=1",
        *["--grpc-server-cert", authority.server.cert, "--grpc-server-key", authority.server.key],
        *["--grpc-root-cert", authority.cert],
    )
    assert not is_let_in(access.triton_grpc, server, Keys())
    assert is_let_in(access.triton_grpc, server, Keys(authority.cert)) != mutual
    assert_answers(access.triton_grpc, server, Keys(authority.cert, authority.client))
    assert_answers(access.triton_http, server, Keys())


def test_tritons_flags_do_not_lift_mutual_tls(repository, authority):
    flags = [*tls_flags(authority.server), "--tls-client-ca", authority.cert, "--grpc-use-ssl=1"]
    flags += [
        "--grpc-server-cert",
        authority.server.cert,
        "--grpc-server-key",
        authority.server.key,
    ]
    process = run_server(repository / "absent", *flags)
    assert (process.returncode, "--grpc-use-ssl-mutual" in process.stderr) == (2, True)


def test_an_empty_host_is_not_every_address(repository):
    process = run_server(repository / "absent", "--host", "")
    assert (process.returncode, "--host" in process.stderr) == (2, True), process.stderr


def test_the_metrics_port_stays_open(mutual_server, token_server):
    for server in (mutual_server, token_server):
        for path in ["/metrics", "/v2/health/live", "/v2/health/ready"]:
            assert http_get(server.metrics_address, path)[0] == 200
        assert http_get(server.metrics_address, "/v2/models/affine")[0] == 404


@pytest.mark.parametrize("ask", CLIENTS)
def test_a_call_needs_one_of_the_tokens(ask, token_server, assert_answers):
    for wrong in [None, TOKEN[:-1], TOKEN + "x", TOKEN.upper(), f"{TOKEN} {SECOND_TOKEN}"]:
        with pytest.raises(RefusedError, match=r"UNAUTHENTICATED|\[401\]|INFERRY_TOKEN"):
            ask(token_server, Keys(token=wrong))
    for token in [TOKEN, SECOND_TOKEN, ADMIN_TOKEN]:
        assert_answers(ask, token_server, Keys(token=token))


def test_an_asyncio_stream_that_is_refused_while_it_writes_says_why(token_server):
    for _ in range(50):
        with pytest.raises(RefusedError, match="UNAUTHENTICATED"):
            access.python_asyncio_stream(token_server, Keys())


@pytest.mark.parametrize(
    ("header", "status"),
    [
        (f"bearer {TOKEN}", 200),
        (f"Bearer  {TOKEN}", 200),
        (TOKEN, 401),
        (f"Basic {TOKEN}", 401),
        (f"Bearer{TOKEN}", 401),
        ("Bearer ", 401),
        ("Bearer", 401),
        ("", 401),
    ],
)
def test_the_header_is_read_as_its_standard_says(token_server, header, status):
    with contextlib.closing(Keys().http(token_server)) as connection:
        connection.request("GET", "/v2/models/affine", headers={"Authorization": header})
        assert connection.getresponse().status == status
    call = token_server.channel.unary_unary("/inferry.v1.Models/List")
    code = call.future(b"", metadata=[("authorization", header)]).code()
    assert code.name == ("OK" if status == 200 else "UNAUTHENTICATED")


def test_every_rpc_but_the_probes_needs_a_token(token_server):
    files = [models_pb2, object_detector_pb2, predictor_pb2, service_pb2]
    services = [each for file in files for each in file.DESCRIPTOR.services_by_name.values()]
    services.append(descriptor_pool.Default().FindServiceByName("grpc.health.v1.Health"))
    open_to_all = set()
    for method in (method for service in services for method in service.methods):
        path = f"/{method.containing_service.full_name}/{method.name}"
        responses = token_server.channel.stream_stream(path)(iter([b""]), timeout=PATIENCE)
        try:
            next(responses)
            responses.cancel()
            open_to_all.add(method.name)
        except grpc.RpcError as error:
            # What the server does not have gives nothing away.
            assert error.code().name in ("UNAUTHENTICATED", "UNIMPLEMENTED"), path  # noqa: PT017
    assert open_to_all == {"Check", "Watch", "ServerLive", "ServerReady"}
    health = health_pb2_grpc.HealthStub(token_server.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING


def test_every_route_but_the_probes_needs_a_token(token_server):
    model = "/v2/models/affine"
    gets = ["/v2", "/v2/models/stats", "/v2/models/absent", "/v2/health/../models/affine"]
    gets += [model + end for end in ["", "/ready", "/config", "/stats", "?/v2/health/live"]]
    posts = [f"{model}/infer", "/v2/repository/index", "/v1/models/affine:detect"]
    posts += [f"/v2/repository/models/affine/{verb}" for verb in ("load", "unload")]
    for path, body in [*((path, None) for path in gets), *((path, b"{}") for path in posts)]:
        status, headers, reply = Keys().exchange(token_server, path, body)
        assert status == 401 or (".." in path and status == 404), path
        assert status != 401 or headers["WWW-Authenticate"].startswith("Bearer")
        assert "error" in json.loads(reply)
    for path in ["/v2/health/live", "/v2/health/ready"]:
        assert Keys().exchange(token_server, path)[0] == 200


def test_a_token_does_not_vouch_for_its_connection(token_server):
    with contextlib.closing(Keys().http(token_server)) as connection:
        for token, status in [(TOKEN, 200), (None, 401), (TOKEN, 200)]:
            body = json.dumps(access.INFER_BODY)
            connection.request("POST", access.INFER, body, Keys(token=token).headers())
            response = connection.getresponse()
            assert response.status == status, response.read()
            response.read()


def control_codes(server, token):
    """How loading and then unloading `lookup` ends, in each protocol."""
    keys, codes = Keys(token=token), []
    for verb in ("Load", "Unload"):
        native = models_pb2.LoadModelRequest(model="lookup")
        triton = service_pb2.RepositoryModelLoadRequest(model_name="lookup")
        for path, request in [
            (f"/inferry.v1.Models/{verb}", native),
            (f"/inference.GRPCInferenceService/RepositoryModel{verb}", triton),
        ]:
            call = server.channel.unary_unary(path)
            future = call.future(request.SerializeToString(), metadata=keys.metadata())
            codes.append(future.code().name)
        codes.append(keys.exchange(server, f"/v2/repository/models/lookup/{verb.lower()}", b"")[0])
    return set(codes)


def test_load_and_unload_need_the_admin_token(token_server):
    assert control_codes(token_server, None) == {"UNAUTHENTICATED", 401}
    assert control_codes(token_server, TOKEN) == {"PERMISSION_DENIED", 403}
    assert "loading 'lookup'" not in token_server.log()
    assert control_codes(token_server, ADMIN_TOKEN) == {"OK", 200}


def test_without_admin_tokens_nobody_loads(start_server, repository, tmp_path):
    tokens = replace(tmp_path / "tokens", TOKEN.encode())
    server = start_server("--model-repository", repository, *EXPLICIT, "--token-file", tokens)
    assert control_codes(server, TOKEN) == {"PERMISSION_DENIED", 403}


def test_admin_tokens_alone_guard_only_load_and_unload(
    start_server, repository, tmp_path, assert_answers
):
    admin = replace(tmp_path / "admin", ADMIN_TOKEN.encode())
    models = ["--model-repository", repository, *EXPLICIT, "--load-model", "affine"]
    server = start_server(*models, "--admin-token-file", admin)
    assert control_codes(server, None) == {"UNAUTHENTICATED", 401}
    assert control_codes(server, ADMIN_TOKEN) == {"OK", 200}
    for ask in BOTH_PORTS:
        assert_answers(ask, server, Keys())


@pytest.mark.parametrize("flag", ["--token-file", "--admin-token-file"])
@pytest.mark.parametrize("content", [None, "", "\ufeff \r\n\r\n", "#revoked\n"])
def test_a_file_with_no_token_stops_the_start(repository, tmp_path, flag, content):
    file = tmp_path / "tokens"
    if content is not None:
        file.write_text(content, encoding="utf-8")
    process = run_server(repository / "affine", flag, file)
    assert (process.returncode, str(file) in process.stderr) == (1, True), process.stderr


def test_the_command_line_prefers_its_token_file(token_server, tmp_path, monkeypatch):
    file = replace(tmp_path / "token", f"\ufeff\r\n {ADMIN_TOKEN} \r\nanother\r\n".encode())
    at = ["--server", token_server.address]
    monkeypatch.setenv("INFERRY_TOKEN", TOKEN)
    assert "admin" in failure("load", "affine", *at)
    assert "affine" in cli("load", "affine", *at, "--token-file", file).stdout
    assert cli("bench", "affine", *at, "--seconds", 0.01).stdout
    monkeypatch.delenv("INFERRY_TOKEN")
    assert failure("classify", "affine", file, file, *at).count("INFERRY_TOKEN") == 1


def test_the_python_client_takes_a_token_as_read_from_a_file(token_server):
    for text in (f"\ufeff{TOKEN}\r\n", f"# For the tests.\r\n{TOKEN}\n #old\n"):
        assert is_let_in(access.python_blocking, token_server, Keys(token=text))


@pytest.mark.parametrize("guard", [None, "tls", "mutual", "tokens"])
def test_listening_beyond_loopback_unguarded_is_warned_of(authority, tmp_path, guard):
    flags = {
        None: [],
        "tls": tls_flags(authority.server),
        "mutual": [*tls_flags(authority.server), "--tls-client-ca", authority.cert],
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
