"""A server on the device, and what users see where there is none."""

import contextlib
import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import inferry
from tests.e2e import generated_models
from tests.e2e.cli_process import cli, failure
from tests.e2e.memory_cgroup import NoCgroupError, confined_server
from tests.e2e.oracle import Oracle, assert_classes, assert_outputs, picture
from tests.e2e.repositories import ON_DEMAND
from tests.e2e.server_process import BIN, PATIENCE, SHARED, ServerProcess, http_get, run_server
from tests.e2e.test_known_answers import YOLOX_ANSWERS, assert_answers
from tests.loading.models import assert_turns, turner
from tests.loading.test_on_demand import resident

MISSING = "opencl:99"


def classifier(repository, name="classifier", **settings):
    folder = repository / name
    generated_models.classifier(folder)
    config = folder / "inferry.json"
    config.write_text(json.dumps({**json.loads(config.read_text()), **settings}))
    return folder


def connect(server):
    return inferry.Client(server.address, timeout=PATIENCE)


def test_a_known_answer_through_grpc(context):
    if not (SHARED / "models").is_dir():
        pytest.skip(f"needs the public models in {SHARED}; set INFERRY_SHARED_DIR")
    model = SHARED / "models/onnx/yolox-nano"
    with ServerProcess(model, "--context", context) as server, connect(server) as client:
        for image in ["chelsea.png", "coffee.png"]:
            result = client.detect("yolox-nano", SHARED / "images" / image)
            assert_answers(result, result, YOLOX_ANSWERS[image])


def test_serves_pictures_and_tensors_and_measures_the_device(context, tmp_path):
    folder = classifier(tmp_path)
    oracle = Oracle(tmp_path)
    files = [picture(seed, 32, 32) for seed in range(11)]
    pixels = np.random.default_rng(0).random((3, 3, 32, 32), np.float32)
    with ServerProcess(folder, "--context", context) as server, connect(server) as client:
        busy = server.metric("inferry_device_busy_seconds_total", context=context)
        for result, file in zip(client.classify_batch("classifier", files), files, strict=True):
            assert_classes(result, oracle.classify(file))
        assert_outputs(
            client.predict("classifier", {"pixels": pixels}),
            oracle.run("classifier", pixels=pixels),
        )
        # Pictures travel to the device as i32 records, but that is no type of the model's.
        with pytest.raises(inferry.InferryError, match="must be f32"):
            client.predict("classifier", {"pixels": pixels.astype(np.int32)})

        assert server.metric("inferry_context_rows_total", context=context) == 14
        assert server.metric("inferry_device_busy_seconds_total", context=context) > busy
        capacity, *held = (
            server.metric("inferry_device_memory_bytes", context=context, kind=kind)
            for kind in ["capacity", "weights", "working"]
        )
        assert all(0 < part < capacity for part in held)


def test_calls_that_share_a_batch_keep_their_own_thresholds(context):
    if not (SHARED / "models").is_dir():
        pytest.skip(f"needs the public models in {SHARED}; set INFERRY_SHARED_DIR")
    model, image = SHARED / "models/onnx/yolox-nano", SHARED / "images/coffee.png"

    def counts(*flags):
        with (
            ServerProcess(model, *flags) as server,
            connect(server) as client,
            ThreadPoolExecutor(6) as pool,
        ):
            calls = pool.map(
                lambda least: client.detect("yolox-nano", image, min_score=least), [0.7, 0.003] * 3
            )
            return [len(found) for found in calls]

    expected = counts()
    assert expected[1] > 5 * expected[0]
    assert counts("--context", context, "--max-queue-ms=60000") == expected


