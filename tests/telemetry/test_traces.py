"""OpenTelemetry traces. A server that stops sends all that it has, so most tests stop it."""

import time

import pytest

from tests.e2e import wire
from tests.e2e.oracle import picture
from tests.e2e.raw_http import INFER, body_of
from tests.e2e.repositories import ON_DEMAND, scaler
from tests.e2e.server_process import ServerProcess, wait_until
from tests.e2e.test_ensembles import ensemble, link, write
from tests.e2e.triton_calls import exchange
from tests.pipelines import models
from tests.telemetry.collector import Collector, attributes_of

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
BODY = body_of(wire.rows(0))
STAGES = ["read", "queue", "decode", "compute", "reply"]


@pytest.fixture
def collector():
    with Collector() as receiver:
        yield receiver


def parent(flags="01", trace=TRACE):
    return {"traceparent": f"00-{trace}-{PARENT}-{flags}"}


def names(spans):
    return [span.name for span in spans]


def run(collector, repository, headers, *flags, **variables):
    """Sends a request with each of `headers`, and gives the log."""
    launcher = collector.launcher(**variables)
    with ServerProcess(repository / "affine", *flags, launcher=launcher) as server:
        for each in headers:
            assert exchange(server, INFER, BODY, each)[0] == 200
        return server.log()


def test_a_pipelines_whole_trace_continues_the_callers(collector, tmp_path):
    models.detector(tmp_path / "finder")
    models.colours(tmp_path / "colours")
    models.pipeline(tmp_path / "both", "finder", "colours")
    flags = ["--model-repository", tmp_path, *ON_DEMAND, "--log-requests"]
    headers = parent() | {"tracestate": "a=b", "X-Request-Id": "mine"}
    before = time.time_ns()
    with ServerProcess(*flags, launcher=collector.launcher()) as server:
        assert exchange(server, "/v1/models/both:detect", picture(0, 100, 100), headers)[0] == 200
        server.wait_for_log(f"trace_id={TRACE}")

    [root] = collector.roots()
    assert (root.name, root.parent_span_id.hex()) == ("detect both", PARENT)
    assert before < root.start_time_unix_nano < root.end_time_unix_nano < time.time_ns()
    assert attributes_of(root) == {
        "inferry.task": "detect",
        "inferry.model": "both",
        "inferry.model_version": "1",
        "inferry.request_id": "mine",
    }
    below = [span for span in collector.children(root) if span.name != "queue"]
    assert names(below) == ["read", "load", "decode", "detect finder", "classify colours", "reply"]
    for step, rows in zip(below[3:5], [1, len(models.OBJECTS)], strict=True):
        stages = collector.children(step)
        assert set(names(stages)) == {"queue", "decode", "compute"}
        batches = [attributes_of(span) for span in stages if span.name == "compute"]
        assert sum(batch["inferry.batch_size"] for batch in batches) == rows
    spans = {span.span_id: span for span in collector.spans()}
    assert len(spans) == len(collector.spans())
    for span in spans.values():
        assert (span.trace_id.hex(), span.trace_state) == (TRACE, "a=b")
        above = spans[span.parent_span_id] if span != root else root
        assert above.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
        assert span.end_time_unix_nano <= above.end_time_unix_nano


def test_nested_ensembles_nest_and_each_message_of_a_stream_is_a_trace(collector, tmp_path):
    scaler(tmp_path / "double", 2)
    write(tmp_path, "inner", ensemble(link("double")))
    outer = link("double", "IN", "t"), link("inner", "t").replace('"x"', '"IN"')
    write(tmp_path, "outer", ensemble(*outer).replace('"y" value: "OUT"', '"OUT" value: "OUT"'))
    with ServerProcess("--model-repository", tmp_path, launcher=collector.launcher()) as server:
        request = wire.predict_request("outer", IN=wire.rows(0))
        answers = wire.predictor(server).StreamPredict(iter([request] * 2))
        assert [answer.error.message for answer in answers] == ["", ""]

    def tree(span):
        steps = [each for each in collector.children(span) if each.name not in STAGES]
        return [span.name.split()[1], *map(tree, steps)]

    assert list(map(tree, collector.roots())) == [["outer", ["double"], ["inner", ["double"]]]] * 2
    assert len({root.trace_id for root in collector.roots()}) == 2


def test_a_failure_shows_its_code_and_no_input(collector, repository):
    secret = "s3cret"
    with ServerProcess(repository / "affine", launcher=collector.launcher()) as server:
        assert secret.encode() in exchange(server, INFER, body_of(wire.rows(0), secret))[2]
        assert exchange(server, f"/v2/models/{secret}/infer", BODY)[0] == 404
        assert exchange(server, "/v2/models/stats")[0] == 200
    outcomes = [(root.name, root.status.code, root.status.message) for root in collector.roots()]
    assert outcomes == [("predict affine", 2, "INVALID_ARGUMENT"), ("predict", 2, "NOT_FOUND")]
    assert not any(secret.encode() in body for *_, body in collector.posts)


def test_the_standard_variables(collector, repository):
    log = run(
        collector,
        repository,
        [{}],
        EXPORTER_OTLP_TRACES_ENDPOINT=f"{collector.url}/own",
        EXPORTER_OTLP_HEADERS="authorization=Basic%20abc=, x-team = ml",
        SERVICE_NAME="vision",
        RESOURCE_ATTRIBUTES="service.name=other,zone=a%2Cb",
        BSP_MAX_QUEUE_SIZE="many",
    )
    [(path, headers, _)] = collector.posts
    assert (path, headers["Content-Type"]) == ("/own", "application/x-protobuf")
    assert (headers["authorization"], headers["x-team"]) == ("Basic abc=", "ml")
    resource = attributes_of(collector.resource_spans()[0].resource)
    assert (resource["service.name"], resource["zone"]) == ("vision", "a,b")
    assert set(names(collector.children(collector.roots()[0]))) == set(STAGES)
    assert "OTEL_BSP_MAX_QUEUE_SIZE has no effect" in log
    assert "abc" not in log


LOW, HIGH = "f" * 18 + "1" * 14, "1" * 18 + "f" * 14


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, [LOW, "new"]),
        ({"TRACES_SAMPLER": "ALWAYS_ON"}, [LOW, HIGH, "new"]),
        ({"TRACES_SAMPLER": "parentbased_always_off"}, [LOW]),
        ({"TRACES_SAMPLER": "always_off"}, []),
        ({"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "0"}, []),
        ({"SDK_DISABLED": "True"}, []),
        ({"TRACES_EXPORTER": "none"}, []),
    ],
)
def test_sampling(collector, repository, variables, expected):
    run(collector, repository, [parent("03", LOW), parent("02", HIGH), {}], **variables)
    traced = [root.trace_id.hex() if root.parent_span_id else "new" for root in collector.roots()]
    assert traced == expected


def test_a_ratio_goes_by_the_trace_id(collector, repository):
    sampler = {"TRACES_SAMPLER": "traceidratio", "TRACES_SAMPLER_ARG": "0.5"}
    run(collector, repository, [parent("00", LOW), parent("01", HIGH)], **sampler)
    assert [root.trace_id.hex() for root in collector.roots()] == [LOW]


@pytest.mark.parametrize(
    ("settings", "count"),
    [([], 2), (["rate=2"], 4), (["rate=0"], 1), (["rate=1", "count=3"], 3), (["level=OFF"], 0)],
)
def test_tritons_flag(collector, repository, settings, count):
    url = f"opentelemetry,url={collector.url}/v1/traces"
    settings = ["mode=opentelemetry", url, "opentelemetry,resource=service.name=t", *settings]
    flags = [word for setting in settings for word in ("--trace-config", setting)]
    log = run(collector, repository, [{}] * 6 + [parent()], *flags, EXPORTER_OTLP_ENDPOINT=None)
    assert len(collector.roots()) == count
    assert all(attributes_of(r.resource)["service.name"] == "t" for r in collector.resource_spans())
    assert "no effect" not in log


def test_traces_are_off_unless_asked_for(collector, repository):
    flags = ["--trace-config", "triton,file=traces.json"]
    log = run(collector, repository, [parent()], *flags, EXPORTER_OTLP_ENDPOINT=None)
    assert "traces are exported" not in log
    assert "--trace-config 'triton,file' has no effect" in log


def test_tritons_flag_without_a_mode_is_a_warning(collector, repository):
    log = run(collector, repository, [], "--trace-config=rate=1", EXPORTER_OTLP_ENDPOINT=None)
    assert "--trace-config has no effect: it needs mode=opentelemetry" in log


def test_a_grpc_endpoint_is_named_without_its_password(collector, repository, server):
    endpoint = {"EXPORTER_OTLP_ENDPOINT": f"http://me:s3cret@{server.address}"}
    launcher = collector.launcher(BSP_MAX_EXPORT_BATCH_SIZE=1, **endpoint)
    with ServerProcess(repository / "affine", launcher=launcher) as ours:
        exchange(ours, INFER, BODY)
        ours.wait_for_log(f"at http://{server.address}/v1/traces fails: .*4318")
        assert "s3cret" not in ours.log()


def test_a_collector_that_hangs_or_fails_loses_only_spans(collector, repository):
    bounds = {"BSP_MAX_QUEUE_SIZE": 20, "BSP_MAX_EXPORT_BATCH_SIZE": 1}
    launcher = collector.launcher(EXPORTER_OTLP_TIMEOUT=600_000, **bounds)
    with ServerProcess(repository / "affine", launcher=launcher) as server:

        def answers():
            return exchange(server, INFER, BODY)[0] == 200

        collector.is_awake.clear()
        assert all(answers() for _ in range(30))
        wait_until(lambda: collector.posts)
        assert len(collector.posts) == 1
        assert server.metric("inferry_dropped_spans_total") > 100
        collector.status = 503
        collector.is_awake.set()
        server.wait_for_log(f"the collector at {collector.url}/v1/traces fails: it answers 503")
        assert len({body for *_, body in collector.posts[:3]}) == 1
        collector.status = 200
        wait_until(lambda: answers() and "trace export has recovered" in server.log())
        assert server.log().count("fails: it answers") == 1
        # Nor does it hold up the exit.
        collector.is_awake.clear()
        assert answers()
