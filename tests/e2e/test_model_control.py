"""Models that change under a running server."""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc as triton

import inferry
from tests.e2e import generated_models
from tests.e2e.cli_process import cli, failure
from tests.e2e.oracle import picture
from tests.e2e.repositories import (
    EXPLICIT,
    POLL,
    ask,
    await_answer,
    connect,
    process_status,
    publish,
    scaler,
)
from tests.e2e.server_process import command, run_server, wait_until
from tests.parity.capped import SANITIZED


def index_of(server):
    with triton.InferenceServerClient(server.address) as client:
        models = client.get_model_repository_index().models
    return {(each.name, each.version): (each.state, each.reason) for each in models}


def ready_versions(server):
    return sorted(int(v) for (_, v), (state, _) in index_of(server).items() if state == "READY")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("", [10]),
        ("version_policy { latest { num_versions: 2 } }", [3, 10]),
        ("version_policy: { all: {} }", [1, 3, 10]),
        ("version_policy { specific { versions: [1, 3, 7] } }", [1, 3]),
    ],
)
def test_version_policy(start_server, tmp_path, policy, expected):
    for version in [1, 3, 10]:
        publish(tmp_path / "m", version)
    scaler(tmp_path / "m/099", 99)
    (tmp_path / "m/config.pbtxt").write_text(policy)
    server = start_server("--model-repository", tmp_path)
    assert ready_versions(server) == expected
    with connect(server) as client:
        assert ask(client, "m") == (expected[-1], expected[-1])
    x = triton.InferInput("x", [1, 4], "FP32").set_data_from_numpy(np.ones((1, 4), np.float32))
    with triton.InferenceServerClient(server.address) as client:
        for version in expected:
            assert client.infer("m", [x], str(version)).as_numpy("y")[0, 0] == version


def test_inferry_json_counts_beside_a_version_or_above_it(start_server, tmp_path):
    for name in ["beside", "above"]:
        generated_models.classifier(tmp_path / name / "1")
    for file in ["inferry.json", "labels.txt"]:
        os.rename(tmp_path / "above/1" / file, tmp_path / "above" / file)
    with connect(start_server("--model-repository", tmp_path)) as client:
        assert list(client.classify("above", picture(0))) == list(
            client.classify("beside", picture(0))
        )


def test_polling_follows_the_files(start_server, tmp_path):
    server = start_server("--model-repository", tmp_path, *POLL)
    model = tmp_path / "m"
    with connect(server) as client:
        publish(model, 1)
        await_answer(client, "m", (1, 1))
        publish(model, 2)
        await_answer(client, "m", (2, 2))
        assert ready_versions(server) == [2]

        shutil.copyfile(scaler(tmp_path / ".other", 7) / "model.onnx", model / "2/model.onnx")
        await_answer(client, "m", (2, 7))
        os.rename(model / "2", tmp_path / ".withdrawn")
        await_answer(client, "m", (1, 1))
        os.rename(model, tmp_path / ".gone")
        wait_until(lambda: client.models() == [])
    assert server.metric("inferry_model_memory_bytes", model="m") == 0
    assert "nv_inference_count{" not in server.metrics_text()


