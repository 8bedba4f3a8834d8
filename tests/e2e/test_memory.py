"""The memory ledger, under a cgroup's limit that the kernel enforces."""

import contextlib
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import inferry
from tests.e2e import large_models
from tests.e2e.memory_cgroup import MIB, NoCgroupError, confined_server
from tests.e2e.oracle import Oracle, assert_outputs
from tests.e2e.repositories import EXPLICIT, ask, process_status, publish
from tests.e2e.server_process import PATIENCE, wait_until
from tests.parity.capped import SANITIZED


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    large_models.photo(folder / "photo")
    large_models.largest(folder / "largest")
    publish(folder / "healthy", 1)
    return folder


@pytest.fixture(scope="module")
def photograph(models):
    return large_models.photograph(Oracle(models), 0, 1600, 1200)


@pytest.fixture(scope="module")
def large(models):
    """The name of a model of 400 MiB."""
    file = large_models.layers(models / "large", 400) / "model.onnx"
    yield "large"
    file.unlink()


@pytest.fixture
def confine(models):
    """Starts a server in so many MiB, with `photo` and `healthy`. Gives it and a client."""
    with contextlib.ExitStack() as stack:

        def start(mebibytes, *flags, threads=4):
            loaded = ["--load-model", "photo", "--load-model", "healthy"]
            flags = ["--model-repository", models, *EXPLICIT, *loaded, "--threads", threads, *flags]
            try:
                server = stack.enter_context(confined_server(mebibytes, *flags))
            except NoCgroupError as error:
                pytest.skip(str(error))
            client = inferry.Client(server.address, timeout=PATIENCE, retries=0)
            return server, stack.enter_context(client)

        yield start


def used(server, kind):
    return server.metric("inferry_memory_used_bytes", kind=kind)


def refusal(call, *arguments):
    with pytest.raises(inferry.InferryError) as caught:
        call(*arguments)
    assert caught.value.code == grpc.StatusCode.RESOURCE_EXHAUSTED
    return caught.value


def test_large_runs_at_once_take_turns(confine, photograph):
    server, client = confine(1024, "--max-queue-ms", 1000 * PATIENCE)
    file, expected = photograph
    with ThreadPoolExecutor(4) as pool:
        for outputs in pool.map(lambda _: client.predict_images("photo", [file]), range(4)):
            assert_outputs(outputs, expected)
    assert used(server, "idle_arenas") > 256 * MIB, "four such runs would have fitted at once"


def test_a_run_that_may_not_wait_gets_a_retry_hint(confine, photograph):
    server, client = confine(1024, "--max-queue-ms", 1)

    def send(_):
        try:
            client.predict_images("photo", [photograph[0]])
        except inferry.InferryError as error:
            return error

    def refused_by_the_ledger():
        errors = list(filter(None, pool.map(send, range(4))))
        assert all(error.retry_after for error in errors)
        return [error for error in errors if "the process's memory" in error.message]

    with ThreadPoolExecutor(4) as pool:
        wait_until(refused_by_the_ledger)
    wait_until(lambda: server.metric("inferry_refused_requests_total", reason="memory") > 0)


def test_a_run_that_could_never_fit_is_refused_before_it_allocates(confine, photograph):
    server, client = confine(384, "--max-run-memory", "4GiB")
    error = refusal(client.predict_images, "photo", [photograph[0]])
    assert "the process's limit of 384 MiB" in error.message
    assert error.retry_after is None
    assert process_status(server, "VmHWM") < 200 << 10


@pytest.mark.parametrize("mebibytes", [512, 384])
def test_a_model_that_does_not_fit_is_refused_while_others_serve(confine, large, mebibytes):
    server, client = confine(mebibytes)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(refusal, client.load, large)
        while not loading.done():
            assert ask(client, "healthy") == (1, 1)
    error = loading.result()
    assert f"model '{large}'" in error.message
    assert f"the process's limit of {mebibytes} MiB" in error.message
    assert error.retry_after is None
    assert ask(client, "healthy") == (1, 1)
    assert used(server, "loading") == 0
    assert used(server, "weights") < MIB


def test_a_small_file_that_unfolds_is_refused(confine, models):
    large_models.folded(models / "folded", 200)
    _, client = confine(256)
    assert "loading it needs" in refusal(client.load, "folded").message
    assert ask(client, "healthy") == (1, 1)


