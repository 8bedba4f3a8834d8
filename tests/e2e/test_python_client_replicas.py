"""The Python clients' retries, and their turns among several servers."""

import asyncio
import contextlib
import socket
import threading

import grpc
import pytest

import inferry
from inferry._retries import Attempts
from tests.e2e import wire
from tests.e2e.certificates import Authority
from tests.e2e.name_server import name_server
from tests.e2e.repositories import ask, scaler
from tests.e2e.server_process import ONE_THREAD, PATIENCE, ServerProcess, http_get, wait_until
from tests.e2e.stand_in import stand_in

Code = grpc.StatusCode
GONE = inferry.InferryError(Code.UNAVAILABLE, "gone")


class Awaited:
    """An AsyncClient that is called like a Client."""

    def __init__(self, *arguments, **options):
        async def make():
            return inferry.AsyncClient(*arguments, **options)

        self._runner = asyncio.Runner()
        self._client = self._runner.run(make())

    def __getattr__(self, name):
        return lambda *arguments: self._runner.run(getattr(self._client, name)(*arguments))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
        self._runner.close()


@pytest.fixture(params=[inferry.Client, Awaited])
def connect(request):
    with contextlib.ExitStack() as stack:
        yield lambda address, **options: stack.enter_context(
            request.param(address, **{"timeout": PATIENCE, **options})
        )


@pytest.fixture
def replica(tmp_path):
    """Starts a server whose model `m` multiplies by `number`, which tells who answered."""
    servers = []

    def start(number, *flags):
        model = scaler(tmp_path / str(len(servers)) / "m", number)
        servers.append(ServerProcess(model, *ONE_THREAD, *flags))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


def answerers(client, calls):
    return sorted(ask(client, "m")[1] for _ in range(calls))


def await_turns(client, *numbers):
    wait_until(lambda: answerers(client, 4 * len(numbers)) == sorted(4 * numbers))


def port_of(server):
    return server.address.rpartition(":")[2]


def stop_soon(server):
    server.process.terminate()
    wait_until(lambda: http_get(server.http_address, "/v2/health/ready")[0] == 503)


def test_the_back_off_doubles_up_to_two_seconds():
    attempts = Attempts(None, 7)
    for least in [0.1, 0.2, 0.4, 0.8, 1.6, 2, 2]:
        assert least <= attempts.pause_after(GONE) <= 1.25 * least
    with pytest.raises(inferry.InferryError, match="gone"):
        attempts.pause_after(GONE)


def test_retries_share_the_deadline_and_obey_the_hint():
    now = [50]
    attempts = Attempts(10, 100, lambda: now[0])
    busy = inferry.InferryError(Code.RESOURCE_EXHAUSTED, "busy", 4)
    assert 4 <= attempts.pause_after(busy) <= 5
    now[0] += 7
    assert attempts.seconds_left() == 3
    with pytest.raises(inferry.InferryError, match="busy"):
        attempts.pause_after(busy)


@pytest.mark.parametrize(
    ("code", "hint", "options", "calls"),
    [
        ("UNAVAILABLE", None, {"retries": 1}, 2),
        ("UNAVAILABLE", None, {"retries": 0}, 1),
        ("CANCELLED", None, {"retries": 1}, 2),
        ("RESOURCE_EXHAUSTED", "1", {}, 4),
        ("RESOURCE_EXHAUSTED", "1", {"retries": 0}, 1),
        ("RESOURCE_EXHAUSTED", "999000", {}, 1),
        ("RESOURCE_EXHAUSTED", None, {}, 1),
        ("INTERNAL", "1", {}, 1),
    ],
)
def test_what_is_retried(connect, code, hint, options, calls):
    left = []

    def refuse(request, context):
        left.append(context.time_remaining())
        context.set_trailing_metadata([("grpc-retry-pushback-ms", hint)] if hint else [])
        context.abort(Code[code], "refused")

    with stand_in("Models", "List", refuse) as address, wire.fails(code, "refused"):
        connect(address, **options).models()
    assert len(left) == calls
    assert max(left) <= PATIENCE + 2  # gRPC rounds a long deadline up.


