"""The C++ client, through its examples and through the CLI."""

import json
import re
import socket
import subprocess

import grpc
import pytest

from scripts import sample_model
from tests.e2e.cli_process import cli, failure
from tests.e2e.name_server import name_server
from tests.e2e.oracle import picture
from tests.e2e.server_process import BIN, PATIENCE, ServerProcess, http_get, wait_until
from tests.e2e.stand_in import stand_in

CALLS = 120


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    sample_model.write(folder)
    return folder


def example(name, *arguments):
    command = [BIN.parent / "tests" / f"example_{name}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


def detect_many(sample, address, *flags):
    pictures = [sample / "green.png"] * CALLS
    lines = cli("detect", "colours", *pictures, "--json", "--server", address, *flags).stdout
    found = [json.loads(line)["detections"][0]["class_name"] for line in lines.splitlines()]
    assert found == ["green"] * CALLS


def calls(servers):
    return [server.metric("inferry_requests_total", model="colours") for server in servers]


def assert_shared(servers, *arguments):
    """A run is short, so on a busy machine one may end before every connection is made."""
    for _ in range(20):
        before = calls(servers)
        detect_many(*arguments)
        shares = [now - then for now, then in zip(calls(servers), before, strict=True)]
        assert sum(shares) == CALLS
        if min(shares) > CALLS / 3:
            return
    pytest.fail(f"the calls were shared as {shares}")


def test_the_examples_give_the_known_answer(start_server, sample):
    server, green = start_server(sample / "colours"), sample / "green.png"
    sample_model.check_answer(example("remote", server.address, "colours", green).stdout)
    sample_model.check_answer(example("in_process", sample / "colours", green).stdout)
    for arguments, said in [
        ((server.address, "colours", "absent.png"), "INVALID_ARGUMENT: .*absent.png"),
        ((server.address, "absent", green), "NOT_FOUND"),
        ((" , ", "colours", green), "FAILED_PRECONDITION: the address is HOST:PORT"),
    ]:
        assert re.match(said, example("remote", *arguments).stderr)


def test_calls_take_turns_among_those_that_are_ready(start_server, sample):
    servers = [ServerProcess(sample / "colours", "--exit-delay-secs", 1000)]
    leaving = servers[0]
    try:
        servers += [start_server(sample / "colours") for _ in range(2)]
        leaving.process.terminate()
        wait_until(lambda: http_get(leaving.http_address, "/v2/health/ready")[0] == 503)
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            dead = f"127.0.0.1:{unused.getsockname()[1]}"
            addresses = [dead, *(server.address for server in servers)]
            assert_shared(servers[1:], sample, ", ".join(addresses), "--retries", 0)
            # One that is not ready but still answers beats none.
            detect_many(sample, f"{dead},{leaving.address}", "--retries", 0)
    finally:
        leaving.kill()


def test_calls_take_turns_among_the_records_of_a_name(start_server, sample):
    first = start_server(sample / "colours", "--host", "127.0.0.2")
    port = first.address.split(":")[1]
    second = start_server(sample / "colours", "--host", "127.0.0.3", "--grpc-port", port)
    with name_server(["127.0.0.2", "127.0.0.3"]) as dns:
        assert_shared([first, second], sample, f"dns://{dns}/replicas.test:{port}")


def refusing(code, hint, times, seen):
    def handle(request, context):
        seen.append(context.time_remaining())
        if len(seen) > times:
            return b""
        context.set_trailing_metadata([("grpc-retry-pushback-ms", hint)] if hint else [])
        return context.abort(grpc.StatusCode[code], "refused")

    return stand_in("Models", "List", handle)


@pytest.mark.parametrize(
    ("code", "hint", "flags", "attempts", "status"),
    [
        ("UNAVAILABLE", None, [], 3, 0),
        ("UNAVAILABLE", None, ["--retries=1"], 2, 3),
        ("CANCELLED", None, [], 3, 0),
        ("RESOURCE_EXHAUSTED", "1", [], 3, 0),
        ("RESOURCE_EXHAUSTED", "1", ["--retries=0"], 1, 1),
        ("RESOURCE_EXHAUSTED", "200000", ["--timeout=100"], 1, 1),
        ("RESOURCE_EXHAUSTED", "-1", [], 1, 1),
        ("RESOURCE_EXHAUSTED", None, [], 1, 1),
        ("INTERNAL", None, [], 1, 1),
    ],
)
def test_what_is_tried_again(code, hint, flags, attempts, status):
    seen = []
    with refusing(code, hint, 2, seen) as address:
        cli("models", "--server", address, *flags, status=status)
    assert len(seen) == attempts


def test_retries_wait_for_the_hint_within_one_deadline():
    seen = []
    with refusing("RESOURCE_EXHAUSTED", "1000", 1, seen) as address:
        cli("models", "--server", address, "--timeout", 15)
    # gRPC may overstate a timeout by 3%.
    assert seen[1] < 14.6


def test_a_retry_goes_to_another_server():
    first, second = [], []
    with (
        refusing("UNAVAILABLE", None, 9, first) as a,
        refusing("UNAVAILABLE", None, 9, second) as b,
    ):
        cli("models", "--server", f"{a},{b}", status=3)
    assert sorted([len(first), len(second)]) in ([1, 3], [2, 2])


def test_a_server_that_never_answers_meets_the_deadline():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        port = mute.getsockname()[1]
        for address in (f"127.0.0.1:{port}", f"localhost:{port}"):
            assert "Deadline" in failure("models", "--server", address, "--timeout", 0.1)


def test_loading_refuses_a_list(server):
    assert "one server" in failure(
        "load", "m", "--server", f"{server.address},{server.http_address}"
    )


def test_classify_file_gives_the_known_answer_within_its_timeout(server, oracle, tmp_path):
    (path := tmp_path / "picture.png").write_bytes(picture(0))

    def classify(address, timeout_ms):
        probe = BIN.parent / "tests/client_probe"
        command = [probe, address, "ClassifyFile", "classifier", path, str(timeout_ms)]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)

    classes = json.loads(classify(server.address, 60_000).stdout)["classes"]
    expected = [name for _, name, _ in oracle.classify(picture(0))]
    assert [each["className"] for each in classes] == expected
    with socket.create_server(("127.0.0.1", 0)) as silent:
        said = classify(f"127.0.0.1:{silent.getsockname()[1]}", 100).stderr
    assert said.startswith("DEADLINE_EXCEEDED")