@pytest.mark.parametrize("mebibytes", [110, 300])
def test_a_model_of_small_tensors_that_does_not_fit_is_refused(confine, models, mebibytes):
    _, client = confine(256)
    folder = large_models.tiles(models / "tiles", mebibytes)
    error = refusal(client.load, "tiles")
    shutil.rmtree(folder)
    need, room = re.search(r"needs at least (\d+) MiB.* leaves (\d+) MiB", error.message).groups()
    assert int(need) >= mebibytes
    assert int(need) >= int(room) > 100
    assert error.retry_after is None
    assert ask(client, "healthy") == (1, 1)


def test_one_huge_tensor_needs_little_more_than_its_size(confine, models):
    file = large_models.table(models / "huge", 100) / "model.onnx"
    _, client = confine(256)
    client.load("huge")
    file.unlink()
    ids = np.array([0, 100 * large_models.ROWS_PER_MIB - 1])
    assert_outputs(client.predict("huge", ids), {"rows": large_models.rows_at(ids)})


def test_a_file_that_is_read_in_parts_gives_the_same_model_unless_it_is_cut(confine, models):
    file = large_models.tiles(models / "parts", 3) / "model.onnx"
    _, client = confine(256)
    client.load("parts")
    x = np.arange(large_models.TILE_WIDTH, dtype=np.float32)[None]
    assert_outputs(client.predict("parts", x), {"y": large_models.through_layers(x, 3)})
    client.unload("parts")
    file.write_bytes(file.read_bytes()[: 2 * MIB])
    with pytest.raises(inferry.InferryError, match="truncated"):
        client.load("parts")


def test_the_scratch_of_kernels_makes_way_and_expires(confine, models):
    server, client = confine(256, "--load-model", "largest", threads=8)
    x = np.arange(1_000_000, dtype=np.float32)[None]
    file, expected = large_models.photograph(Oracle(models), 0, 800, 600)

    def fill_scratch():
        assert_outputs(client.predict("largest", x), {"y": x[:, :-4:-1]})
        return used(server, "scratch") >= 80 * MIB

    wait_until(fill_scratch)
    assert_outputs(client.predict_images("photo", [file]), expected)
    wait_until(fill_scratch)
    wait_until(lambda: used(server, "scratch") == 0)


def test_a_run_that_only_its_own_request_blocks_gets_no_hint(confine):
    _, client = confine(256, "--load-model", "largest")
    error = refusal(client.predict, "largest", np.zeros((1, 7_800_000), np.float32))
    assert "the process's limit of 256 MiB" in error.message
    assert error.retry_after is None


def test_a_request_that_only_its_own_buffers_block_gets_no_hint(confine):
    flags = ["--max-request-size", "128MiB", "--memory-budget", "200MiB"]
    _, client = confine(256, "--load-model", "largest", *flags)
    error = refusal(client.predict, "largest", np.zeros((400, 1 << 16), np.float32))
    assert "the request: it needs" in error.message
    assert error.retry_after is None


def test_weights_are_in_the_ledger_until_their_model_is_unloaded(confine, models):
    large_models.table(models / "table", 40)
    server, client = confine(384)
    client.load("table")
    ids = np.array([0, 9999])
    assert_outputs(client.predict("table", ids), {"rows": large_models.rows_at(ids)})
    assert used(server, "weights") == pytest.approx(40 * MIB, abs=MIB)
    client.unload("table")
    wait_until(lambda: used(server, "weights") < MIB)


def test_idle_arenas_go_back_to_the_system(start_server, models, photograph):
    server = start_server(models / "photo", models / "healthy", "--threads", 2)
    before = process_status(server, "RssAnon")

    def arena():
        return server.metric("inferry_model_memory_bytes", model="photo", kind="arena")

    with inferry.Client(server.address, timeout=PATIENCE) as client:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(lambda _: client.predict_images("photo", [photograph[0]]), range(2)))
        assert arena() > 256 * MIB
        # Small runs must not keep a large arena in use.
        while arena() > 2 * MIB:
            assert ask(client, "healthy") == (1, 1)
            time.sleep(0.1)
            assert server.metric("nv_inference_count", model="healthy") < 10 * PATIENCE
    assert used(server, "idle_arenas") <= 4 * MIB
    if not SANITIZED:
        wait_until(lambda: process_status(server, "RssAnon") < before + (48 << 10))
