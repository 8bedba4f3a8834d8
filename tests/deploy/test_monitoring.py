"""deploy/'s Prometheus config, alerts and dashboard, with Debian's Prometheus."""

import contextlib
import json
import math
import os
import re
import shutil
import time
import urllib.parse
from pathlib import Path

import numpy as np
import pytest
import yaml

import inferry
from tests.deploy.daemons import DEPLOY, free_ports, run, running
from tests.deploy.traffic import repeating
from tests.e2e import wire
from tests.e2e.oracle import picture
from tests.e2e.server_process import PATIENCE, ServerProcess, http_get, wait_until
from tests.text import cases

CONFIG = DEPLOY / "prometheus/prometheus.yml"
ALERTS = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"][0]["rules"]
ALERT_TESTS = Path(__file__).with_name("alerts_test.yml")
DASHBOARD = json.loads((DEPLOY / "grafana/dashboards/inferry.json").read_text())
QUERIES = {
    f"{panel['title']} {target['refId']}": target
    for panel in DASHBOARD["panels"]
    for target in panel["targets"]
}


@pytest.fixture(scope="module")
def loaded(repository, tmp_path_factory):
    """A server that gets pictures, texts and bad requests all the while."""
    embedder = tmp_path_factory.mktemp("texts") / "embedder"
    cases.write_model("embedder", embedder)
    with (
        ServerProcess(repository / "detector", embedder, "--threads", 2) as server,
        inferry.Client(server.address, timeout=PATIENCE) as client,
    ):
        file = picture(0)

        def call():
            client.detect("detector", file)
            client.embed("embedder", "a text")
            with wire.fails("INVALID_ARGUMENT"):
                client.detect("detector", b"no picture")

        with repeating([call]) as failures:
            wait_until(lambda: server.metric("inferry_requests_total") >= 3)
            yield server
        assert not failures


@pytest.fixture(scope="module")
def ask(loaded, tmp_path_factory):
    """Prometheus's API. Its config is the shipped one, with the target and the pace changed."""
    folder = tmp_path_factory.mktemp("prometheus")
    shutil.copytree(CONFIG.parent, folder, dirs_exist_ok=True)
    config = yaml.safe_load(CONFIG.read_text())
    config["global"] = dict.fromkeys(config["global"], "250ms")
    # The labels are those that a ServiceMonitor adds.
    target = {"targets": [loaded.metrics_address], "labels": {"namespace": "ml", "pod": "one"}}
    [job] = config["scrape_configs"]
    job["static_configs"] = [target]
    (folder / CONFIG.name).write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_ports(1)[0]}"

    def ask(path, **parameters):
        status, body = http_get(address, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")
        assert status == 200, body
        return json.loads(body)["data"]

    with running(
        "prometheus",
        f"--config.file={folder / CONFIG.name}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
        address=address,
    ):
        wait_until(lambda: http_get(address, "/-/ready")[0] == 200)
        # Rates need two scrapes, with a whole request between them.
        batches = "inferry_batch_size_count - min_over_time(inferry_batch_size_count[5m])"
        wait_until(lambda: len(ask("query", query=f"{batches} >= 2")["result"]) == 2)
        yield ask


def test_promtool_passes_the_config():
    assert f"{len(ALERTS)} rules found" in run("promtool", "check", "config", CONFIG).stdout


def test_promtool_passes_the_tests_of_every_alert():
    run("promtool", "test", "rules", ALERT_TESTS)
    tests = yaml.safe_load(ALERT_TESTS.read_text())["tests"]
    checks = [case for test in tests for case in test["alert_rule_test"]]
    for fires in (True, False):
        covered = {case["alertname"] for case in checks if ("exp_alerts" in case) == fires}
        assert covered == {alert["alert"] for alert in ALERTS}


def test_promtool_objects_only_to_the_names_that_triton_chose(loaded):
    text = loaded.metrics_text()
    ours = re.sub(r"(?m)^(# \w+ )?nv_inference_.*\n", "", text)
    assert "inferry_requests_total{" in ours
    run("promtool", "check", "metrics", stdin=ours)
    for line in run("promtool", "check", "metrics", stdin=text, status=3).stderr.splitlines():
        assert re.fullmatch(r"nv_inference_\w+ .* (suffix|abbreviated units)", line)


@pytest.mark.parametrize("name", QUERIES)
@pytest.mark.parametrize("choice", ["all", "one"])
def test_a_dashboard_query_returns_data(ask, loaded, name, choice):
    one = "embedder" if name.startswith("Tokens") else "detector"
    instance, model = (".*", ".*") if choice == "all" else (loaded.metrics_address, one)
    query = QUERIES[name]["expr"].replace("$__rate_interval", "5m")
    query = query.replace("$instance", instance).replace("$model", model)
    series = ask("query", query=query)["result"]
    assert series
    for each in series:
        assert math.isfinite(float(each["value"][1]))
        assert each["metric"].keys() >= set(re.findall(r"{{(\w+)}}", QUERIES[name]["legendFormat"]))


def test_the_dashboard_offers_the_replicas_and_models(ask, loaded):
    offered = {}
    for variable in DASHBOARD["templating"]["list"]:
        if match := re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]):
            offered[variable["name"]] = ask(f"label/{match[2]}/values", **{"match[]": match[1]})
    assert offered == {"instance": [loaded.metrics_address], "model": ["detector", "embedder"]}


