"""--model-control-mode on-demand, and servers with many models."""

import contextlib
import json
import os
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import inferry
from tests.e2e import large_models
from tests.e2e.memory_cgroup import NoCgroupError, confined_server
from tests.e2e.repositories import ON_DEMAND, POLL, ask, await_answer, connect, publish, scaler
from tests.e2e.server_process import PATIENCE, http_get, run_server, wait_until
from tests.e2e.triton_calls import Triton
from tests.loading.models import WIDTH, X, assert_turns, counter, levels, turner
from tests.pipelines import models as pictures
from tests.sequences import models as stateful
from tests.text import cases
from tests.text.calls import assert_close, post

LIMIT = 256  # MiB, of which models may take about 165.


@pytest.fixture
def models(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def serve(start_server, models):
    return lambda *flags: start_server("--model-repository", models, *ON_DEMAND, *flags)


@pytest.fixture
def confine(models):
    with contextlib.ExitStack() as stack:

        def start(*flags):
            arguments = ["--model-repository", models, *ON_DEMAND, *flags]
            try:
                return stack.enter_context(confined_server(LIMIT, *arguments))
            except NoCgroupError as error:
                pytest.skip(str(error))

        yield start


def resident(server):
    index = json.loads(http_get(server.http_address, "/v2/repository/index", "POST")[1])
    return {entry["name"] for entry in index if entry["state"] == "READY"}


def loads(server, result="ok"):
    return server.metric("inferry_model_loads_total", result=result)


def test_all_are_listed_and_each_loads_once_at_its_first_requests(serve, models):
    for turn in range(3):
        turner(models / f"m{turn}", turn, mebibytes=8)
    server = serve("--load-model", "m0", "--strict-readiness")
    assert http_get(server.http_address, "/v2/health/ready")[0] == 200
    assert http_get(server.http_address, "/v2/models/m1/ready")[0] == 200
    listed = json.loads(http_get(server.http_address, "/v1/models")[1])["data"]
    assert [each["id"] for each in listed] == ["m0", "m1", "m2"]
    with connect(server) as client:
        assert [each.error for each in client.models()] == ["", *["loads on demand"] * 2]
        assert resident(server) == {"m0"}
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda _: assert_turns(client, "m1", 1), range(8)))
    assert (resident(server), loads(server)) == ({"m0", "m1"}, 2)
    assert server.metric("inferry_resident_models") == 2
    assert 1 <= server.metric("inferry_cold_wait_duration_seconds_count") <= 8


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_triton_s_clients_need_no_load_call(serve, models, protocol):
    for name in "abc":
        turner(models / name, 5)
    triton = Triton(protocol, serve())
    with contextlib.closing(triton.client):
        assert "FP32" in str(triton.client.get_model_metadata("a"))
        assert "max_batch_size" in str(triton.client.get_model_config("b"))
        np.testing.assert_array_equal(triton.infer("c", {"x": X}).as_numpy("y"), np.roll(X, 5, 1))


def test_text_routes(serve, models):
    cases.write_model("embedder", models / "first")
    expected = cases.expected("embedder")["embed"]
    assert_close(post(serve(), "/embed", {"inputs": cases.TEXTS})[2], expected)
    for name in ("second", "third"):
        shutil.copytree(models / "first", models / name)
    server = serve()
    assert_close(post(server, "/", {"inputs": cases.TEXTS, "model": "first"})[2], expected)
    assert "set `model`" in post(server, "/embed", {"inputs": "a"})[2]["error"]
    assert post(server, "/v1/embeddings", {"input": "a", "model": "second"})[0] == 200
    assert http_get(server.http_address, "/info?model=third")[0] == 200


def test_a_stream_s_steps_keep_their_order_across_the_load(serve, models):
    for name in range(10):
        stateful.history(models / f"digits{name}", base=2)
    digits = [1, 0, 1, 1, 0, 0, 1, 0] * 2
    with connect(serve()) as client:
        for name in range(10):
            *_, last = client.predict_stream(f"digits{name}", map(stateful.step, digits))
            assert last["y"][0, 0] == int("".join(map(str, digits)), 2)