def test_a_model_on_two_contexts_uses_both(context, tmp_path):
    folder = classifier(tmp_path, contexts=[context.upper(), "cpu"])
    oracle = Oracle(tmp_path)
    files = [picture(seed, 32, 32) for seed in range(60)]
    with ServerProcess(folder) as server, connect(server) as client, ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda file: client.classify("classifier", file), files))
        rows = [server.metric("inferry_context_rows_total", context=c) for c in [context, "cpu"]]
        assert f"on {context}, cpu" in server.log()
    for result, file in zip(results, files, strict=True):
        assert_classes(result, oracle.classify(file))
    assert sum(rows) == len(files)
    assert min(rows) > 0


def test_the_config_chooses_the_precision(context, tmp_path):
    folder = classifier(tmp_path, contexts=[context], precision="BF16")
    assert re.search(rf"{context} \(.*\), bf16", cli("inspect", folder).stdout)
    assert " f16[" in cli("inspect", folder, "--precision", "F16").stdout
    assert "f16[" not in cli("inspect", folder, "--context", "cpu").stdout
    assert "expected one of f32, tf32" in failure(
        "inspect", classifier(tmp_path, "other", precision="int8")
    )


def test_a_missing_device_is_replaced_only_by_a_cpu_that_is_listed(tmp_path):
    classifier(tmp_path, "strict", contexts=[MISSING])
    classifier(tmp_path, "lenient", contexts=[MISSING, "cpu"])
    classifier(tmp_path, "mistyped", contexts=["gpu-0", "cpu"])
    with ServerProcess("--model-repository", tmp_path) as server, connect(server) as client:
        assert len(client.classify("lenient", picture(0))) == 5
        assert f"going on without context {MISSING}" in server.log()
        with pytest.raises(inferry.InferryError, match=f"context {MISSING}: the opencl driver"):
            client.classify("strict", picture(0))
        with pytest.raises(inferry.InferryError, match='unknown context "gpu-0"'):
            client.classify("mistyped", picture(0))


def test_a_server_does_not_start_on_a_missing_device(tmp_path):
    process = run_server(classifier(tmp_path), "--context", MISSING)
    assert process.returncode == 1
    assert "see `inferry contexts`" in process.stderr


def test_lists_the_contexts(context):
    listing = cli("contexts").stdout
    assert re.search(r"^ +cpu +\d+ cores?$", listing, re.MULTILINE)
    assert re.search(rf"^ +{context} .* GiB +\S", listing, re.MULTILINE)


def test_says_what_is_missing(tmp_path):
    folder = classifier(tmp_path)

    def refusal(name, **environment):
        options = {"status": 1, "env": {**os.environ, **environment}}
        return cli("inspect", folder, "--context", name, **options).stderr

    message = refusal("gpu:0", INFERRY_PLUGIN_DIR=str(tmp_path))
    assert "no GPU is found: this build has no cuda driver" in message
    (tmp_path / "inferry-cuda.so").write_text("not a library")
    assert "the cuda driver does not load" in refusal("cuda", INFERRY_PLUGIN_DIR=str(tmp_path))
    assert "no OpenCL platform is installed" in refusal("opencl:0", OCL_ICD_VENDORS=str(tmp_path))


def test_a_broken_opencl_platform_hides_no_other(tmp_path):
    broken = BIN.parent / "tests/libbroken_opencl_platform.so"
    vendors = Path("/etc/OpenCL/vendors")
    if not broken.exists() or not vendors.is_dir():
        pytest.skip("needs an OpenCL platform, and the broken one that `make test` builds")
    shutil.copytree(vendors, tmp_path, dirs_exist_ok=True)
    (tmp_path / "broken.icd").write_text(f"{broken}\n")
    listing = cli("contexts", env={**os.environ, "OCL_ICD_VENDORS": str(tmp_path)})
    assert re.search(r"^ +opencl:0 .* GiB", listing.stdout, re.MULTILINE)
    assert "is left out: clGetDeviceIDs" in listing.stdout + listing.stderr


