"""The HTTP port as curl sees it: framing, compression, pictures and stopping."""

import gzip
import json
import socket
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tests.e2e import wire
from tests.e2e.oracle import assert_classes, assert_detections, assert_outputs, picture
from tests.e2e.raw_http import INFER, Connection, body_of, framed, head
from tests.e2e.server_process import ONE_AT_A_TIME, PATIENCE, wait_until
from tests.e2e.triton_calls import assert_refused, exchange

MAX_BODY = 256 << 20
X = wire.rows(0, 2)


def outputs_of(body):
    return {
        output["name"]: np.array(output["data"], np.float32).reshape(output["shape"])
        for output in json.loads(body)["outputs"]
    }


@pytest.fixture
def connection(server):
    with Connection(server) as opened:
        yield opened


@pytest.fixture
def assert_answers(oracle):
    def check(reply, x=X):
        assert reply[0] == 200, reply[2]
        assert_outputs(outputs_of(reply[2]), oracle.run("affine", x=x))

    return check


def test_pipelined_requests_are_answered_in_order(connection, assert_answers):
    rows = [wire.rows(seed, count) for seed, count in enumerate([1, 900, 2, 30, 1])]
    connection.socket.sendall(b"".join(framed(body_of(x)) for x in rows) + framed(b"{"))
    for x in rows:
        assert_answers(connection.reply(), x)
    assert_refused(connection.reply(), 400)
    connection.socket.sendall(framed(body_of(X)))
    assert_answers(connection.reply())


def test_a_chunked_body_that_comes_a_byte_at_a_time(connection, assert_answers):
    body = body_of(X)
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:9], body[9:], b""))
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for byte in head("Transfer-Encoding: chunked") + chunks:
        connection.socket.sendall(bytes([byte]))
    assert_answers(connection.reply())


def test_a_body_from_a_file_with_a_byte_order_mark(connection, assert_answers):
    connection.socket.sendall(framed(b"\xef\xbb\xbf" + body_of(X) + b"\r\n"))
    assert_answers(connection.reply())


def test_expect_continue(connection, assert_answers):
    body = body_of(X)
    connection.socket.sendall(head(f"Content-Length: {len(body)}", "Expect: 100-continue"))
    assert connection.reply()[0] == 100
    connection.socket.sendall(body)
    assert_answers(connection.reply())


def test_a_client_that_closes_its_half_gets_its_answer(connection, assert_answers):
    connection.socket.sendall(framed(body_of(X), "Connection: close"))
    connection.socket.shutdown(socket.SHUT_WR)
    assert_answers(connection.reply())
    assert connection.file.read() == b""


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (head(f"Content-Length: {MAX_BODY + 1}", "Expect: 100-continue"), 413),
        (head(f"Content-Length: {MAX_BODY + 1}") + bytes(1 << 20), 413),
        (head("Transfer-Encoding: chunked") + b"%x\r\n" % (MAX_BODY + 1), 413),
        (head("Transfer-Encoding: chunked") + b"1;" + b"x" * 20_000, 431),
        (head("Cookie: " + "x" * 20_000), 431),
        (head("Transfer-Encoding: gzip"), 400),
        (head("Content-Length: 1", "Transfer-Encoding: chunked"), 400),
        (b"\x00\x01 not HTTP\r\n\r\n", 400),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_bad_framing_is_refused_at_once(connection, sent, status):
    connection.socket.sendall(sent)
    assert_refused(connection.reply(), status)
    assert connection.file.read() == b""


def test_headers_that_come_a_line_at_a_time_are_limited(connection):
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.socket.sendall(b"GET /v2 HTTP/1.1\r\nA")
    for _ in range(20):
        connection.socket.sendall(b": " + b"x" * 1000 + b"\r\nA")
        time.sleep(0.002)
    assert_refused(connection.reply(), 431)