def test_a_broken_model_is_tried_once_until_its_files_change(serve, models):
    file = turner(models / "m", 4) / "model.onnx"
    whole = file.read_bytes()
    file.write_bytes(whole[:5000])
    server = serve()
    with connect(server) as client:
        for _ in range(30):
            with pytest.raises(inferry.InferryError, match=r"did not load.*truncated"):
                assert_turns(client, "m", 4)
        assert loads(server, "failed") == 1
        assert http_get(server.http_address, "/v2/models/m/ready")[0] == 400
        file.write_bytes(whole)
        wait_until(lambda: client.describe("m").ready)
        assert_turns(client, "m", 4)


def test_models_come_change_and_go(serve, models):
    publish(models / "old", 1)
    server = serve("--repository-poll-secs", 0.02)
    with connect(server) as client:
        with pytest.raises(inferry.InferryError, match="there is no model 'new'"):
            ask(client, "new")
        os.rename(publish(models / ".new", 3).parent, models / "new")
        wait_until(lambda: "new" in [each.name for each in client.models()])
        assert ask(client, "new") == (3, 3)
        for name in ("old", "new"):
            publish(models / name, 5)
        await_answer(client, "new", (5, 5))
        assert resident(server) == {"new"}
        shutil.rmtree(models / "old")
        wait_until(lambda: [each.name for each in client.models()] == ["new"])


def test_a_pipeline_brings_its_members_back(serve, models):
    pictures.detector(models / "boxes")
    pictures.colours(models / "namer")
    pictures.pipeline(models / "both", "boxes", "namer")
    server, red = (
        serve("--repository-poll-secs", 0.02),
        np.full((100, 100, 3), (200, 0, 0), np.uint8),
    )
    with connect(server) as client:
        for _ in range(2):
            assert client.detect("both", red)[0].classes[0].class_name == "red"
            assert resident(server) == {"both", "boxes", "namer"}
            client.unload("namer")
        client.detect("both", red)
        os.rename(models / "namer", models / ".away")
        wait_until(lambda: resident(server) == {"boxes"})
        os.rename(models / ".away", models / "namer")
        assert client.detect("both", red)[0].classes[0].class_name == "red"


def test_the_least_recently_used_go_and_the_pinned_stay(confine, models):
    for turn, name in enumerate("pabcd"):
        turner(models / name, turn, mebibytes=36)
    server = confine("--load-model", "p")
    with connect(server) as client:
        for name in "abacd":
            if name in "cd":
                # A model that loaded slowly is spared for up to a second, out of its turn.
                time.sleep(1)
            assert_turns(client, name, "pabcd".index(name))
            assert {"p", name} <= resident(server)
        gone = [line.split("'")[1] for line in server.log().splitlines() if "unloading" in line]
        assert gone == ["b", "a", "c"][: len(gone)]
        assert server.metric("inferry_model_evictions_total") == len(gone) > 0
        assert_turns(client, "b", 2)


def test_an_open_sequence_keeps_its_model_and_others_may_try_again(confine, models):
    counter(models / "sums", mebibytes=100)
    turner(models / "a", 1, mebibytes=100)
    server, one = confine(), {"x": np.ones((1, WIDTH), np.float32)}
    triton = Triton("grpc", server)
    client = inferry.Client(server.address, timeout=PATIENCE, retries=0)
    with client, contextlib.closing(triton.client):
        triton.infer("sums", one, sequence_id=1, sequence_start=True)
        with pytest.raises(inferry.InferryError) as caught:
            assert_turns(client, "a", 1)
        assert caught.value.retry_after is not None
        last = triton.infer("sums", one, sequence_id=1, sequence_end=True)
        assert (last.as_numpy("y") == 2).all()
        assert_turns(client, "a", 1)
        assert resident(server) == {"a"}


@pytest.mark.parametrize("is_pinned", [False, True])
def test_a_lack_of_room_passes_and_brings_no_old_version(confine, models, is_pinned):
    counter(models / "sums", mebibytes=100)
    turner(models / "m/1", 1)
    new = turner(models / ".new", 2, mebibytes=100)
    server = confine("--repository-poll-secs", 0.02, *["--load-model", "m"] * is_pinned)
    triton, one = Triton("grpc", server), {"x": np.ones((1, WIDTH), np.float32)}
    client = inferry.Client(server.address, timeout=PATIENCE, retries=0)
    with client, contextlib.closing(triton.client):
        triton.infer("sums", one, sequence_id=1, sequence_start=True)
        os.rename(new, models / "m/2")
        if is_pinned:
            server.wait_for_log("cannot load 'm'")
        else:
            with pytest.raises(inferry.InferryError) as caught:
                client.predict("m", {"x": X})
            assert caught.value.retry_after is not None
        triton.infer("sums", one, sequence_id=1, sequence_end=True)
        wait_until(lambda: client.describe("m").version == "2")
        assert_turns(client, "m", 2)