def over_the_stand_in(tmp_path, setting):
    stand_in = BIN.parent / "tests/stand-in/libcuda.so.1"
    if not stand_in.exists():
        pytest.skip("needs the CUDA driver, and the stand-in that `make test` builds with it")
    return ["env", f"LD_PRELOAD={stand_in}", f"INFERRY_KERNEL_CACHE={tmp_path}/kernels", setting]


def test_idle_models_make_room_on_a_full_device(tmp_path):
    launcher = over_the_stand_in(tmp_path, "INFERRY_STAND_IN_MEBIBYTES=10")
    models = tmp_path / "models"
    for turn in range(4):
        turner(models / f"m{turn}", turn, mebibytes=4)
    turner(models / "huge", 1, mebibytes=7)
    (turner(models / "host", 5) / "inferry.json").write_text('{"contexts": ["cpu"]}')
    flags = ["--model-repository", models, *ON_DEMAND, "--context", "cuda:0", "--load-model", "m0"]
    with ServerProcess(*flags, launcher=launcher) as server, connect(server) as client:
        assert_turns(client, "host", 5)
        for turn in (1, 2, 3, 1, 0):
            assert_turns(client, f"m{turn}", turn)
        assert resident(server) == {"host", "m0", "m1"}
        # Nothing goes for a model that would not fit beside the pinned one, though each
        # of its blocks would. The message gives the whole model's size, rounded up.
        with pytest.raises(inferry.InferryError, match="cuda:0 has no room for 8 MiB more"):
            assert_turns(client, "huge", 1)
        assert resident(server) == {"host", "m0", "m1"}


def test_models_on_a_device_stay_when_the_host_is_short(tmp_path):
    launcher = over_the_stand_in(tmp_path, "INFERRY_STAND_IN_MEBIBYTES=10")
    models = tmp_path / "models"
    turner(models / "device", 1)
    for name in "abcd":
        (turner(models / name, 2, 100) / "inferry.json").write_text('{"contexts": ["cpu"]}')
    flags = ["--model-repository", models, *ON_DEMAND, "--context", "cuda:0"]
    with contextlib.ExitStack() as stack:
        try:
            server = stack.enter_context(confined_server(640, *flags, launcher=launcher))
        except NoCgroupError as error:
            pytest.skip(str(error))
        client = stack.enter_context(connect(server))
        assert_turns(client, "device", 1)
        for name in "abcd":
            assert_turns(client, name, 2)
        assert resident(server) & {"device", "a", "d"} == {"device", "d"}


def test_the_plug_in_loads_over_a_driver_that_lacks_a_newer_call(tmp_path):
    stand_in = Path(over_the_stand_in(tmp_path, "")[1].removeprefix("LD_PRELOAD="))
    older = tmp_path / stand_in.name
    older.write_bytes(stand_in.read_bytes().replace(b"ElapsedTime_v2", b"ElapsedTime_v0"))
    listing = cli("contexts", env={**os.environ, "LD_PRELOAD": str(older)}).stdout
    assert re.search(r"^ +cuda:0 .* GiB", listing, re.MULTILINE)


def test_a_fault_that_breaks_the_device_fails_liveness(tmp_path):
    launcher = over_the_stand_in(tmp_path, f"INFERRY_STAND_IN_FAULT={tmp_path}/fault")
    model = turner(tmp_path / "m", 3)
    with (
        ServerProcess(model, "--context", "cuda:0", launcher=launcher) as server,
        connect(server) as client,
    ):
        assert_turns(client, "m", 3)
        assert http_get(server.http_address, "/v2/health/live")[0] == 200
        assert server.metric("inferry_device_fallbacks_total") == 0
        (tmp_path / "fault").touch()
        with pytest.raises(inferry.InferryError):
            assert_turns(client, "m", 3)
        server.wait_for_log("liveness fails: cuda:0: .*CUDA_ERROR_ILLEGAL_ADDRESS")
        for probe in ("live", "ready"):
            assert http_get(server.http_address, f"/v2/health/{probe}")[0] == 503
