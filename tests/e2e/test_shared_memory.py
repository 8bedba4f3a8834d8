"""System shared memory, through Triton's own clients. Each test makes its own objects."""

import json
import os
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException, serialize_byte_tensor

from tests.e2e import outside_clients, wire
from tests.e2e.access import Keys
from tests.e2e.generated_models import node, save, value
from tests.e2e.oracle import picture, prepare
from tests.e2e.raw_http import INFER
from tests.e2e.server_process import PATIENCE, ServerProcess, run_server, wait_until
from tests.e2e.triton_calls import PROTOCOLS, Triton, assert_refused, configured, exchange

X = wire.rows(0, 2)
SHARES = ("--allow-client-shm", "true")
REGISTER = "/v2/systemsharedmemory/region/r/register"


@pytest.fixture
def shared_file():
    """X lies at byte 8 of it, and zeros follow."""
    file = Path("/dev/shm") / f"inferry-test-{uuid.uuid4().hex}"
    file.write_bytes(bytes(8) + X.tobytes() + bytes(4096))
    yield file
    for each in file.parent.glob(f"{file.name}*"):
        each.unlink()


@pytest.fixture(scope="module")
def sharing(repository):
    with ServerProcess("--model-repository", repository, *SHARES) as server:
        yield server


@pytest.fixture(params=PROTOCOLS)
def triton(request, sharing):
    with Triton(request.param, sharing) as triton:
        yield triton
        triton.client.unregister_system_shared_memory()


def register(triton, file):
    triton.client.register_system_shared_memory("r", f"/{file.name}", 1024, offset=8)


def infer(triton, x_place=(X.nbytes, 0), y_place=(100, 64), region="r"):
    x = triton.api.InferInput("x", X.shape, "FP32")
    x.set_shared_memory(region, *x_place)
    y, total = map(triton.api.InferRequestedOutput, ["y", "total"])
    y.set_shared_memory(region, *y_place)
    return triton.client.infer("affine", [x], outputs=[y, total])


def test_inputs_and_outputs_pass_through_a_region(triton, shared_file, oracle):
    register(triton, shared_file)
    result, expected = infer(triton), oracle.run("affine", x=X)
    after = shared_file.read_bytes()
    np.testing.assert_allclose(np.frombuffer(after, "f4", 6, 72), expected["y"].ravel(), atol=1e-5)
    assert after[:72] + after[96:] == bytes(8) + X.tobytes() + bytes(4096 - 24)
    np.testing.assert_allclose(result.as_numpy("total"), expected["total"], atol=1e-5)
    y = triton.response(result)["outputs"][0]
    assert (list(map(int, y["shape"])), "data" in y) == ([2, 3], False)
    assert "system_shared_memory" in triton.get("server_metadata")["extensions"]

    status = triton.get("system_shared_memory_status")
    [region] = status["regions"].values() if triton.is_grpc else status
    assert list(map(str, region.values())) == ["r", f"/{shared_file.name}", "8", "1024"]
    with pytest.raises(InferenceServerException, match="registered already"):
        register(triton, shared_file)
    triton.client.unregister_system_shared_memory("r")
    with triton.fails("INVALID_ARGUMENT", "no shared memory region 'r'"):
        infer(triton)


def test_a_shared_picture_mixes_with_a_plain_input(triton, shared_file, oracle):
    file = picture(0, 8, 8)
    raw = serialize_byte_tensor(np.array([file], object)).item()
    shared_file.write_bytes(bytes(8) + raw + bytes(1024))
    register(triton, shared_file)
    pixels, tint = triton.api.InferInput("pixels", [1], "BYTES"), np.float32([[1, 2, 3]])
    pixels.set_shared_memory("r", len(raw))
    result = triton.client.infer("tinted", [pixels, *triton.inputs({"tint": tint})])
    expected = oracle.run("tinted", pixels=prepare(file, 8)[None] * 64 + 128, tint=tint)
    np.testing.assert_allclose(result.as_numpy("colour"), expected["colour"], rtol=1e-5)