def test_numbers_in_json_keep_their_bits(server):
    edges = ["2.2250738585072011e-308", "5e-324", "1.7976931348623157e308", "9007199254740993"]
    edges += ["0.500000000000000166533453693773481063544750213623046875", "1E+2", "-0.0"]
    edges += ["1" + "0" * 40, "Infinity", "-Infinity"]
    doubles = np.random.default_rng(0).integers(0, 0x7FF << 52, 2000).view(np.float64)
    words = edges + [repr(value) for value in doubles.tolist()]
    rows = len(words) // 2
    inputs = [
        {
            "name": tensor["name"],
            "datatype": tensor["datatype"],
            "shape": [rows, 2],
            "data": {"f64": "WORDS", "bool": [True] * len(words)}.get(
                tensor["name"], [0] * len(words)
            ),
        }
        for tensor in json.loads(exchange(server, "/v2/models/echo")[2])["inputs"]
    ]
    body = json.dumps({"inputs": inputs, "outputs": [{"name": "f64_out"}]})
    body = body.replace('"WORDS"', "[ " + " ,\n".join(words) + " ]")
    [output] = json.loads(exchange(server, "/v2/models/echo/infer", body.encode())[2])["outputs"]
    assert [float(value).hex() for value in output["data"]] == [float(w).hex() for w in words]


def test_a_bare_body_is_the_one_input(server, oracle):
    ids = np.array([[3, 1, 4]])
    length = "Inference-Header-Content-Length"
    _, headers, body = exchange(server, "/v2/models/lookup/infer", ids.tobytes(), {length: "0"})
    assert json.loads(body[: int(headers[length])])["outputs"][0]["shape"] == [1, 3, 8]
    assert body[int(headers[length]) :] == oracle.run("lookup", ids=ids)["vectors"].tobytes()


@pytest.mark.parametrize(
    ("accepted", "coding", "inflate"),
    [
        ("gzip, deflate", "gzip", gzip.decompress),
        ("br, gzip;q=0.5, deflate", "deflate", zlib.decompress),
        ("gzip;q=0", None, bytes),
    ],
)
def test_compression(server, assert_answers, accepted, coding, inflate):
    x = wire.rows(1, 500)
    members = gzip.compress(body_of(x)[:99]) + gzip.compress(body_of(x)[99:])
    status, headers, body = exchange(
        server, INFER, members, {"Content-Encoding": "gzip", "Accept-Encoding": accepted}
    )
    assert headers["Content-Encoding"] == coding
    assert_answers((status, headers, inflate(body)), x)


def test_bad_compression(server):
    packed, zipped = gzip.compress(body_of(X)), {"Content-Encoding": "gzip"}
    assert_refused(exchange(server, INFER, packed[:-9], zipped), 400, "too soon")
    assert_refused(exchange(server, INFER, body_of(X), zipped), 400, "Content-Encoding")
    assert_refused(exchange(server, INFER, packed, {"Content-Encoding": "br"}), 415, "'br'")
    sixteen_gigabytes = gzip.compress(bytes(16 << 20)) * 1024
    assert_refused(exchange(server, INFER, sixteen_gigabytes, zipped), 413, str(MAX_BODY))


def test_probes_are_answered_while_a_large_body_is_parsed(start_server, repository):
    server = start_server(repository / "affine", "--http-thread-count", 1)
    # Small enough to arrive at once, and then 128 MB of JSON that ends too soon.
    body = gzip.compress(b'{"inputs": [{"data": [') + gzip.compress(b"1," * (4 << 20)) * 16
    with Connection(server) as large, ThreadPoolExecutor() as pool:
        large.socket.sendall(framed(body, "Content-Encoding: gzip"))
        reply = pool.submit(large.reply)
        for _ in range(10):
            assert exchange(server, "/v2/health/ready")[0] == 200
        assert not reply.done()
        assert_refused(reply.result(), 400, "`data`")


def test_classify(server, oracle):
    file = picture(1, 32, 32)
    for query, count in [("", 5), ("?top_k=10", 10)]:
        answer = json.loads(exchange(server, f"/v1/models/classifier:classify{query}", file)[2])
        assert (answer["model"], answer["model_version"]) == ("classifier", "1")
        classes = [SimpleNamespace(**found) for found in answer["classes"]]
        assert_classes(classes, oracle.classify(file, count))