def test_closing_a_client_ends_its_call_with_no_retry():
    closed = threading.Event()

    def close(request, context):
        client.close()
        closed.set()

    with stand_in("Models", "List", close) as address, wire.fails("CANCELLED"):
        client = inferry.Client(address, timeout=PATIENCE)
        client.models()
    assert closed.wait(PATIENCE)


def test_calls_take_turns_through_a_stop_a_kill_and_a_restart(connect, replica):
    one, two, three = (replica(n, "--exit-delay-secs", PATIENCE) for n in (1, 2, 3))
    address = f"{one.address}, localhost:{port_of(two)},{three.address},"
    client, persistent = connect(address, retries=0), connect(address)
    await_turns(client, 1, 2, 3)
    await_turns(persistent, 1, 2, 3)

    stop_soon(one)
    await_turns(client, 2, 3)
    two.kill()
    assert answerers(persistent, 1) in ([1], [3])
    await_turns(persistent, 3)
    replica(4, "--grpc-port", port_of(two))
    await_turns(persistent, 3, 4)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_server_that_is_about_to_stop_is_used_if_there_is_no_other(connect, replica, host):
    server = replica(1, "--exit-delay-secs", PATIENCE)
    stop_soon(server)
    assert answerers(connect(f"{host}:{port_of(server)}", retries=0), 2) == [1, 1]


def test_dead_and_silent_replicas_cost_no_retry(connect, replica):
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        silent_at, dead_at = (f"127.0.0.1:{s.getsockname()[1]}" for s in (silent, dead))
        address = f"{silent_at},{dead_at},{replica(1).address}"
        assert answerers(connect(address, retries=0), 3) == [1, 1, 1]
        with inferry.Client(address) as client:
            for _ in range(3):
                assert "y" in next(client.predict_stream("m", [wire.rows(0)]))
        with wire.fails("DEADLINE_EXCEEDED", silent_at):
            connect(f"{silent_at},{dead_at}", timeout=0.05).models()
        with wire.fails("UNAVAILABLE", "is inferry-server running"):
            connect(dead_at.replace("127.0.0.1", "localhost"), retries=0).models()


def test_each_address_is_checked_against_its_own_certificate(connect, replica, tmp_path):
    authority, addresses = Authority(tmp_path, "ours"), []
    for number, name in enumerate(["DNS:localhost", "IP:127.0.0.1"], 1):
        server = replica(number, *authority.issue(str(number), name).flags())
        addresses.append(f"{name.split(':')[1]}:{port_of(server)}")
    await_turns(connect(",".join(addresses), tls=inferry.Tls(ca=authority.cert)), 1, 2)


def test_the_records_of_a_name_take_turns_and_are_looked_up_again(connect, replica):
    one = replica(1, "--exit-delay-secs", PATIENCE)
    for number in (2, 3):
        replica(number, "--host", f"127.0.0.{number}", "--grpc-port", port_of(one))
    hosts = ["127.0.0.1", "127.0.0.2"]
    with name_server(hosts) as dns:
        client = connect(f"dns://{dns}/replicas.test.:{port_of(one)}", retries=0)
        await_turns(client, 1, 2)
        stop_soon(one)
        await_turns(client, 2)
        hosts[0] = "127.0.0.3"
        one.kill()
        await_turns(client, 2, 3)


def test_what_makes_no_sense_is_refused(connect, server):
    with pytest.raises(ValueError, match="retries"):
        connect(server.address, retries=-1)
    with pytest.raises(ValueError, match="HOST:PORT"):
        connect(" , ")
    with pytest.raises(ValueError, match="unload acts on one server"):
        connect(f"{server.address},localhost:{port_of(server)}").unload("affine")
