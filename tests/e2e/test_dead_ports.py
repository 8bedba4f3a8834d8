"""No port stops for good, and none stops while the probes pass."""

import contextlib
import ctypes
import os
import re
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from tests.e2e import access
from tests.e2e.access import Keys, is_let_in
from tests.e2e.certificates import Authority, replace
from tests.e2e.raw_http import connect
from tests.e2e.server_process import PATIENCE, ServerProcess, command, http_get, wait_until
from tests.parity.capped import SANITIZED

OPEN_FILES, FLOOD = 256, 300
FEW_FILES = ("prlimit", f"--nofile={OPEN_FILES}")
LIVE = "/v2/health/live"
HTTP2_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def open_files(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


@contextlib.contextmanager
def flood(address, opening=b""):
    with contextlib.ExitStack() as stack:
        for _ in range(FLOOD):
            stack.enter_context(connect(address)).sendall(opening)
        yield


def answers_over_grpc(server, keys):
    """On a connection of its own."""
    with keys.channel(server) as channel:
        call = channel.unary_unary("/inferry.v1.Models/List")
        return b"affine" in call(b"", metadata=keys.metadata(), timeout=PATIENCE)


def assert_every_port_answers(server, keys=None):
    assert answers_over_grpc(server, keys or Keys())
    assert is_let_in(access.plain_http, server, keys or Keys())
    assert http_get(server.metrics_address, LIVE)[0] == 200


@pytest.mark.parametrize("port", ["address", "http_address", "metrics_address"])
def test_every_port_outlives_a_flood_of_connections(start_server, repository, port):
    server = start_server(repository / "affine", launcher=FEW_FILES)
    with flood(getattr(server, port)):
        if port == "address":
            server.wait_for_log("open files")
        else:
            assert_every_port_answers(server)
    assert_every_port_answers(server)


@pytest.mark.skipif(SANITIZED, reason="UBSan opens a pipe to check an object's type")
def test_every_port_and_token_outlives_having_no_descriptor(start_server, repository, tmp_path):
    authority, tokens = Authority(tmp_path, "ours"), replace(tmp_path / "tokens", b"a-token")
    flags = authority.server.flags()
    server = start_server(repository / "affine", *flags, "--token-file", tokens)
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with connect(server.address), connect(server.http_address), connect(server.metrics_address):
        server.wait_for_log("gRPC.*open files")
        server.wait_for_log("tokens: Too many open files")
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)
    assert_every_port_answers(server, Keys(authority.cert, token="a-token"))


def test_a_full_grpc_port_spares_the_others_and_fails_liveness(start_server, repository):
    server = start_server(repository / "affine", "--stall-secs=1", launcher=FEW_FILES)
    with flood(server.address, HTTP2_PREFACE):
        server.wait_for_log("open files")
        assert open_files(server) < OPEN_FILES * 3 / 4
        assert is_let_in(access.plain_http, server, Keys())
        server.wait_for_log("liveness fails: the gRPC port accepts no connection")
        for address in (server.http_address, server.metrics_address):
            assert http_get(address, LIVE)[0] == 503
    server.wait_for_log("every port works again")
    assert_every_port_answers(server)
    assert server.log().count("liveness fails") == 1


