"""An inferry-server on free loopback ports."""

import os
import re
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

import grpc
from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("INFERRY_BIN_DIR", ROOT / "build" / "bin"))
SHARED = Path(os.environ.get("INFERRY_SHARED_DIR", ROOT.parent / "shared"))
PORT_FLAGS = ("--grpc-port", "--http-port", "--metrics-port")
ONE_THREAD = ("--threads", 1)
PATIENCE = 120  # Seconds. Only a test that fails waits this long.
NO_OVERTAKING = (*ONE_THREAD, "--fixed-batch-threads", 1)
# Requests wait for the batch that has the thread, however slow the machine.
ONE_AT_A_TIME = (*NO_OVERTAKING, "--max-queue-ms", 1000 * PATIENCE)

# So that nothing is left in the user's own.
_cache = tempfile.TemporaryDirectory(prefix="inferry-cache-")

# A proxy from the environment must not see loopback requests.
_http = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def wait_until(condition):
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)
    return value


def http_get(address, path, method="GET"):
    """The status and the body."""
    request = urllib.request.Request(f"http://{address}{path}", method=method)
    try:
        with _http.open(request, timeout=PATIENCE) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def command(*arguments, program=None):
    """The server's command line, with port 0 and our cache wherever `arguments` give none."""
    arguments = [str(argument) for argument in arguments]
    free_ports = [f"{flag}=0" for flag in PORT_FLAGS if flag not in arguments]
    has_cache = program or any(word.startswith("--cache-dir") for word in arguments)
    cache = [] if has_cache else [f"--cache-dir={_cache.name}", "--cache-size=2GiB"]
    return [program or BIN / "inferry-server", *arguments, *free_ports, *cache]


def run_server(*arguments):
    """Runs a server that is expected to exit by itself."""
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=PATIENCE)


class ServerProcess:
    """`address` is the gRPC port's. Starts at once, and waits for the log line `until`.

    `launcher` is a command that becomes the server, such as `prlimit` with its options.
    """

    def __init__(self, *arguments, until="ready", launcher=(), program=None):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name) / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*launcher, *command(*arguments, program=program)], stderr=log
            )
        try:
            self.address, self.http_address, self.metrics_address = self.wait_for_log(
                rf'{until}: gRPC on (\S+), HTTP on (\S+), metrics on ([^\s"]+)["\n]'
            ).groups()
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        self.channel = grpc.insecure_channel(
            self.address, [("grpc.max_receive_message_length", -1), ("grpc.enable_http_proxy", 0)]
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        """Stops the server, and fails the test unless it exits cleanly."""
        self.channel.close()
        try:
            self.process.terminate()
            assert self.process.wait(PATIENCE) == 0, self.log()
        finally:
            self.process.kill()
            self._folder.cleanup()

    def kill(self):
        """For a server that is not expected to stop cleanly."""
        self.channel.close()
        self.process.kill()
        self.process.wait()
        self._folder.cleanup()

    def log(self):
        return self._log.read_text(errors="replace")

    def wait_for_log(self, pattern):
        def found():
            running = self.process.poll() is None
            match = re.search(pattern, self.log())
            assert match or running, self.log()
            return match

        try:
            return wait_until(found)
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in the log:\n{self.log()[-4000:]}") from None

    def metrics_text(self):
        status, text = http_get(self.metrics_address, "/metrics")
        assert status == 200
        return text

    def metric(self, name, **labels):
        """The sum of the samples called `name` that have these labels."""
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.metrics_text())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )
