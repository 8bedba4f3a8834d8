"""Flags, broken models and ports."""

import os
import shutil
import socket

import pytest
from onnx.helper import make_node

import inferry
from tests.e2e import generated_models, wire
from tests.e2e.cli_process import cli
from tests.e2e.oracle import assert_outputs, picture
from tests.e2e.server_process import PORT_FLAGS, http_get, run_server


def assert_exits(code, arguments, *fragments):
    result = run_server(*arguments)
    assert result.returncode == code, result.stderr
    for fragment in fragments:
        assert str(fragment) in result.stderr


@pytest.fixture
def model_file(repository):
    return repository / "affine/model.onnx"


def test_bad_flags(model_file):
    assert_exits(2, [], "PATH", "--model-repository", "--help")
    assert_exits(2, [model_file, "--grpc-port", 70000], "--grpc-port", "65535")
    assert_exits(2, [model_file, "--threads", "many"], "--threads")
    assert_exits(2, [model_file, "--port"], "--port")
    assert_exits(1, [model_file, "--context", "abacus"], "abacus", "cpu")


@pytest.mark.parametrize("flag", PORT_FLAGS)
def test_a_port_in_use_names_its_flag(model_file, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_exits(1, [model_file, flag, port], f"127.0.0.1:{port}", "in use", flag)


def test_a_second_server_does_not_share_the_grpc_port(server, model_file):
    assert_exits(1, [model_file, "--grpc-port", server.address.split(":")[1]], "--grpc-port")


def test_host_may_be_a_name(start_server, model_file):
    server = start_server(model_file, "--host", "localhost")
    assert server.address.startswith("127.0.0.1:")
    assert http_get(server.http_address, "/v2/health/ready")[0] == 200


def test_exits_when_no_model_loads(tmp_path, model_file):
    (tmp_path / "cut.onnx").write_bytes(model_file.read_bytes()[:100])
    (tmp_path / "photo.onnx").write_bytes(picture(0))
    for name in ("cut.onnx", "photo.onnx", "absent.onnx"):
        assert_exits(1, [tmp_path / name], tmp_path / name, "no model has loaded")


def test_lists_all_unsupported_operators(tmp_path):
    nodes = [make_node("Frobnicate", ["x"], ["h"]), make_node("Twiddle", ["h"], ["y"])]
    x, y = (generated_models.value(name, [1]) for name in "xy")
    assert_exits(
        1, [generated_models.save(tmp_path / "odd", nodes, [x], [y])], "Frobnicate", "Twiddle"
    )


def test_a_missing_or_empty_repository(tmp_path):
    assert_exits(1, ["--model-repository", tmp_path / "absent"], "absent", "No such file")
    assert_exits(1, ["--model-repository", tmp_path], tmp_path, "holds no model")


def test_a_broken_model_does_not_stop_the_others(start_server, tmp_path, model_file, oracle):
    for name in ("good.onnx", "twin.onnx", "twin/model.onnx", ".hidden/model.onnx"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(model_file, tmp_path / name)
    (tmp_path / "cut.onnx").write_bytes(model_file.read_bytes()[:100])
    (tmp_path / "README.md").write_text("Not a model.")
    server = start_server(tmp_path / "good.onnx", "--model-repository", tmp_path)

    assert "cannot load 'cut'" in server.log()
    with inferry.Client(server.address) as client:
        cut, good, twin = client.models()
        assert (cut.ready, good.ready, twin.ready) == (False, True, False)
        assert "cut.onnx" in cut.error
        assert "same name" in twin.error
        x = wire.rows(0)
        assert_outputs(client.predict("good", x), oracle.run("affine", x=x))
        with wire.fails("FAILED_PRECONDITION", "'cut' did not load", "cut.onnx"):
            client.predict("cut", x)


def test_doubtful_settings_are_reported_at_load(start_server, tmp_path):
    folder = generated_models.classifier(tmp_path / "doubtful", labels=["only", "two"])
    (folder / "inferry.json").write_text(
        '{"labels": "labels.txt", "image": {"mean": 0.45, "std": 0.22}}'
    )
    for report in (start_server(folder).log(), cli("inspect", folder).stdout):
        assert "2 labels for the model's 10 classes" in report
        assert "mean_std_as_given" in report


def test_labels_that_do_not_fit_are_an_error(start_server, tmp_path, model_file):
    folder = generated_models.classifier(tmp_path / "short", labels=["a", "b", "c"])
    with (
        inferry.Client(start_server(folder, model_file).address) as client,
        wire.fails("FAILED_PRECONDITION", "3 labels", "10"),
    ):
        client.classify("short", picture(0))


def test_odd_file_names_stay_text(start_server, tmp_path, model_file):
    for name in (b'a"b\\c.onnx', b"caf\xe9.onnx"):
        shutil.copy(model_file, tmp_path / os.fsdecode(name))
    server = start_server("--model-repository", tmp_path)
    with inferry.Client(server.address) as client:
        assert [model.name for model in client.models()] == ['a"b\\c', "caf"]
        client.predict('a"b\\c', wire.rows(0))
    assert server.metric("inferry_requests_total", model='a"b\\c') == 1


def test_the_reference_context_gives_the_same_answer(start_server, repository, oracle):
    server = start_server(repository / "affine", "--context", "reference")
    x = wire.rows(0, 3)
    response = wire.predictor(server).Predict(wire.predict_request("affine", x=x))
    assert_outputs(wire.outputs_of(response), oracle.run("affine", x=x))
