"""Triton's ensembles, through Triton's own clients."""

import itertools
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.e2e import generated_models, outside_clients, wire
from tests.e2e.generated_models import node, save, value
from tests.e2e.oracle import assert_outputs, picture, prepare
from tests.e2e.repositories import EXPLICIT, POLL, connect, publish, scaler
from tests.e2e.server_process import ServerProcess, wait_until
from tests.e2e.triton_calls import PROTOCOLS, Triton, assert_refused, exchange


def port(role, name, dims=4, kind="FP32"):
    return f'{role} {{ name: "{name}" data_type: TYPE_{kind} dims: [{dims}] }}\n'


def step(model, inputs, outputs, version=-1):
    links = [("input", inputs), ("output", outputs)]
    maps = [f'{k}_map {{ key: "{a}" value: "{b}" }}' for k, m in links for a, b in m.items()]
    return f'step {{ model_name: "{model}" model_version: {version} {" ".join(maps)} }}\n'


IN, OUT = port("input", "IN"), port("output", "OUT")


def ensemble(*steps, ports=IN + OUT, rows=8, more=""):
    return (
        f'platform: "ensemble" max_batch_size: {rows} {more}\n'
        f"{ports} ensemble_scheduling {{ {''.join(steps)} }}"
    )


def write(repository, name, config):
    (repository / name / "1").mkdir(parents=True, exist_ok=True)
    (repository / name / "config.pbtxt").write_text(config)


def link(model, source="IN", target="OUT", **options):
    return step(model, {"x": source}, {"y": target}, **options)


TURNS = port("input", "TURNS", 1, "INT64")
LOADING = {
    # Its steps are out of order, and it sorts before its members.
    "a-fork": ensemble(
        step("affine", {"x": "twice"}, {"y": "AFFINE", "total": "TOTAL"}),
        link("triple", "twice", "OUT"),
        link("double", "IN", "twice"),
        ports=IN + OUT + port("output", "AFFINE", 3) + port("output", "TOTAL", 1),
    ),
    "a-nest": ensemble(step("a-fork", {"IN": "IN"}, {"OUT": "six"}), link("double", "six")),
    "gated": ensemble("max_inflight_requests: 1 ", link("double", "IN", "t"), link("triple", "t")),
    "photo": ensemble(
        step("classifier", {"pixels": "FILE"}, {"logits": "LOGITS"}),
        ports=port("input", "FILE", 1, "STRING")
        + 'output { name: "LOGITS" data_type: TYPE_FP32 dims: 10 label_filename: "names.txt" }',
    ),
    "via-unbatched": ensemble(link("vector")),
    "soften": ensemble(
        link("open-vector", "IN", "t"),
        link("softmax", "t"),
        ports=port("input", "IN", -1) + port("output", "OUT", -1),
    ),
    "totals": ensemble(
        step("affine", {"x": "IN"}, {"total": "t"}),
        link("open-vector", "t"),
        ports=port("input", "IN", "-1, 4") + port("output", "OUT", -1),
        rows=0,
    ),
    "row-by-row": ensemble(
        link("open-vector", "IN", "t"),
        link("softmax", "t"),
        ports='input { name: "IN" data_type: TYPE_FP32 dims: 1 reshape { shape: [] } }'
        + port("output", "OUT", -1),
    ),
    "one-at-a-time": ensemble(
        "max_inflight_requests: 1 ",
        step("spin", {"turns": "TURNS"}, {"total": "SUM"}),
        ports=TURNS + port("output", "SUM", 1),
        rows=0,
    ),
    "endless": ensemble(
        step("spin", {"turns": "TURNS"}, {"total": "SUM"}),
        step("lookup", {"ids": "IDS"}, {"vectors": "VECTORS"}),
        ports=TURNS
        + port("input", "IDS", "1, 2", "INT64")
        + port("output", "SUM", 1)
        + port("output", "VECTORS", "1, 2, 8"),
        rows=0,
    ),
}
REFUSED = {
    "step 0 .model 'nobody'.: there is no model 'nobody'": ensemble(link("nobody")),
    "serves no version '7'": ensemble(link("double", version=7)),
    "cycle through tensor '[ab]' of step . .*, tensor '[ab]' of step": ensemble(
        link("double"), link("double", "a", "b"), link("triple", "b", "a")
    ),
    r"'IN' is FP32\[-1, 5\] for the ensemble, but FP32\[-1, 4\] for 'x'": ensemble(
        link("double"), ports=port("input", "IN", 5) + OUT
    ),
    r"'t' is FP32\[-1, 3\] for 'y' of step 0 .*FP32\[-1, 4\] for 'x' of step 1": ensemble(
        link("affine", "IN", "t"), link("double", "t")
    ),
    "'OUT' is INT32.* but FP32": ensemble(
        link("double"), ports=IN + port("output", "OUT", 4, "INT32")
    ),
    "'IN' is BYTES.* but FP32.*BYTES are read as pictures": ensemble(
        link("double"), ports=port("input", "IN", 4, "STRING") + OUT
    ),
    "unexpected input 'w'": ensemble(step("double", {"w": "IN"}, {"y": "OUT"})),
    "unexpected output 'w'": ensemble(step("double", {"x": "IN"}, {"w": "OUT"})),
    "its input 'tint' is not in the input_map": ensemble(
        step("tinted", {"pixels": "IN"}, {"colour": "OUT"}),
        ports=port("input", "IN", "3, -1, -1") + port("output", "OUT", 3),
    ),
    "'spare' is not used": ensemble(step("double", {"x": "IN"}, {"y": "OUT", "z": "spare"})),
    "'IDLE' is not used": ensemble(link("double"), ports=IN + OUT + port("input", "IDLE")),
    "reads tensor 'ghost'": ensemble(link("double", "ghost")),
    "no step makes output 'OUT'": ensemble(link("double", "IN", "t")),
    "'OUT' comes from both step 0 .* and step 1": ensemble(link("double"), link("triple")),
    "max_batch_size is 8, less than the ensemble's 9": ensemble(link("triple"), rows=9),
    "may not have instance_group": ensemble(link("double"), more="instance_group { count: 1 }"),
    "needs ensemble_scheduling": 'platform: "ensemble"' + IN + OUT,
    "must list each output": ensemble(link("double"), ports=IN),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory, repository):
    folder = tmp_path_factory.mktemp("ensembles")
    for name in ("affine", "classifier", "lookup", "tinted"):
        shutil.copytree(repository / name, folder / name)
    scaler(folder / "double", 2)
    (scaler(folder / "triple", 3) / "config.pbtxt").write_text("max_batch_size: 8")
    save(folder / "vector", [node("Neg", ["x"], ["y"])], [value("x", [4])], [value("y", [4])])
    for name, op, shape in (("open-vector", "Neg", ["n"]), ("softmax", "Softmax", ["rows", "n"])):
        save(folder / name, [node(op, ["x"], ["y"])], [value("x", shape)], [value("y", shape)])
    (folder / "open-vector/config.pbtxt").write_text(port("input", "x", -1))
    generated_models.spin(folder / "spin")
    for name, config in LOADING.items():
        write(folder, name, config)
    (folder / "photo/names.txt").write_text("\n".join("abcdefghij"))
    for index, config in enumerate(REFUSED.values()):
        write(folder, f"refused-{index}", config)
    for name, other in (("ping", "pong"), ("pong", "ping"), ("self", "self")):
        write(folder, name, ensemble(step(other, {"IN": "IN"}, {"OUT": "OUT"})))
    flags = ["--threads", 2, "--max-loop-iterations", 10**15]
    with ServerProcess("--model-repository", folder, *flags) as server:
        yield server


@pytest.fixture(params=PROTOCOLS)
def triton(request, served):
    with Triton(request.param, served) as client:
        yield client


def runs_of(server, model):
    return server.metric("inferry_compute_duration_seconds_count", model=model)


def test_answers_as_its_members_do_in_turn(triton, oracle):
    x = wire.rows(0, 3)
    affine = oracle.run("affine", x=2 * x)
    expected = {"OUT": 6 * x, "AFFINE": affine["y"], "TOTAL": affine["total"][:, None]}
    assert_outputs(triton.outputs(triton.infer("a-fork", {"IN": x})), expected)
    assert_outputs(triton.outputs(triton.infer("a-nest", {"IN": x})), {"OUT": 12 * x})
    assert_outputs(triton.outputs(triton.infer("via-unbatched", {"IN": x[:1]})), {"OUT": -x[:1]})


def test_a_tensor_with_no_batch_axis_becomes_one_row(triton):
    x = np.float32([[1, 2, 3]])
    expected = np.exp(-x) / np.exp(-x).sum()
    assert_outputs(triton.outputs(triton.infer("soften", {"IN": x})), {"OUT": expected})


@pytest.mark.parametrize("rows", [1, 3])
def test_a_number_for_each_row_stays_with_its_row(triton, oracle, rows):
    x = wire.rows(0, rows)
    totals = triton.outputs(triton.infer("totals", {"IN": x}))
    assert_outputs(totals, {"OUT": -oracle.run("affine", x=x)["total"]})
    alone = triton.outputs(triton.infer("row-by-row", {"IN": x[:, :1].copy()}))
    assert_outputs(alone, {"OUT": np.ones((rows, 1), "f")})


def test_a_step_that_waits_for_its_place_keeps_its_deadline(served):
    name = "inferry_queue_duration_seconds_count"
    before = served.metric(name, model="spin")
    request = wire.predict_request("one-at-a-time", TURNS=np.array([10**15]))
    holder = wire.predictor(served).Predict.future(request)
    wait_until(lambda: served.metric(name, model="spin") > before)
    body = {"inputs": [{"name": "TURNS", "datatype": "INT64", "shape": [1], "data": [1]}]}
    reply = exchange(served, "/v2/models/one-at-a-time/infer", body, {"grpc-timeout": "200m"})
    assert_refused(reply, 503, "the deadline passed in the queue")
    runs = runs_of(served, "spin")
    assert holder.cancel()
    wait_until(lambda: runs_of(served, "spin") > runs)


def test_a_long_chain_holds_only_the_tensors_in_use(tmp_path, start_server):
    ends = [[value(name, ["rows", "n"])] for name in "xy"]
    save(tmp_path / "negate", [node("Neg", ["x"], ["y"])], *ends)
    names = ["IN", *map(str, range(39)), "OUT"]
    steps = [link("negate", *pair) for pair in itertools.pairwise(names)]
    write(
        tmp_path,
        "chain",
        ensemble(*steps, ports=port("input", "IN", -1) + port("output", "OUT", -1)),
    )
    server = start_server("--model-repository", tmp_path, "--memory-budget", "32MiB")
    x = np.arange(1 << 19, dtype=np.float32)[None]
    response = wire.predictor(server).Predict(wire.predict_request("chain", IN=x))
    np.testing.assert_array_equal(wire.outputs_of(response)["OUT"], x)


def test_a_tensor_that_waits_at_a_member_is_in_the_budget(tmp_path, start_server):
    x, y = value("x", ["rows", 4]), value("y", ["rows", 1 << 20])
    save(
        tmp_path / "grow",
        [node("Tile", ["x", "n"], ["y"])],
        [x],
        [y],
        {"n": np.array([1, 1 << 18])},
    )
    save(tmp_path / "idle", [node("Neg", ["y"], ["x"])], [y], [value("x", ["rows", 1 << 20])])
    (tmp_path / "idle/config.pbtxt").write_text(
        "max_batch_size: 8 dynamic_batching { max_queue_delay_microseconds: 1000000000 }"
    )
    save(
        tmp_path / "quick",
        [node("ReduceMax", ["y"], ["x"], axes=[1])],
        [y],
        [value("x", ["rows", 1])],
    )
    steps = [
        step(name, {"y": "t"}, {"x": out}) for name, out in [("idle", "OUT"), ("quick", "TOP")]
    ]
    ports = IN + port("output", "OUT", -1) + port("output", "TOP", 1)
    write(tmp_path, "whole", ensemble(link("grow", "IN", "t"), *steps, ports=ports))
    server = start_server("--model-repository", tmp_path)
    call = wire.predictor(server).Predict.future(wire.predict_request("whole", IN=wire.rows(0)))
    wait_until(lambda: server.metric("inferry_requests_total", model="quick"))
    assert server.metric("inferry_memory_budget_used_bytes") > 4 << 20
    assert call.cancel()
    wait_until(lambda: server.metric("inferry_memory_budget_used_bytes") == 0)


def test_only_ensembles_that_are_nested_too_deep_are_refused(tmp_path, start_server):
    scaler(tmp_path / "double", 2)
    write(tmp_path, "e33", ensemble(link("double")))
    for index in range(33):
        write(
            tmp_path,
            f"e{index:02}",
            ensemble(step(f"e{index + 1:02}", {"IN": "IN"}, {"OUT": "OUT"})),
        )
    with connect(start_server("--model-repository", tmp_path)) as client:
        errors = {model.name: model.error for model in client.models() if not model.ready}
        assert list(errors) == ["e00", "e01"]
        assert "nested 32 deep" in errors["e01"]
        assert (client.predict("e02", {"IN": np.ones((1, 4), "f")})["OUT"] == 2).all()


def test_runs_only_the_steps_that_the_asked_outputs_need(triton, served):
    x, before = wire.rows(1, 2), runs_of(served, "affine")
    result = triton.infer("a-fork", {"IN": x}, outputs=[triton.api.InferRequestedOutput("OUT")])
    assert_outputs(triton.outputs(result), {"OUT": 6 * x})
    triton.infer("a-nest", {"IN": x})
    assert runs_of(served, "affine") == before


def test_passes_pictures_on_and_names_classes(triton, served, oracle):
    files = [picture(1), picture(2, 80, 50)]
    logits = oracle.run("classifier", pixels=np.stack([prepare(f, 32) for f in files]))["logits"]
    inputs = {"FILE": np.array(files, object)[:, None]}
    np.testing.assert_allclose(triton.infer("photo", inputs).as_numpy("LOGITS"), logits, atol=1e-2)
    best = [triton.api.InferRequestedOutput("LOGITS", class_count=1)]
    classes = triton.infer("photo", inputs, outputs=best).as_numpy("LOGITS")
    assert [row[0].decode()[-1] for row in classes] == ["abcdefghij"[i] for i in logits.argmax(1)]
    with connect(served) as client:
        native = client.predict_images("photo", files)["LOGITS"]
    np.testing.assert_allclose(native, logits, atol=1e-2)


def test_describes_and_counts_itself_as_triton_does(triton):
    config = triton.get("model_config", "a-fork")
    assert config["platform"] == triton.get("model_metadata", "a-fork")["platform"] == "ensemble"
    names = [each["model_name"] for each in config["ensemble_scheduling"]["step"]]
    assert names == ["affine", "triple", "double"]

    def rows():
        stats = (triton.get("inference_statistics", name) for name in ("a-fork", "triple"))
        return np.array([int(each["model_stats"][0].get("inference_count", 0)) for each in stats])

    before = rows()
    triton.infer("a-fork", {"IN": wire.rows(0, 5)})
    assert list(rows() - before) == [5, 5]


def test_refuses_bad_requests_by_name(triton, served):
    with triton.fails("INVALID_ARGUMENT", "'IN'", "max_batch_size"):
        triton.infer("a-fork", {"IN": wire.rows(0, 9)})
    with triton.fails("INVALID_ARGUMENT", "model 'via-unbatched': model 'vector'"):
        triton.infer("via-unbatched", {"IN": wire.rows(0, 2)})
    with pytest.raises(grpc.RpcError, match=r"'IN' must be f32\[.*4\], got f32\[1, 3\]"):
        wire.predictor(served).Predict(wire.predict_request("a-fork", IN=np.ones((1, 3), "f")))


def test_a_failed_step_stops_the_one_beside_it(triton):
    inputs = {"TURNS": np.array([10**15]), "IDS": np.array([[0, 9999]])}
    with triton.fails("INVALID_ARGUMENT", "model 'lookup'"):
        triton.infer("endless", inputs)


def test_independent_steps_overlap_and_cancellation_reaches_them(served):
    lookups, spins = runs_of(served, "lookup"), runs_of(served, "spin")
    request = wire.predict_request("endless", TURNS=np.array([10**15]), IDS=np.array([[0, 1]]))
    call = wire.predictor(served).Predict.future(request)
    wait_until(lambda: runs_of(served, "lookup") > lookups)
    assert not call.done()
    call.cancel()
    wait_until(lambda: runs_of(served, "spin") > spins)


@pytest.mark.parametrize("model", ["a-nest", "gated"])
def test_each_of_many_requests_gets_its_own_answer(served, model):
    factor = {"a-nest": 12, "gated": 6}[model]
    inputs = [wire.rows(seed, 1 + seed % 8) for seed in range(200)]
    with connect(served) as client, ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda x: client.predict(model, {"IN": x})["OUT"], inputs)
        for x, answer in zip(inputs, answers, strict=True):
            np.testing.assert_allclose(answer, factor * x, rtol=1e-5)


def test_members_batch_with_their_other_traffic(tmp_path, start_server):
    waits = "max_batch_size: 8 dynamic_batching { preferred_batch_size: 2 %s }"
    (scaler(tmp_path / "m", 2) / "config.pbtxt").write_text(
        waits % "max_queue_delay_microseconds: 1000000000"
    )
    write(tmp_path, "whole", ensemble(link("m")))
    server, x = start_server("--model-repository", tmp_path), wire.rows(0, 1)
    direct = wire.predictor(server).Predict.future(wire.predict_request("m", x=x))
    with connect(server) as client:
        np.testing.assert_allclose(client.predict("whole", {"IN": -x})["OUT"], -2 * x)
    np.testing.assert_allclose(wire.outputs_of(direct.result())["y"], 2 * x)
    assert runs_of(server, "m") == 1


def test_faults_are_refused_at_load_by_name(served):
    with connect(served) as client:
        errors = {model.name: model.error.replace('"', "'") for model in client.models()}
    for index, pattern in enumerate(REFUSED):
        assert re.search(pattern, errors[f"refused-{index}"]), errors[f"refused-{index}"]
    assert "cycle: 'ping' calls 'pong', which calls 'ping'" in errors["ping"]
    assert "cycle: 'pong' calls 'ping', which calls 'pong'" in errors["pong"]
    assert "cycle: 'self' calls 'self'" in errors["self"]


def test_loads_and_unloads_with_its_members(tmp_path, start_server):
    publish(tmp_path / "own", 2)
    publish(tmp_path / "asked", 3)
    write(tmp_path, "whole", ensemble(link("own", "IN", "t"), link("asked", "t")))
    server = start_server("--model-repository", tmp_path, *EXPLICIT, "--load-model", "asked")
    x = wire.rows(0, 1)
    for protocol in PROTOCOLS:
        with Triton(protocol, server) as triton:
            client = triton.client
            client.load_model("whole")
            assert_outputs(triton.outputs(triton.infer("whole", {"IN": x})), {"OUT": 6 * x})
            client.unload_model("own")
            assert not client.is_model_ready("whole")
            with triton.fails("UNAVAILABLE", "'own' is not loaded"):
                triton.infer("whole", {"IN": x})
            client.load_model("own")
            assert client.is_model_ready("whole")
            client.unload_model("own")
            client.load_model("whole")
            client.unload_model("whole", unload_dependents=True)
            ready = [client.is_model_ready(name) for name in ("whole", "own", "asked")]
            assert ready == [False, False, True]


def test_is_not_ready_while_a_swapped_member_does_not_fit(tmp_path, start_server):
    scaler(tmp_path / "member", 2)
    write(tmp_path, "whole", ensemble(link("member")))
    flags = [*EXPLICIT, "--load-model", "whole", "--strict-readiness", "true"]
    server, x = start_server("--model-repository", tmp_path, *flags), wire.rows(0)
    with Triton("grpc", server) as triton:
        client = triton.client
        assert client.is_server_ready()
        ends = [[value(name, ["rows", 5])] for name in "xy"]
        shutil.rmtree(tmp_path / "member")
        save(tmp_path / "member", [node("Neg", ["x"], ["y"])], *ends)
        client.load_model("member")
        assert (client.is_model_ready("whole"), client.is_server_ready()) == (False, False)
        with triton.fails("UNAVAILABLE", "a member has changed", "FP32[-1, 5]"):
            triton.infer("whole", {"IN": x})
        with pytest.raises(InferenceServerException, match="a member has changed"):
            client.load_model("whole")
        shutil.rmtree(tmp_path / "member")
        scaler(tmp_path / "member", 3)
        client.load_model("member")
        assert client.is_server_ready()
        assert_outputs(triton.outputs(triton.infer("whole", {"IN": x})), {"OUT": 3 * x})


def test_a_refused_reload_keeps_the_members_that_serve_and_no_others(tmp_path, start_server):
    for name in ("shared", "new"):
        scaler(tmp_path / name, 2)
    for name in "ab":
        write(tmp_path, name, ensemble(link("shared")))
    server = start_server(
        "--model-repository", tmp_path, *EXPLICIT, "--load-model=a", "--load-model=b"
    )
    write(tmp_path, "a", ensemble(link("new", "IN", "t"), link("mistyped", "t")))
    with Triton("grpc", server) as triton:
        with pytest.raises(InferenceServerException, match="mistyped"):
            triton.client.load_model("a")
        triton.client.unload_model("b", unload_dependents=True)
        x = wire.rows(0)
        assert_outputs(triton.outputs(triton.infer("a", {"IN": x})), {"OUT": 2 * x})
        assert not triton.client.is_model_ready("new")
        triton.client.unload_model("a")
        write(tmp_path, "b", ensemble(link("shared", "IN", "t"), link("mistyped", "t")))
        with pytest.raises(InferenceServerException, match="mistyped"):
            triton.client.load_model("b")
        assert triton.client.is_model_ready("shared")


def test_a_step_that_waits_for_its_place_is_refused_even_after_an_unload(tmp_path, start_server):
    generated_models.spin(tmp_path / "spin")
    write(tmp_path, "gated", LOADING["one-at-a-time"])
    flags = [*EXPLICIT, "--load-model", "gated", "--max-loop-iterations", 10**15]
    server = start_server("--model-repository", tmp_path, *flags)
    request = wire.predict_request("gated", TURNS=np.array([10**15]))
    holder = wire.predictor(server).Predict.future(request)
    wait_until(lambda: server.metric("inferry_queue_duration_seconds_count", model="spin"))
    held = server.metric("inferry_memory_budget_used_bytes")
    waiter = wire.predictor(server).Predict.future(request)
    wait_until(lambda: server.metric("inferry_memory_budget_used_bytes") > held + 4096)
    with connect(server) as client:
        client.unload("gated")
    assert waiter.cancel()
    wait_until(lambda: server.metric("inferry_requests_total", model="gated", code="CANCELLED"))
    assert holder.cancel()


def test_follows_a_member_that_comes_late_and_is_swapped_under_load(tmp_path, start_server):
    write(tmp_path, "a-whole", ensemble(link("member")))
    server, x = start_server("--model-repository", tmp_path, *POLL), np.ones((1, 4), "f")
    with connect(server) as client:
        publish(tmp_path / "member", 1)
        wait_until(lambda: client.describe("a-whole").ready)

        def ask_until_the_last(_):
            factors = [0]
            while factors[-1] < 4:
                factors.append(client.predict("a-whole", {"IN": x})["OUT"][0, 0])
            return factors

        with ThreadPoolExecutor(3) as pool:
            seen = pool.map(ask_until_the_last, range(3))
            for version in (2, 3, 4):
                publish(tmp_path / "member", version)
                server.wait_for_log(f"loaded .member. version {version}")
            assert all(factors == sorted(factors) for factors in seen)


@pytest.mark.parametrize(
    ("protocol", "options"), [("http", []), ("grpc", []), ("grpc", ["--streaming"])]
)
def test_perf_analyzer_drives_it_and_reports_its_members(served, protocol, options):
    address = served.address if protocol == "grpc" else served.http_address
    report, row = outside_clients.perf_analyzer(
        protocol, address, "a-fork", "-b", 2, "-p", 100, "--concurrency-range", 2, *options
    )
    assert row["Inferences/Second"] > 0
    assert "Composing models" in report
    assert "triple, version" in report