def test_a_half_copied_version_leaves_the_old_one_serving(start_server, tmp_path):
    model = tmp_path / "m"
    whole = (scaler(tmp_path / ".next", 2) / "model.onnx").read_bytes()
    old = publish(model, 1)
    server = start_server("--model-repository", tmp_path, *POLL)
    (model / "2").mkdir()
    (model / "2/model.onnx").write_bytes(whole[: len(whole) // 2])
    server.wait_for_log(r"cannot load 'm' version 2: .*model\.onnx")
    wait_until(lambda: "model.onnx" in index_of(server)["m", "2"][1])
    assert index_of(server)["m", "2"][0] == "UNAVAILABLE"
    assert server.metric("inferry_model_load_failed", model="m", version="2") == 1
    with connect(server) as client:
        # Nor does it need its files any more.
        shutil.rmtree(old)
        (model / "config.pbtxt").write_text("max_batch_size: {")
        server.wait_for_log(r"config\.pbtxt: line 1")
        assert ask(client, "m") == (1, 1)

        (model / "config.pbtxt").unlink()
        (model / "2/model.onnx").write_bytes(whole)
        await_answer(client, "m", (2, 2))
    assert server.metric("inferry_model_load_failed") == 0


def test_files_overwritten_or_deleted_under_a_model_do_it_no_harm(start_server, tmp_path):
    file = publish(tmp_path / "m", 1, width=512) / "model.onnx"
    server = start_server("--model-repository", tmp_path, *POLL)
    with file.open("r+b") as opened:
        opened.write(bytes(file.stat().st_size))
    wait_until(lambda: index_of(server)["m", "1"][1])
    assert index_of(server)["m", "1"][0] == "READY"
    shutil.rmtree(file.parent)
    wait_until(lambda: "holds no model" in index_of(server)["m", "1"][1])
    with connect(server) as client:
        assert ask(client, "m", 512) == (1, 1)


def test_a_kubernetes_symlink_swap_is_a_change(start_server, tmp_path):
    for factor in [3, 5]:
        file = publish(tmp_path / f"..{factor}/m", 1, factor) / "model.onnx"
        os.utime(file, (0, 0))
    (tmp_path / "..data").symlink_to("..3")
    (tmp_path / "m").symlink_to("..data/m")
    with connect(start_server("--model-repository", tmp_path, *POLL)) as client:
        assert ask(client, "m") == (1, 3)
        (tmp_path / "..next").symlink_to("..5")
        os.rename(tmp_path / "..next", tmp_path / "..data")
        await_answer(client, "m", (1, 5))


def test_loads_and_unloads_on_request(start_server, tmp_path):
    publish(tmp_path / "first", 1)
    publish(tmp_path / "second", 4)
    server = start_server("--model-repository", tmp_path, *EXPLICIT, "--load-model", "first")
    address = ["--server", server.address]
    with connect(server) as client:
        assert [(m.name, m.ready) for m in client.models()] == [("first", True), ("second", False)]
        assert "second (version 4)" in cli("load", "second", *address).stdout
        assert ask(client, "second") == (4, 4)
        cli("unload", "first", *address)
        with pytest.raises(inferry.InferryError, match="'first' is not loaded"):
            ask(client, "first")
        assert "there is no model '../first'" in failure("load", "../first", *address)

        (publish(tmp_path / "second", 5) / "model.onnx").write_bytes(b"broken")
        assert "model.onnx" in failure("load", "second", *address)
        assert ask(client, "second") == (4, 4)
        publish(tmp_path / "third", 2)
        assert client.load("third").version == "2"
    with triton.InferenceServerClient(server.address) as client:
        client.load_model("first", config=json.dumps({"max_batch_size": 3}))
        assert client.get_model_config("first").config.max_batch_size == 3


def test_control_needs_its_mode(server, repository):
    assert "explicit" in failure("unload", "affine", "--server", server.address)
    for flags in [["--load-model", "affine"], [*EXPLICIT, "--load-model", "absent"]]:
        process = run_server("--model-repository", repository, *flags)
        assert process.returncode != 0
        assert "--load-model" in process.stderr


def test_a_hundred_swaps_under_load(start_server, tmp_path):
    width = 512
    model = tmp_path / "m"
    publish(model, 1, width=width)
    server = start_server("--model-repository", tmp_path, *EXPLICIT, "--load-model", "m")
    done = threading.Event()

    def keep_asking():
        versions = [0]
        while not done.is_set():
            version, factor = ask(client, "m", width)
            assert version == factor >= versions[-1]
            versions.append(version)
        return versions

    def swap_to(version):
        publish(model, version, width=width)
        shutil.rmtree(model / str(version - 1))
        client.load("m")
        assert ask(client, "m", width) == (version, version)

    with connect(server) as client, ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(keep_asking) for _ in range(3)]
        try:
            swap_to(2)
            first = process_status(server, "VmRSS")
            for version in range(3, 102):
                swap_to(version)
        finally:
            done.set()
        assert len({version for asker in askers for version in asker.result()}) > 50
    assert server.metric("inferry_requests_total") == server.metric(
        "inferry_requests_total", code="OK"
    )
    # The versions' weights add up to 200 MB. A sanitizer holds on to what is freed.
    if not SANITIZED:
        wait_until(lambda: process_status(server, "VmRSS") <= 1.1 * first)


def test_two_hundred_models_need_no_more_threads(start_server, tmp_path):
    for number in range(200):
        publish(tmp_path / f"m{number}", 1, number + 1)
    server = start_server("--model-repository", tmp_path, *EXPLICIT, "--load-model", "m0")

    def own_threads():
        """gRPC starts and ends threads of its own as it likes."""
        tasks = list(os.scandir(f"/proc/{server.process.pid}/task"))
        return sum(os.path.exists(t) and name_of(t).startswith("inferry") for t in tasks)

    def name_of(task):
        with open(f"{task.path}/comm") as file:
            return file.read()

    before = own_threads()
    with connect(server) as client:
        for number in range(200):
            client.load(f"m{number}")
        assert [ask(client, f"m{n}")[1] for n in range(200)] == list(range(1, 201))
    assert 0 < own_threads() <= before


def test_files_that_change_during_the_first_load_are_loaded_again(start_server, tmp_path):
    model, newer = scaler(tmp_path / "m", 2), scaler(tmp_path / "newer", 3)
    (model / "labels.txt").write_text("\n".join("abcd"))
    (model / "inferry.json").write_text('{"labels": "labels.txt"}')
    # It is read after the labels. A lease holds up whoever opens it, until the lease ends.
    with (model / "model.onnx").open("rb") as old:
        fcntl.fcntl(old, fcntl.F_SETSIG, signal.SIGURG)  # Unlike SIGIO, it is ignored.
        fcntl.fcntl(old, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        server = start_server(model, until="listening")
        wait_until(lambda: fcntl.fcntl(old, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        (newer / "model.onnx").replace(model / "model.onnx")
        (model / "labels.txt").write_text("\n".join("wxyz"))
    server.wait_for_log("ready: ")
    with connect(server) as client:
        assert ask(client, "m") == (1, 3)
        assert list(client.describe("m").labels) == list("wxyz")


def test_the_servers_own_log_is_no_change_of_a_model(tmp_path):
    model = scaler(tmp_path / "m", 2)
    log = model / "log.txt"
    with log.open("wb") as stream, subprocess.Popen(command(model), stderr=stream) as process:
        try:
            wait_until(lambda: "ready: " in log.read_text() or process.poll() is not None)
        finally:
            process.terminate()
    assert log.read_text().count("loaded 'm'") == 1
