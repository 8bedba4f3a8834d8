"""Each request's stages: in its header, its trailer, its log line and the console."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from tests.e2e import wire
from tests.e2e.access import INFER_BODY, Keys
from tests.e2e.browser import chromium
from tests.e2e.generated_models import node, save, value
from tests.e2e.oracle import picture
from tests.e2e.raw_http import INFER, Connection, body_of, framed
from tests.e2e.repositories import ON_DEMAND
from tests.e2e.server_process import ONE_AT_A_TIME, PATIENCE, wait_until
from tests.e2e.triton_calls import configured, exchange

STAGES = ["read", "queue", "load", "decode", "compute", "reply"]
BODY = body_of(wire.rows(0))


def parsed(header):
    entries = [re.fullmatch(r"(\w+);(?:dur|desc)=([\d.]+)", each) for each in header.split(", ")]
    return {entry[1]: float(entry[2]) for entry in entries}


def timing_of(server, path, body):
    return parsed(exchange(server, path, body)[1]["Server-Timing"])


def test_the_header_and_the_log_agree_and_add_up(start_server, repository):
    server = start_server(repository / "classifier", "--log-requests", "--log-format", "json")
    timing = timing_of(server, "/v1/models/classifier:classify", picture(0, 900, 900))
    line = json.loads(server.wait_for_log(r'.*"answered".*\n')[0])
    assert list(timing) == [*STAGES, "batch", "batch_size"]
    logged = [line[f"{stage}_ms"] for stage in STAGES]
    # The header cannot know how long it takes to send.
    assert logged[:-1] == pytest.approx([timing[s] for s in STAGES[:-1]], abs=0.002, rel=1e-5)
    assert line["reply_ms"] > timing["reply"]
    assert sum(logged) == pytest.approx(line["ms"], abs=0.01, rel=1e-4)
    assert [stage for stage in STAGES if timing[stage] == 0] == ["load"]
    assert (int(line["batch"]), line["batch_size"], line["version"]) == (timing["batch"], 1, "1")


def test_grpc_has_a_trailer_also_when_it_fails(server):
    predict = wire.predictor(server).Predict
    _, call = predict.with_call(wire.predict_request("affine", x=wire.rows(0, 3)))
    assert parsed(dict(call.trailing_metadata())["server-timing"])["compute"] > 0
    with pytest.raises(grpc.RpcError) as caught:
        predict(wire.predict_request("affine", wrong=wire.rows(0)))
    timing = parsed(dict(caught.value.trailing_metadata())["server-timing"])
    assert (list(timing), timing["compute"]) == (STAGES, 0)


def test_only_inferences_have_stages(server):
    assert "Server-Timing" not in exchange(server, "/v2/models/affine")[1]


def test_requests_that_wait_for_each_other_name_one_batch(start_server, repository, tmp_path):
    delay = f"max_queue_delay_microseconds: {PATIENCE * 10**6}"
    config = f"max_batch_size: 2 dynamic_batching {{ preferred_batch_size: 2 {delay} }}"
    server = start_server(configured(repository / "affine", tmp_path / "affine", config))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(timing_of, server, INFER, BODY)
        wait_until(lambda: server.metric("inferry_queue_depth") == 1)
        second = timing_of(server, INFER, BODY)
    assert (first.result()["batch"], first.result()["batch_size"]) == (second["batch"], 2)
    assert first.result()["queue"] > second["queue"]


def test_only_a_cold_request_waits_for_its_model(start_server, repository):
    server = start_server("--model-repository", repository, *ON_DEMAND)
    assert timing_of(server, INFER, BODY)["load"] > 0
    wait_until(lambda: timing_of(server, INFER, BODY)["load"] == 0)


def test_a_body_that_comes_late_counts_as_reading(start_server, repository):
    server = start_server(repository / "affine", *ONE_AT_A_TIME)
    with Connection(server) as connection:
        request = framed(BODY, "Expect: 100-continue")
        assert connection.ask(request[: -len(BODY)])[0] == 100
        meanwhile = timing_of(server, INFER, BODY)
        timing = parsed(connection.ask(BODY)[1]["Server-Timing"])
    assert timing["read"] > sum(meanwhile[stage] for stage in STAGES)


def test_a_body_that_stalls_or_is_too_large_is_logged(start_server, repository):
    server = start_server(repository / "affine", "--idle-secs", 0.2, "--max-request-size", 2000)
    with Connection(server) as connection:
        connection.socket.sendall(framed(BODY)[:-1])
        line = server.wait_for_log(r"model=affine code=DEADLINE_EXCEEDED ms=(\S+) read_ms=(\S+)")
    assert float(line[2]) == pytest.approx(float(line[1]), rel=0.5)
    status, headers, _ = exchange(server, INFER, bytes(3000))
    assert status == 413
    server.wait_for_log(f"request_id={headers['X-Request-Id']} .*RESOURCE_EXHAUSTED")


def test_an_answer_that_is_never_read_is_logged_as_a_failure(start_server, tmp_path):
    nodes = [node("Tile", ["x", "times"], ["y"])]
    times = {"times": np.int64([1 << 23])}
    model = save(tmp_path / "large", nodes, [value("x", [1])], [value("y", [1 << 23])], times)
    server = start_server(model, "--idle-secs", 0.5)
    x = {"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}
    body = json.dumps({"inputs": [x], "parameters": {"binary_data_output": True}}).encode()
    with Connection(server) as connection:
        connection.socket.sendall(framed(body, path="/v2/models/large/infer"))
        server.wait_for_log(r"request_id=\w+ .*model=large .*code=DEADLINE_EXCEEDED")


def test_a_grpc_call_that_sends_nothing_is_logged_as_stalled(start_server, repository):
    server = start_server(repository / "affine", "--idle-secs", 0.2)
    ended = threading.Event()
    with grpc.insecure_channel(server.address) as channel:
        call = channel.stream_unary("/inference.GRPCInferenceService/ModelInfer")
        pending = call.future(iter(ended.wait, True))
        try:
            server.wait_for_log("ModelInfer model=affine code=DEADLINE_EXCEEDED")
        finally:
            ended.set()
        assert pending.code() == grpc.StatusCode.CANCELLED


def test_only_a_requests_own_token_sees_its_id(start_server, repository, tmp_path):
    (tmp_path / "tokens").write_text("first-token\nsecond-token\n")
    flags = ["--token-file", tmp_path / "tokens", "--log-requests"]
    server = start_server(repository / "affine", *flags)
    Keys(token="first-token").exchange(server, INFER, INFER_BODY)
    server.wait_for_log("answered")

    def shown_to(token):
        status, _, body = Keys(token=token).exchange(server, "/console/models/affine/slowest")
        return json.loads(body)["requests"][0]["request_id"] if status == 200 else status

    assert (shown_to(None), shown_to("second-token")) == (401, "")
    server.wait_for_log(f"request_id={shown_to('first-token')} call=.POST {INFER}")


def test_the_console_draws_the_slowest_as_waterfalls(start_server, repository):
    server = start_server(repository / "affine", "--log-requests")
    markup = "<b>x</b>"
    for _ in range(12):
        exchange(server, INFER, BODY, {"X-Request-Id": markup})
    wait_until(lambda: server.log().count(markup) == 12)
    totals = [float(total) for total in re.findall(r" ms=(\S+)", server.log())]
    with chromium() as page:
        page.open(server, "affine")
        page.await_text("#slow", f"request {markup}")
        shown = [float(text.removesuffix(" ms")) for text in page.texts("#slow b")]
        assert shown == pytest.approx(sorted(totals, reverse=True)[:8], rel=0.01, abs=0.01)
        lanes = [row[0] for row in page.rows("#slow li:first-child div")]
        assert lanes == ["read", "queue", "decode", "compute", "reply"]
        edges = page.script(
            "const bars = document.querySelectorAll('#slow li:first-child .lane > span');"
            "const lane = bars[0].parentNode.getBoundingClientRect();"
            "return [bars[0].getBoundingClientRect().left - lane.left,"
            "  bars[bars.length - 1].getBoundingClientRect().right - lane.right]"
        )
        assert edges == pytest.approx([0, 0], abs=2)
