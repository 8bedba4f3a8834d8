"""Tokens, with each client: which calls need one, and which need the admin's."""

import contextlib
import json

import grpc
import pytest
from google.protobuf import descriptor_pool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2

from inferry.v1 import models_pb2, object_detector_pb2, predictor_pb2
from tests.e2e import access
from tests.e2e.access import (
    ADMIN_TOKEN,
    BOTH_PORTS,
    CLIENTS,
    SECOND_TOKEN,
    TOKEN,
    Keys,
    RefusedError,
    is_let_in,
)
from tests.e2e.certificates import replace
from tests.e2e.cli_process import cli, failure
from tests.e2e.repositories import EXPLICIT
from tests.e2e.server_process import PATIENCE, run_server


@pytest.mark.parametrize("ask", CLIENTS)
def test_a_call_needs_one_of_the_tokens(ask, token_server, assert_served):
    for wrong in [None, TOKEN[:-1], TOKEN + "x", TOKEN.upper(), f"{TOKEN} {SECOND_TOKEN}"]:
        with pytest.raises(RefusedError, match=r"UNAUTHENTICATED|\[401\]|INFERRY_TOKEN"):
            ask(token_server, Keys(token=wrong))
    for token in [TOKEN, SECOND_TOKEN, ADMIN_TOKEN]:
        assert_served(ask, token_server, Keys(token=token))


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
    start_server, repository, tmp_path, assert_served
):
    admin = replace(tmp_path / "admin", ADMIN_TOKEN.encode())
    models = ["--model-repository", repository, *EXPLICIT, "--load-model", "affine"]
    server = start_server(*models, "--admin-token-file", admin)
    assert control_codes(server, None) == {"UNAUTHENTICATED", 401}
    assert control_codes(server, ADMIN_TOKEN) == {"OK", 200}
    for ask in BOTH_PORTS:
        assert_served(ask, server, Keys())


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
