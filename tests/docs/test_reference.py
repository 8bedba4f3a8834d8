"""docs/reference is current, and lacks nothing that the code has."""

import re

import onnx
import pytest
from prometheus_client.parser import text_string_to_metric_families

import inferry
from scripts import sample_model
from scripts.reference import config, markdown, metrics, operators, proto_file, routes
from scripts.reference.pages import FOLDER, PAGES
from scripts.reference.sources import read
from tests.e2e.cli_process import cli
from tests.e2e.server_process import PATIENCE, ServerProcess, http_get, run_server

# Operators on strings, sequences, optionals and encoded pictures.
NOT_NUMERIC = ("String", "Sequence", "Regex", "ImageDecoder")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One that has answered a request, and has a model that failed to load."""
    folder = tmp_path_factory.mktemp("models")
    sample_model.write(folder)
    (folder / "broken.onnx").write_text("not a model")
    with ServerProcess(folder / "colours", folder / "broken.onnx") as process:
        with inferry.Client(process.address, timeout=PATIENCE) as client:
            client.detect("colours", (folder / "green.png").read_bytes())
        yield process


def flags_missing(help_text, page):
    flags = re.findall(r"^ +(--[a-z-]+)", help_text, re.MULTILINE)
    return {flag for flag in flags if not re.search(f"`{flag}[ `]", page)} - {"--version"}


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_current(name):
    assert read(FOLDER / name) == PAGES[name](), "run: make reference"


def test_every_page_is_generated():
    assert {path.name for path in FOLDER.iterdir()} == set(PAGES)


def test_every_flag_of_the_server_is_listed():
    result = run_server("--help")
    assert (result.returncode, "--model-repository" in result.stdout) == (0, True)
    assert not flags_missing(result.stdout, read(FOLDER / "flags.md"))


def test_every_option_of_every_command_is_listed():
    sections = dict(part.split("\n", 1) for part in read(FOLDER / "commands.md").split("\n## "))
    for command in re.findall(r"^  ([a-z]+) ", cli("--help").stdout, re.MULTILINE):
        text = sections[command]
        if "#connection-options" in text:
            text += sections["Connection options"]
        assert not flags_missing(cli(command, "--help").stdout, text), command


def test_every_config_key_has_a_comment():
    keys = []
    for message in proto_file.messages(config.SCHEMA).values():
        keys += message.members
        for enum in message.nested.values():
            keys += enum.members if config.is_explained(enum) else []
    assert [key.name for key in keys if not key.comment] == []
    fields = re.findall(r"^  \w.* (\w+) =\s+\d+", read(config.SCHEMA), re.MULTILINE)
    assert fields == [key.name for key in keys if key.type]


def test_a_scrape_has_only_the_listed_metrics_and_labels(server):
    listed = {metric.name: metric for metric in metrics.metrics()}
    text = server.metrics_text()
    types = dict(re.findall(r"^# TYPE (\S+) (\S+)", text, re.MULTILINE))
    assert {"nv_inference_count", "inferry_batch_size"} < types.keys() <= listed.keys()
    assert types == {name: listed[name].type for name in types}
    for family in text_string_to_metric_families(text):
        # The parser takes "_total" off a counter's name.
        metric = listed.get(family.name) or listed[family.name + "_total"]
        labels = {label for sample in family.samples for label in sample.labels} - {"le"}
        assert (labels, family.documentation) == (set(metric.labels), metric.help), metric.name


def test_the_routes_outside_the_openapi_description_exist(server):
    for path in routes.PAGES:
        assert http_get(server.http_address, path)[0] == 200, path
    for path in routes.METRICS_PORT:
        assert http_get(server.metrics_address, path)[0] == 200, path


def test_every_numeric_operator_of_onnx_is_listed():
    assert all(operators.families(importer) for importer in operators.IMPORTERS)
    listed = {names[0] for entries in operators.families("onnx").values() for names in entries}
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    missing = {name for name in standard - listed if not any(word in name for word in NOT_NUMERIC)}
    assert missing == {"Optional"}


def test_help_text_keeps_its_flags_and_wildcards_in_markdown():
    plain = "Use --tls-ca, OTEL_* or '*', not `a_b` or x=1,3."
    assert markdown.from_plain(plain) == "Use `--tls-ca`, `OTEL_*` or `*`, not `a_b` or `x=1,3`."