def test_models_that_fit_together_stay(confine, models):
    turner(models / "large", 0, mebibytes=140)
    for turn in (1, 2):
        turner(models / f"m{turn}", turn, mebibytes=2)
    server = confine("--repository-poll-secs", 0.02)
    with connect(server) as client:
        assert_turns(client, "large", 0)
        for turn in [1, 2] * 200:
            assert_turns(client, f"m{turn}", turn)
    assert (resident(server), loads(server)) == ({"large", "m1", "m2"}, 3)


def test_a_model_fits_once_a_pin_has_gone(confine, models):
    for turn, name in enumerate("pq"):
        turner(models / name, turn, mebibytes=90)
    with connect(confine("--load-model", "p")) as client:
        with pytest.raises(inferry.InferryError, match="beside the loaded models"):
            assert_turns(client, "q", 1)
        client.unload("p")
        wait_until(lambda: client.describe("q").ready)


def test_a_repaired_model_is_ready_again_before_any_request(serve, models):
    pictures.detector(models / "boxes")
    pictures.pipeline(models / "calls", "boxes")
    file = models / "boxes/model.onnx"
    whole = file.read_bytes()
    file.write_bytes(whole[:50])
    server = serve("--repository-poll-secs", 0.02, "--strict-readiness")
    with connect(server) as client:
        assert not any(client.describe(name).ready for name in ("boxes", "calls"))
        wait_until(
            lambda: (
                not client.describe("calls").ready
                and http_get(server.http_address, "/v2/health/ready")[0] == 503
            )
        )
    file.write_bytes(whole)
    for path in ("health", "models/boxes", "models/calls"):
        wait_until(lambda path=path: http_get(server.http_address, f"/v2/{path}/ready")[0] == 200)


def test_a_growing_log_beside_a_model_does_not_keep_it_from_loading(serve, models):
    turner(models / "m/1", 1)
    log = turner(models / "m/2", 2, mebibytes=16) / "train.log"
    server, is_done = serve(), threading.Event()

    def write():
        with log.open("wb", buffering=0) as file:
            while not is_done.wait(0.001):
                file.write(b"step\n")

    with connect(server) as client, ThreadPoolExecutor(1) as pool:
        pool.submit(write)
        try:
            assert_turns(client, "m", 2)
        finally:
            is_done.set()


def test_pins_outlast_their_models_absence(serve, models):
    pictures.detector(models / "boxes")
    pictures.pipeline(models / "calls", "boxes")
    turner(models / "m", 1)
    server = serve("--repository-poll-secs", 0.02, "--load-model", "calls")
    with connect(server) as client:
        client.load("m")
    for name, left in [("m", {"boxes", "calls"}), ("boxes", {"m"})]:
        os.rename(models / name, models / ".away")
        wait_until(lambda left=left: resident(server) == left)
        os.rename(models / ".away", models / name)
        wait_until(lambda: resident(server) == {"boxes", "calls", "m"})


def test_a_cache_inside_a_model_is_refused(models):
    turner(models / "m", 1)
    ended = run_server("--model-repository", models, "--cache-dir", models / "m/cache")
    assert ended.returncode != 0
    assert "is in the folder of model 'm'" in ended.stderr


def test_a_cache_in_memory_does_not_get_the_server_killed(confine, models):
    for turn in range(8):
        turner(models / f"m{turn}", turn, mebibytes=50)
    with (
        tempfile.TemporaryDirectory(dir="/dev/shm") as cache,
        connect(confine("--cache-dir", cache)) as client,
    ):
        for turn in range(8):
            assert_turns(client, f"m{turn}", turn)


def test_int8_weights_are_not_held_twice_while_they_are_cached(confine, models, tmp_path):
    levels(models / "m", mebibytes=96)
    x = np.pad(np.arange(WIDTH, dtype=np.float32)[None] % 101, [(0, 0), (0, WIDTH)])
    server = confine("--cache-dir", tmp_path / "cache")
    with connect(server) as client:
        for result in ("miss", "hit"):
            np.testing.assert_array_equal(client.predict("m", x)["x96"], x)
            assert server.metric("inferry_cache_lookups_total", result=result) == 1
            client.unload("m")