@pytest.mark.parametrize(
    ("places", "fragment"),
    [
        ({"x_place": (X.nbytes, 1000)}, "input 'x': 32 bytes at offset 1000 reach past the 1024"),
        ({"x_place": (X.nbytes, 2**63 - 1)}, "reach past"),
        ({"x_place": (X.nbytes, -8)}, "`shared_memory_offset` must be a whole number"),
        ({"x_place": (16, 0)}, "takes 32 bytes"),
        ({"y_place": (2**63 - 1, 2**63 - 1)}, "output 'y'"),
        ({"y_place": (23, 64)}, "output 'y': it has 24 bytes"),
    ],
)
def test_a_tensor_must_fit_its_region(triton, shared_file, places, fragment):
    register(triton, shared_file)
    before = shared_file.read_bytes()
    with triton.fails("INVALID_ARGUMENT", fragment):
        infer(triton, **places)
    assert shared_file.read_bytes() == before


def test_no_output_is_written_unless_all_fit(triton, shared_file):
    register(triton, shared_file)
    before = shared_file.read_bytes()
    y, total = map(triton.api.InferRequestedOutput, ["y", "total"])
    y.set_shared_memory("r", 24, 64)
    total.set_shared_memory("r", 7, 128)
    with triton.fails("INVALID_ARGUMENT", "output 'total'"):
        triton.infer("affine", {"x": X}, outputs=[y, total])
    assert shared_file.read_bytes() == before


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_shared_inputs_count_as_the_requests_size(start_server, repository, shared_file, protocol):
    server = start_server(repository / "affine", *SHARES, "--max-request-size", 2000)
    with Triton(protocol, server) as triton:
        triton.client.register_system_shared_memory("r", shared_file.name, 4096)
        x = triton.api.InferInput("x", [256, 4], "FP32")
        x.set_shared_memory("r", 4096)
        with triton.fails("RESOURCE_EXHAUSTED", "--max-request-size"):
            triton.client.infer("affine", [x])


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_inline_inputs_count_once_beside_shared_ones(start_server, tmp_path, shared_file, protocol):
    inputs = [value("a", [256]), value("b", [256])]
    model = save(tmp_path / "sum", [node("Add", ["a", "b"], ["y"])], inputs, [value("y", [256])])
    ones = np.ones(256, np.float32)
    shared_file.write_bytes(ones.tobytes())
    with Triton(protocol, start_server(model, *SHARES, "--max-request-size", 2600)) as triton:
        triton.client.register_system_shared_memory("r", shared_file.name, ones.nbytes)
        a, b = (triton.api.InferInput(name, [256], "FP32") for name in "ab")
        a.set_data_from_numpy(ones)
        b.set_shared_memory("r", ones.nbytes)
        np.testing.assert_array_equal(triton.client.infer("sum", [a, b]).as_numpy("y"), 2 * ones)


def test_a_client_that_shrinks_its_region_fails_alone(triton, shared_file):
    register(triton, shared_file)
    for size, side in [(80, "output 'y'"), (0, "input 'x'")]:
        os.truncate(shared_file, size)
        with triton.fails("INVALID_ARGUMENT", side, "has shrunk"):
            infer(triton)
        assert shared_file.stat().st_size == size
    done, outcomes = threading.Event(), []

    def keep_resizing():
        while not done.is_set():
            for size in (4096, 0):
                os.truncate(shared_file, size)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_resizing)
        try:
            for _ in range(300):
                try:
                    infer(triton)
                except InferenceServerException as error:
                    outcomes.append(error.message())
        finally:
            done.set()
    assert all("has shrunk" in outcome for outcome in outcomes)
    os.truncate(shared_file, 4096)
    assert infer(triton).as_numpy("total").shape == (2,)


def test_a_region_must_be_a_plain_object_that_holds_it(sharing, shared_file, tmp_path):
    key = shared_file.name
    (tmp_path / "private").write_bytes(bytes(64))
    Path(f"{shared_file}-symlink").symlink_to(tmp_path / "private")
    os.mkfifo(f"{shared_file}-pipe")
    Path(f"{shared_file}-one").write_bytes(bytes(64))
    os.link(f"{shared_file}-one", f"{shared_file}-two")
    for body, fragment in [
        ({"key": key, "byte_size": 5000}, "past the object's 4136 bytes"),
        ({"key": key, "offset": 2**64 - 1, "byte_size": 2}, "past the object's"),
        ({"key": key, "offset": -1}, "`offset` must be"),
        ({"key": f"/../..{tmp_path}/private"}, "a name for shm_open"),
        ({"key": f"{key}\0x"}, "a name for shm_open"),
        ({"key": f"//sem.{key}"}, "a name for shm_open"),
        *(({"key": f"{key}-{kind}"}, "cannot read") for kind in ("symlink", "pipe", "two", "none")),
    ]:
        assert_refused(exchange(sharing, REGISTER, {"byte_size": 1, **body}), 400, fragment)


