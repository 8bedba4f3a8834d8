"""Three replicas under load, reached in every way at once, while they are restarted or killed."""

import contextlib
import http.client
import json
import re

import grpc
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import inferry
from inferry.v1.predictor_pb2_grpc import PredictorStub
from tests.deploy.daemons import DEPLOY, free_ports, running
from tests.deploy.traffic import repeating
from tests.e2e import generated_models, wire
from tests.e2e.cli_process import cli
from tests.e2e.oracle import assert_outputs
from tests.e2e.server_process import PATIENCE, PORT_FLAGS, ServerProcess, http_get, wait_until

# Each has a loopback address of its own, so that no other socket takes its ports while it is down.
HOSTS = ("127.0.0.2", "127.0.0.3", "127.0.0.4")
HAPROXY, SERVICE = "127.0.0.5", "127.0.0.6"
EXIT_DELAY = 3
# Each way asks a model of its own name, so a replica's metrics tell them apart.
WAYS = ("haproxy-grpc", "haproxy-http", "python", "cpp")
CALLERS = 2
X = np.random.default_rng(0).standard_normal((1, 20, 1), np.float32)

# Balances connections and not calls, as a Kubernetes Service does.
SERVICE_CONFIG = """
listen service
    bind {service}:{grpc}
    timeout connect 2s
    timeout check 5s
    timeout client 1h
    timeout server 1h
    option httpchk GET /v2/health/ready
    default-server check port {metrics} inter 250ms fall 1 rise 1
    server first {hosts[1]}:{grpc}
    server second {hosts[2]}:{grpc}
"""


class Replicas:
    def __init__(self, stack, models):
        self._stack, self._models = stack, models
        self.grpc, self.http, self.metrics = free_ports(3)
        self.addresses = ",".join(f"{host}:{self.grpc}" for host in HOSTS)
        self.at = {}

    def start(self, host, *arguments):
        ports = zip(PORT_FLAGS, (self.grpc, self.http, self.metrics), strict=True)
        self.at[host] = ServerProcess(
            *("--model-repository", self._models, "--host", host, "--threads", 1),
            *("--exit-delay-secs", EXIT_DELAY, *arguments),
            *(word for pair in ports for word in pair),
        )
        self._stack.callback(self.at[host].kill)

    def start_haproxy(self):
        variables = {f"REPLICA_{i}": host for i, host in enumerate(HOSTS, 1)}
        ports = {"GRPC_PORT": self.grpc, "HTTP_PORT": self.http, "METRICS_PORT": self.metrics}
        self._run_haproxy(DEPLOY / "haproxy.cfg", HAPROXY, LISTEN=HAPROXY, **variables, **ports)

    def start_service(self, file):
        file.write_text(SERVICE_CONFIG.format(service=SERVICE, hosts=HOSTS, **vars(self)))
        self._run_haproxy(file, SERVICE)

    def _run_haproxy(self, file, host, **variables):
        address = f"{host}:{self.grpc}"
        self._stack.enter_context(running("haproxy", "-f", file, address=address, **variables))

    def await_answers(self, host, ways):
        """Until that replica has answered another call of each of these ways."""

        def counts():
            samples = _samples(self.at[host].metrics_address, "inferry_requests_total")
            answered = {s.labels["model"]: s.value for s in samples if s.labels["code"] == "OK"}
            return np.array([answered.get(way, 0) for way in ways])

        before = counts()
        wait_until(lambda: all(counts() > before))

    def haproxy_retries(self):
        samples = _samples(
            f"{HAPROXY}:{self.metrics}", "haproxy_backend_re(?:try|dispatch)_warnings_total"
        )
        return [sample.value for sample in samples]


def _samples(address, pattern):
    lines = re.findall(rf"(?m)^(?:{pattern}){{.*\n", http_get(address, "/metrics")[1])
    return [s for family in text_string_to_metric_families("".join(lines)) for s in family.samples]


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def replicas(stack, repository, tmp_path):
    models = tmp_path / "models"
    generated_models.spin(models / "spin")
    for way in (*WAYS, "service"):
        (models / way).symlink_to(repository / "slow")
    return Replicas(stack, models)


@pytest.fixture
def expected(oracle):
    return oracle.run("slow", x=X)


@pytest.fixture
def command(replicas, tmp_path):
    """Runs a command of the C++ client, with all replicas' addresses."""
    np.save(tmp_path / "x.npy", X)
    words = ("cpp", "--server", replicas.addresses, "--input", tmp_path / "x.npy")
    return lambda name, *more: cli(name, *words, "--timeout", PATIENCE, *more)


