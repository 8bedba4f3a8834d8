"""`inferry profile` and `inferry bench`. Nothing here judges a speed."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from PIL import Image

from inferry.v1 import models_pb2
from tests.e2e import generated_models
from tests.e2e.cli_process import cli, failure
from tests.e2e.test_cli_tensors import sections

BRIEFLY = ["--seconds", 0.25]


def bench(*arguments, **options):
    return json.loads(cli("bench", *arguments, *BRIEFLY, "--json", **options).stdout)


def test_profile_agrees_with_its_trace_and_counts_a_convolutions_flops(repository, tmp_path):
    path = tmp_path / "trace.json"
    text = cli("profile", repository / "classifier", "--runs", 3, "--batch", 2, "--trace", path)
    shown = sections(text.stdout)
    assert ["Inputs", "pixels f32[2, 3, 32, 32]"] in shown["classifier"]
    titles, *rows = shown["Steps"]
    events = json.loads(path.read_text())["traceEvents"]
    assert [event["name"] for event in events] == [row[6] for row in rows] * 3
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)

    [row] = [dict(zip(titles, row, strict=False)) for row in rows if "Conv" in row[6]]
    runs = [event for event in events if event["name"] == row["operation"]]
    flops = 2 * (2 * 4 * 4 * 4) * (3 * 8 * 8)
    assert [event["args"]["flops"] for event in runs] == [flops] * 3
    times = np.array([event["dur"] for event in runs]) / 1e3
    assert row["count"] == "3"
    assert [float(row[f"{name} ms"]) for name in ("min", "mean", "max")] == pytest.approx(
        [times.min(), times.mean(), times.max()], abs=1e-3
    )
    assert float(row["GFLOP/s"]) == pytest.approx(flops / times.mean() / 1e6, abs=0.1)
    assert shown["Operations"][-1][0] == str(len(rows))


@pytest.mark.parametrize(
    ("layout", "sizes", "options", "shape"),
    [
        ("nchw", ["batch", 3, "h", "w"], ["--batch", 2], "2, 3, 12, 20"),
        ("nchw", ["batch", 3, "h", "w"], ["--size", 5], "1, 3, 5, 5"),
        ("hwc", ["h", "w", 3], [], "12, 20, 3"),
        ("hwc", ["h", "w", 3], ["--size", 5], "5, 5, 3"),
    ],
)
def test_a_seeded_picture_has_the_size_of_the_models_settings(
    tmp_path, layout, sizes, options, shape
):
    inputs = [generated_models.value("x", sizes)]
    outputs = [generated_models.value("y", None)]
    config = {"image": {"resize": "stretch", "channels": "rgb", "width": 20, "height": 12}}
    config["image"]["layout"] = layout
    nodes = [generated_models.node("Relu", ["x"], ["y"])]
    model = generated_models.save(tmp_path / "m", nodes, inputs, outputs, config=config)
    shown = sections(cli("profile", model, "--runs", 1, *options).stdout)
    assert ["Inputs", f"x f32[{shape}]"] in shown["m"]


def test_inspect_has_a_column_for_the_method(repository):
    assert sections(cli("inspect", repository / "affine").stdout)["Plan"][0][-1] == "method"


@pytest.mark.parametrize(
    ("arguments", "inputs"),
    [
        ("lookup", "ids i64[1, 128]"),
        ("lookup --batch 2 --size 7", "ids i64[2, 7]"),
        ("lookup --shape 3,5", "ids i64[3, 5]"),
        (
            "tinted --shape pixels=2,3,4,5 --shape tint=2,3",
            "pixels f32[2, 3, 4, 5], tint f32[2, 3]",
        ),
        ("affine --input x=x.npy", "x f32[5, 4]"),
    ],
)
def test_inputs_are_read_or_seeded(repository, tmp_path, arguments, inputs):
    np.save(tmp_path / "x.npy", np.ones((5, 4), np.float32))
    model, *options = arguments.split()
    text = cli("profile", repository / model, *options, "--runs", 1, cwd=tmp_path).stdout
    assert ["Inputs", inputs] in sections(text)[model]


@pytest.mark.parametrize("command", ["profile", "bench"])
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("affine --shape z=1,4", 'the model takes "x"'),
        ("affine --shape x=1,5", 'input "x"'),
        ("lookup --batch 2000000000", 'input "ids"'),
        ("detector-pairs --batch 3", "batch size is dynamic"),
    ],
)
def test_sizes_that_do_not_fit_are_named(repository, command, arguments, said):
    model, *options = arguments.split()
    assert said in failure(command, repository / model, *options)


def test_a_closed_loop_runs_locally(repository):
    result = bench(repository / "affine", "--concurrency", 2)
    assert result["succeeded"] > 0
    assert result["per_second"] == pytest.approx(result["succeeded"] / result["seconds"], rel=1e-4)
    ranks = [result["latency_ms"][name] for name in ("min", "p50", "p90", "p95", "p99", "max")]
    assert ranks == sorted(ranks)
    assert (result["errors"], result["unsent"]) == ({}, 0)


def test_an_open_loop_sends_what_falls_due_and_the_server_counts_the_same(server):
    before = server.metric("inferry_requests_total", model="affine")
    result = bench("affine", "--server", server.address, "--rate", 40)
    assert result["succeeded"] + result["unsent"] == 10
    # One more is not timed.
    after = server.metric("inferry_requests_total", model="affine")
    assert after - before == result["succeeded"] + 1


@pytest.mark.parametrize(("model", "task"), [("classifier", "classify"), ("detector", "detect")])
def test_a_picture_goes_to_the_models_task(server, tmp_path, model, task):
    path = tmp_path / "a.png"
    arguments = ["bench", model, "--server", server.address, "--image", path, *BRIEFLY]
    Image.new("RGB", (40, 30), "red").save(path)
    text = cli(*arguments).stdout
    assert text.startswith(f"{model}: {task} {path}\n")
    assert "Latency p99" in text
    path.write_text("not a picture")
    assert "JPEG" in failure(*arguments)


def test_refusals_are_counted_by_status():
    calls = []

    def predict(request, context):
        calls.append(request)
        if len(calls) > 1:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "full")
        return b""

    def service(name, method, function):
        methods = {method: grpc.unary_unary_rpc_method_handler(function)}
        return grpc.method_handlers_generic_handler(f"inferry.v1.{name}", methods)

    info = models_pb2.ModelInfo(ready=True).SerializeToString()
    services = [
        service("Models", "Describe", lambda *_: info),
        service("Predictor", "Predict", predict),
    ]
    server = grpc.server(ThreadPoolExecutor(1), services)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        result = bench("m", "--server", f"127.0.0.1:{port}", status=1)
    finally:
        server.stop(0).wait()
    assert (result["succeeded"], result["latency_ms"]) == (0, {})
    assert result["errors"] == {"RESOURCE_EXHAUSTED": len(calls) - 1}


def test_a_server_that_does_not_answer_is_given_up(start_server, repository):
    server = start_server("--model-repository", repository, "--threads", 1)
    server.process.send_signal(signal.SIGSTOP)
    try:
        said = failure("bench", "affine", "--server", server.address, "--timeout", 0.2)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert "deadline" in said.lower()


def test_no_server_exits_with_3():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert address in failure("bench", "m", "--server", address, status=3)


@pytest.mark.parametrize(
    "arguments",
    [
        "profile m --runs 0",
        "profile m --batch 0",
        "profile m --size -1",
        "profile m --shape x=1,,2",
        "profile m --shape x=-1",
        "profile m --batch 2 --input x.npy",
        "bench m --concurrency 0",
        "bench m --rate 0",
        "bench m --rate nan",
        "bench m --seconds inf",
        "bench m --image a.png",
        "bench m --timeout 1",
        "bench m --server localhost",
    ],
)
def test_a_bad_value_exits_with_2_and_names_its_option(arguments):
    words = arguments.split()
    assert words[2] in failure(*words, status=2)