def test_a_prefix_and_a_count_bound_the_regions(start_server, repository, shared_file):
    server = start_server(repository / "affine", *SHARES, "--client-shm-prefix", shared_file.name)
    other = {"key": f"//{shared_file.name[:-1]}", "byte_size": 1}
    assert_refused(exchange(server, REGISTER, other), 403, "--client-shm-prefix")
    own = {"key": f"//{shared_file.name}", "byte_size": 1}
    replies = [exchange(server, REGISTER.replace("/r/", f"/{i}/"), own) for i in range(257)]
    assert [reply[0] for reply in replies] == [200] * 256 + [400]


def test_a_token_sees_only_its_own_regions(start_server, repository, shared_file, tmp_path):
    (tmp_path / "tokens").write_text("first-token\nsecond-token\n")
    server = start_server(repository / "affine", *SHARES, "--token-file", tmp_path / "tokens")
    first, second = Keys(token="first-token"), Keys(token="second-token")
    assert first.exchange(server, REGISTER, {"key": shared_file.name, "byte_size": 64})[0] == 200
    place = {"shared_memory_region": "r", "shared_memory_byte_size": X.nbytes}
    body = {"inputs": [{"name": "x", "datatype": "FP32", "shape": X.shape, "parameters": place}]}
    assert_refused(second.exchange(server, INFER, body), 400, "no shared memory region")
    assert json.loads(second.exchange(server, "/v2/systemsharedmemory/status")[2]) == []
    assert second.exchange(server, "/v2/systemsharedmemory/unregister", b"")[0] == 200
    assert first.exchange(server, INFER, body)[0] == 200


def test_unregistering_waits_for_a_request(start_server, repository, shared_file, tmp_path):
    delay = f"max_queue_delay_microseconds: {PATIENCE * 10**6}"
    config = f"max_batch_size: 4 dynamic_batching {{ preferred_batch_size: 4 {delay} }}"
    server = start_server(configured(repository / "affine", tmp_path / "affine", config), *SHARES)
    with Triton("grpc", server) as triton, ThreadPoolExecutor(2) as pool:
        register(triton, shared_file)
        request = pool.submit(infer, triton)
        wait_until(lambda: server.metric("inferry_queue_depth") == 1)

        def unregister():
            triton.client.unregister_system_shared_memory()
            return shared_file.read_bytes()

        seen = pool.submit(unregister)
        wait_until(lambda: not triton.get("system_shared_memory_status"))
        assert not seen.done()
        triton.infer("affine", {"x": X})
        request.result()
        assert any(seen.result()[72:96])


def test_the_server_refuses_to_keep_its_own_files_in_reach(repository, shared_file):
    shared_file.write_text("a-token\n")
    process = run_server(repository / "affine", *SHARES, "--token-file", shared_file)
    assert (process.returncode, "clients could read" in process.stderr) == (1, True)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_while_it_is_off_only_precautions_succeed(server, protocol, shared_file):
    with Triton(protocol, server) as triton:
        for kind in ("system", "cuda"):
            for name in ("", "r"):
                getattr(triton.client, f"unregister_{kind}_shared_memory")(name)
                assert not triton.get(f"{kind}_shared_memory_status", name)
        for call in (lambda: register(triton, shared_file), lambda: infer(triton)):
            with triton.fails("UNIMPLEMENTED", "--allow-client-shm"):
                call()
        assert "system_shared_memory" not in triton.get("server_metadata")["extensions"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_perf_analyzer_runs_on_it(sharing, protocol):
    address = sharing.address if protocol == "grpc" else sharing.http_address
    options = ["--shared-memory", "system", "-b", 2, "-p", 200]
    report, row = outside_clients.perf_analyzer(protocol, address, "affine", *options)
    assert row["Inferences/Second"] > 0, report