def test_the_alerts_read_series_that_exist_and_stay_quiet(ask):
    for alert in ALERTS:
        for name in re.findall(r"\b(?:inferry|process)_\w+", alert["expr"]):
            assert ask("query", query=name)["result"], name
    wait_until(lambda: {rule["health"] for rule in ask("rules")["groups"][0]["rules"]} == {"ok"})
    assert [alert for alert in ask("alerts")["alerts"] if alert["state"] == "firing"] == []


def test_the_adapters_rule_gives_the_autoscaler_its_metric(ask):
    folder = DEPLOY / "kubernetes/components/autoscaling"
    [rule] = yaml.safe_load((folder / "adapter-values.yaml").read_text())["rules"]["custom"]
    [wanted] = yaml.safe_load((folder / "autoscaler.yaml").read_text())["spec"]["metrics"]
    [series] = ask("series", **{"match[]": rule["seriesQuery"]})
    assert series["__name__"] == wanted["pods"]["metric"]["name"]
    assert series.keys() >= rule["resources"]["overrides"].keys()
    parts = {"Series": series["__name__"], "LabelMatchers": 'pod=~"one|two"', "GroupBy": "pod"}
    query = re.sub(r"<<\.(\w+)>>", lambda match: parts[match[1]], rule["metricsQuery"])
    [answer] = ask("query", query=query)["result"]
    assert answer["metric"] == {"pod": "one"}
    assert 0 < float(answer["value"][1]) <= 1


def test_saturation_passes_one_under_overload(start_server, repository):
    server = start_server(repository / "slow", "--threads", 1, "--max-queue-size", 1)
    x = np.ones((1, 2000, 1), np.float32)
    with inferry.Client(server.address, timeout=PATIENCE, retries=0) as client:

        def call():
            with contextlib.suppress(inferry.InferryError):
                client.predict("slow", {"x": x})

        assert server.metric("inferry_saturation") < 0.5
        with repeating([call] * 4):
            wait_until(lambda: server.metric("inferry_saturation") > 1.2)
    assert server.metric("inferry_refused_requests_total", reason="queue_size") > 0


def test_the_process_series_agree_with_the_kernel(start_server, repository):
    before = time.time()
    server = start_server(repository / "slow", "--threads", 3)
    assert before <= server.metric("process_start_time_seconds") <= time.time()
    assert server.metric("inferry_threads") == 3
    wire.predictor(server).Predict(wire.slow_request(5000))
    folder = Path("/proc") / str(server.process.pid)
    seconds = server.metric("process_cpu_seconds_total")
    user, system = (folder / "stat").read_text().split()[13:15]
    assert seconds == pytest.approx((int(user) + int(system)) / os.sysconf("SC_CLK_TCK"), abs=0.1)
    resident = server.metric("process_resident_memory_bytes")
    kibibytes = int(re.search(r"VmRSS:\s*(\d+)", (folder / "status").read_text())[1])
    assert resident == pytest.approx(kibibytes * 1024, rel=0.1)
    limit = server.metric("inferry_memory_limit_bytes")
    assert limit == pytest.approx(4 * server.metric("inferry_memory_budget_bytes"))