def over_http(host, port, expected, retries):
    """Keeps its connection, and by itself retries nothing."""
    connection = http.client.HTTPConnection(host, port, timeout=PATIENCE)
    tensor = {"name": "x", "datatype": "FP32", "shape": X.shape, "data": X.ravel().tolist()}

    request = json.dumps({"inputs": [tensor]}).encode()

    def attempt():
        try:
            connection.request("POST", "/v2/models/haproxy-http/infer", request)
            response = connection.getresponse()
            return response.status, response.read()
        except ConnectionError as error:  # HAProxy passes on the loss of a kept connection.
            connection.close()
            return None, error

    def call():
        for _ in range(1 + retries):
            status, body = attempt()
            if status not in (None, 502, 503):
                break
        assert status == 200, body
        assert_outputs({"y": np.float32(json.loads(body)["outputs"][0]["data"])}, expected)

    return call


def calls_of_clients(stack, replicas, expected, retries):
    def by_client(model, address):
        client = stack.enter_context(inferry.Client(address, timeout=PATIENCE, retries=retries))
        return [lambda: assert_outputs(client.predict(model, {"x": X}), expected)] * CALLERS

    return [
        *by_client("haproxy-grpc", f"{HAPROXY}:{replicas.grpc}"),
        *by_client("python", replicas.addresses),
        *(over_http(HAPROXY, replicas.http, expected, retries) for _ in range(CALLERS)),
    ]


def test_a_rolling_restart_fails_no_call_and_needs_no_retry(
    stack, replicas, expected, command, tmp_path
):
    # The first keeps its connections for ever, as by default, and so is not behind the Service.
    ageing = {host: () if host == HOSTS[0] else ("--max-connection-secs", 0.5) for host in HOSTS}
    for host in HOSTS:
        replicas.start(host, *ageing[host])
    replicas.start_haproxy()
    replicas.start_service(tmp_path / "service.cfg")
    # It knows nothing of health or of other replicas.
    channel = grpc.insecure_channel(f"{SERVICE}:{replicas.grpc}", [("grpc.enable_http_proxy", 0)])
    plain = PredictorStub(stack.enter_context(channel))

    def by_service():
        response = plain.Predict(wire.predict_request("service", x=X), timeout=PATIENCE)
        assert_outputs(wire.outputs_of(response), expected)

    def by_cpp():
        command("bench", "--rate", 50, "--seconds", 2)  # It never retries.

    calls = [*calls_of_clients(stack, replicas, expected, retries=0), by_service, by_cpp]
    with repeating(calls) as failures:
        for host in HOSTS:
            ways = (*WAYS, "service") if ageing[host] else WAYS
            replicas.await_answers(host, ways)
            old = replicas.at[host]
            old.process.terminate()
            assert old.process.wait(PATIENCE) == 0
            assert " failed " not in old.log()
            replicas.start(host, *ageing[host])
            replicas.await_answers(host, ways)
    assert failures == []
    assert set(replicas.haproxy_retries()) == {0}


def test_a_killed_replica_fails_no_call_after_retries(stack, replicas, expected, command, tmp_path):
    for host in HOSTS:
        replicas.start(host, "--max-loop-iterations", 10**8, "--fixed-batch-threads", 1)
    replicas.start_haproxy()
    victim = replicas.at[HOSTS[0]]

    def by_cpp():
        command("predict", "--retries", 3, "--output-dir", tmp_path)
        assert_outputs({"y": np.load(tmp_path / "0.npy")}, expected)

    with repeating([*calls_of_clients(stack, replicas, expected, retries=3), by_cpp]) as failures:
        replicas.await_answers(HOSTS[0], WAYS)
        # Its one thread is kept busy, so that it dies with a call of each way in its queue.
        request = wire.predict_request("spin", turns=np.array(10**8))
        spinning = wire.predictor(victim).Predict.future(request)
        wait_until(lambda: victim.metric("inferry_queue_duration_seconds_count", model="spin"))
        wait_until(lambda: all(victim.metric("inferry_queue_depth", model=way) for way in WAYS))
        victim.process.kill()
        assert spinning.exception(PATIENCE).code() == grpc.StatusCode.UNAVAILABLE
        for host in HOSTS[1:]:
            replicas.await_answers(host, WAYS)
        replicas.start(HOSTS[0])
        replicas.await_answers(HOSTS[0], WAYS)
    assert failures == []