def test_new_files_that_do_not_fit_beside_the_old_replace_them(confine, models):
    turner(models / "m", 1, mebibytes=100)
    server = confine("--repository-poll-secs", 0.02)
    with connect(server) as client:
        assert_turns(client, "m", 1)
        os.rename(turner(models / ".new", 2, 100) / "model.onnx", models / "m/model.onnx")
        server.wait_for_log("do not fit beside the old")
        assert_turns(client, "m", 2)


def test_a_broken_pipeline_loads_nothing_between_requests(serve, models):
    turner(models / "member", 1)
    publish(models / "clock", 1)
    pictures.pipeline(models / "broken", "member")
    server = serve("--repository-poll-secs", 0.02)
    with connect(server) as client:
        assert not client.describe("broken").ready
        ask(client, "clock")
        # Each new version shows that polls have passed.
        for version in (2, 3):
            publish(models / "clock", version)
            await_answer(client, "clock", (version, version))
    assert server.log().count("loading 'member' version") == loads(server, "failed") == 1


def test_new_models_are_found_at_once(serve, models):
    publish(models / "first", 1)
    with connect(serve()) as client:
        for version in range(2, 6):
            publish(models / f"m{version}", version)
            assert ask(client, f"m{version}") == (version, version)


def test_a_stop_lets_a_request_have_its_load(serve, models):
    turner(models / "m", 3, mebibytes=200)
    server = serve("--cache-dir", "none")
    client = inferry.Client(server.address, timeout=PATIENCE, retries=0)
    with client, ThreadPoolExecutor(1) as pool:
        call = pool.submit(assert_turns, client, "m", 3)
        server.wait_for_log("loading 'm'")
        server.process.terminate()
        call.result()
    assert server.process.wait(PATIENCE) == 0


def test_two_busy_models_with_room_for_one_take_turns(confine, models):
    for turn, name in enumerate("ab"):
        turner(models / name, turn, mebibytes=100)
    server = confine("--max-queue-ms", 1000 * PATIENCE)
    answered = dict.fromkeys("ab", 0)

    def call(name):
        with inferry.Client(server.address, timeout=PATIENCE, retries=0) as client:
            while min(answered.values()) < 30:
                assert_turns(client, name, "ab".index(name))
                answered[name] += 1

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(call, "ababab"))
    assert loads(server) < sum(answered.values()) / 5


@pytest.mark.parametrize("flags", [[], ["--cache-dir", "none"]])
def test_a_run_that_needs_room_evicts_and_a_vast_model_does_not(confine, models, flags):
    turner(models / "idle", 1, mebibytes=110)
    turner(models / "vast", 0, mebibytes=LIMIT)
    large_models.square(models / "square")
    server = confine(*flags)
    with inferry.Client(server.address, timeout=PATIENCE, retries=0) as client:
        assert_turns(client, "idle", 1)
        with pytest.raises(inferry.InferryError, match="loading it needs at least"):
            assert_turns(client, "vast", 0)
        assert resident(server) == {"idle"}
        length = 2000  # That takes about 90 MiB.
        assert (client.predict("square", np.ones((1, length), np.float32))["y"] == length).all()
        assert resident(server) == {"square"}


def test_a_wait_ends_at_the_deadline_and_the_load_goes_on(serve, models):
    turner(models / "m", 3, mebibytes=128)
    server = serve()
    with inferry.Client(server.address, timeout=0.02, retries=0) as hasty:

        def is_answered():
            try:
                assert_turns(hasty, "m", 3)
            except inferry.InferryError as error:
                codes.add(error.code)
            return loads(server) == 1

        codes = set()
        wait_until(is_answered)
    assert grpc.StatusCode.DEADLINE_EXCEEDED in codes
    with connect(server) as client:
        assert_turns(client, "m", 3)
    assert loads(server) == 1


def test_many_models_show_series_only_while_in_use(start_server, models):
    for number in range(40):
        scaler(models / f"m{number}", number + 1)
    server = start_server("--model-repository", models, *POLL)
    with connect(server) as client:
        assert ask(client, "m7") == (1, 8)
        assert server.metric("inferry_model_ready") == 40
        assert server.metric("inferry_compute_duration_seconds_count", model="m7") == 1
        assert server.metric("nv_inference_request_success_total", model="m7") == 1
        assert server.metrics_text().count('model="m8"') == 1
