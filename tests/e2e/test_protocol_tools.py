"""perf_analyzer and KServe's clients, unmodified."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.e2e import outside_clients, wire
from tests.e2e.oracle import assert_outputs


@pytest.mark.parametrize(
    ("protocol", "options"), [("http", []), ("grpc", []), ("grpc", ["--streaming"])]
)
def test_perf_analyzer_completes_with_server_statistics(server, protocol, options):
    address = server.address if protocol == "grpc" else server.http_address
    report, row = outside_clients.perf_analyzer(
        protocol, address, "affine", "-b", 2, "-p", 200, "--concurrency-range", 2, *options
    )
    rows, requests = (
        int(re.search(rf"{name} count: (\d+)", report)[1])
        for name in ("Inference", "Successful request")
    )
    assert requests > 0
    # The two are read while requests are under way.
    assert rows == pytest.approx(2 * requests, abs=8)
    assert row["Inferences/Second"] > 0
    assert "Server Compute Infer" in row


def test_kserve_clients(server, oracle):
    x = wire.rows(0, 3)
    script = Path(__file__).with_name("kserve_calls.py")
    output = outside_clients.run(
        sys.executable, script, server.address, server.http_address, json.dumps(x.tolist())
    )
    by_grpc, by_http = json.loads(output)
    for result in (by_grpc, by_http):
        assert result["health"] == [True, True, True, False]
        assert result["ids"] == ["k", "k"]
        for outputs in result["outputs"]:
            arrays = {name: np.array(values, np.float32) for name, values in outputs.items()}
            assert_outputs(arrays, oracle.run("affine", x=x))