def test_detect(server, oracle):
    file = picture(1)
    path = "/v1/models/detector/versions/1:detect?min_score=0.5&top_k=7"
    answer = json.loads(exchange(server, path, file)[2])
    assert (answer["width"], answer["height"]) == (64, 64)
    detections = [
        SimpleNamespace(**found, box=[found[key] for key in ("x_min", "y_min", "x_max", "y_max")])
        for found in answer["detections"]
    ]
    assert_detections(detections, oracle.detect(file, 0.5)[:7])
    keys = "class_id class_name probability x_min y_min x_max y_max"
    assert all(" ".join(found) == keys for found in answer["detections"])


def test_finding_nothing_is_an_empty_list(server):
    assert exchange(server, "/v1/models/detector:detect?min_score=1", picture(1))[2] == (
        b'{"model":"detector","model_version":"1","width":64,"height":64,"detections":[]}\n'
    )


@pytest.mark.parametrize(
    ("path", "body", "status", "fragment"),
    [
        ("detector:detect", b"", 400, "--data-binary"),
        ("detector:detect", b"text", 400, "images[0]"),
        ("detector:detect?top_k=few", None, 400, "`top_k`"),
        ("detector:detect?min_score=2", None, 400, "`min_score`"),
        ("classifier:classify?min_score=0.5", None, 400, "'min_score'"),
        ("classifier:detect", None, 400, "inferry.json"),
        ("absent:detect", None, 404, "'absent'"),
    ],
)
def test_bad_picture_requests(server, path, body, status, fragment):
    reply = exchange(server, f"/v1/models/{path}", picture(0) if body is None else body)
    assert_refused(reply, status, fragment)


@pytest.fixture
def narrow(start_server, repository):
    return start_server(repository / "slow", repository / "affine", *ONE_AT_A_TIME)


def enqueue(server, connection, *headers):
    connection.socket.sendall(framed(body_of(X), *headers))
    wait_until(lambda: server.metric("inferry_queue_depth", model="affine") == 1)


@pytest.mark.parametrize(
    ("headers", "ahead"), [([], b""), (["Connection: close"], b""), ([], b"GET /v2")]
)
def test_a_request_whose_client_hung_up_is_dropped(narrow, headers, ahead):
    running = wire.occupy(narrow)
    with Connection(narrow) as connection:
        enqueue(narrow, connection, *headers)
        connection.socket.sendall(ahead)
    wait_until(lambda: narrow.metric("inferry_requests_total", model="affine"))
    running.cancel()
    assert narrow.metric("inferry_requests_total", model="affine", code="CANCELLED") == 1


def test_a_client_that_closes_its_half_while_it_waits_is_answered(narrow, assert_answers):
    running = wire.occupy(narrow)
    with Connection(narrow) as closing, Connection(narrow) as ahead:
        enqueue(narrow, closing, "Connection: close")
        ahead.socket.sendall(framed(body_of(X)) * 2)
        for connection in (closing, ahead):
            connection.socket.shutdown(socket.SHUT_WR)
        for connection in (closing, ahead, ahead):
            assert_answers(connection.reply())
    running.result()


def test_a_stop_answers_accepted_requests(narrow, assert_answers):
    running = wire.occupy(narrow)
    with Connection(narrow) as accepted, Connection(narrow) as idle:
        enqueue(narrow, accepted)
        narrow.process.terminate()
        wait_until(lambda: exchange(narrow, "/v2/health/ready")[0] == 503)
        assert_refused(exchange(narrow, INFER, body_of(X)), 503, "shutting down")
        reply = accepted.reply()
        assert_answers(reply)
        assert reply[1]["Connection"] == "close"
        running.result()
        assert narrow.process.wait(PATIENCE) == 0
        assert idle.file.read() == b""