@contextlib.contextmanager
def paused(server, thread_name):
    """Holds those threads of the server still, as a debugger would."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    ptrace = ctypes.CDLL(None).ptrace
    tasks = Path(f"/proc/{server.process.pid}/task")

    def are_asleep():
        """A thread that is not may have no name yet, or hold a lock."""
        return all(") S " in each.read_text() for each in tasks.glob("*/stat"))

    wait_until(are_asleep)
    names = tasks.glob("*/comm")
    threads = [int(each.parent.name) for each in names if each.read_text().strip() == thread_name]
    assert threads

    def wake_ups():
        statuses = "".join((tasks / f"{thread}/status").read_text() for thread in threads)
        return sum(map(int, re.findall(r"\nvoluntary_ctxt_switches:\s+(\d+)", statuses)))

    # Threads that have been probed wait in another way than new ones.
    enough = wake_ups() + 3
    wait_until(lambda: wake_ups() >= enough and are_asleep())
    with contextlib.ExitStack() as stack:
        for thread in threads:
            if ptrace(seize, thread, None, None) != 0:
                pytest.skip("this machine does not let a process trace its child")
            ptrace(interrupt, thread, None, None)
            os.waitpid(thread, any_thread)
            stack.callback(ptrace, detach, thread, None, None)
        yield


def test_stuck_threads_fail_liveness_on_the_other_ports(start_server, repository):
    # For each port: its threads' name, and a port that can still be asked.
    ports = {
        "gRPC": ("nexting_thread", "metrics_address"),
        "HTTP": ("HTTP", "metrics_address"),
        "metrics": ("metrics", "http_address"),
    }
    servers = {port: start_server(repository / "affine", "--stall-secs=1") for port in ports}
    with contextlib.ExitStack() as stack:
        for port, server in servers.items():
            stack.enter_context(paused(server, ports[port][0]))
        for port, server in servers.items():
            server.wait_for_log(f"liveness fails: the {port} port's threads are stuck")
            assert http_get(getattr(server, ports[port][1]), LIVE)[0] == 503
    for server in servers.values():
        server.wait_for_log("every port works again")
        assert_every_port_answers(server)


class PipedServer(ServerProcess):
    """Its log is `stream`, which is read only until the server is ready."""

    def __init__(self, stream, *arguments):
        self.reader, writer = stream
        self.process = subprocess.Popen(command(*arguments), stderr=writer)
        os.close(writer)
        text = b""
        while not (ready := re.search(rb"ready: gRPC on (\S+), HTTP on (\S+), .* (\S+)\s", text)):
            text += (more := os.read(self.reader, 4096))
            assert more, text
        self.address, self.http_address, self.metrics_address = map(bytes.decode, ready.groups())

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            os.close(self.reader)


def socket_pair():
    return [end.detach() for end in socket.socketpair()]


def ask_often(server, count):
    """Each leaves a line of some 400 bytes."""
    with contextlib.closing(Keys().http(server)) as connection:
        for _ in range(count):
            connection.request("GET", "/v2/" + "x" * 200, headers={"x-request-id": "y" * 100})
            assert b"no path" in connection.getresponse().read()


@pytest.mark.parametrize("stream", [os.pipe, socket_pair, os.openpty])
def test_a_log_that_nobody_reads_stops_neither_calls_nor_the_exit(repository, stream):
    with PipedServer(stream(), repository / "affine", "--log-requests") as server:
        ask_often(server, 1500)
        assert_every_port_answers(server)
        assert 0 < server.metric("inferry_log_lines_dropped_total") < 1500
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 0


def test_a_log_whose_reader_has_gone_counts_its_lines(repository):
    with PipedServer(os.pipe(), repository / "affine", "--log-requests") as server:
        os.close(server.reader)
        server.reader = -1
        ask_often(server, 5)
        wait_until(lambda: server.metric("inferry_log_lines_dropped_total") == 5)


def test_a_log_file_at_its_limit_does_not_end_the_server(start_server, repository):
    launcher = ("prlimit", "--fsize=8192")
    server = start_server(repository / "affine", "--log-requests", launcher=launcher)
    ask_often(server, 30)
    assert server.metric("inferry_log_lines_dropped_total") > 0


def test_with_no_standard_error_the_log_takes_no_other_descriptor(repository, tmp_path):
    line = ["sh", "-c", 'exec "$@" 2>&-', "-", *command(repository / "affine")]
    with subprocess.Popen(line, cwd=tmp_path) as process:
        try:
            folder = f"/proc/{process.pid}"
            wait_until(lambda: len(os.listdir(f"{folder}/task")) > 8)
            assert os.readlink(f"{folder}/fd/2") == os.devnull
        finally:
            process.kill()


def test_a_stop_signal_that_the_parent_blocked_still_stops(start_server, repository):
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        server = start_server(repository / "affine")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0
