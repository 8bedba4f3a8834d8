"""The page of the Prometheus metrics.

It reads the source, since a scrape lacks the series of GPUs and of events that have not happened.
"""

import re
from dataclasses import dataclass

from scripts.reference.markdown import codes, document, from_plain, link, table
from scripts.reference.sources import LITERALS, ROOT, joined, read

FOLDER = "server/metrics"
METRIC = re.compile(rf'"((?:inferry|nv|process)_\w+)",\s*({LITERALS})')
# The lambdas `count` and `time` add counters.
KIND = re.compile(r"(?:Build|MetricType::)(Counter|Gauge|Histogram)|\b(?:count|time)\($")


@dataclass(frozen=True)
class Metric:
    name: str
    type: str
    labels: list[str]
    help: str


def labels_in(text: str, heading: str) -> list[str]:
    comment = re.search(f"// {heading}: (.*)", text)
    return comment[1].split(", ") if comment else []


def metrics() -> list[Metric]:
    found = []
    for path in (ROOT / FOLDER).glob("*.cc"):
        text = read(path)
        start = 0
        for match in METRIC.finditer(text):
            before, start = text[start : match.start()].rstrip(), match.end()
            kind = KIND.findall(before)[-1].lower() or "counter"
            labels = labels_in(text, "Labels of all") + labels_in(before, "Labels")
            found.append(Metric(match[1], kind, labels, joined(match[2])))
    return sorted(found, key=lambda metric: metric.name)


def constant(file: str, name: str) -> str:
    """The number, or the list of them, that a C++ constant is set to."""
    (value,) = re.findall(rf"\b{name} = \{{?([\d.,\s]+)\}}?;", read(f"{FOLDER}/{file}"))
    return ", ".join(f"{float(number):g}" for number in value.split(","))


def table_of(*prefixes: str) -> str:
    rows = (
        [f"`{each.name}`", each.type, codes(each.labels), from_plain(each.help)]
        for each in metrics()
        if each.name.startswith(prefixes)
    )
    return table(["Metric", "Type", "Labels", "Meaning"], rows)


def page() -> str:
    buckets = [
        ["Batch size", constant("metrics.cc", "rows")],
        ["Model loads and cold waits, in seconds", constant("load_metrics.cc", "seconds")],
        ["Other durations, in seconds", constant("statistics.h", "kTimeBuckets")],
    ]
    blocks = [
        "The server exports these at `http://127.0.0.1:8002/metrics` by default."
        " No request can add a series, since names from requests never become labels.",
        f"With more than {constant('metrics.h', 'kMostModelsShownInFull')} models, a model has"
        " all its series only while it is loaded and has had a request. Otherwise it has just"
        " `inferry_model_ready`, `inferry_requests_total` and, if it is broken,"
        " `inferry_model_load_failed`.",
        table_of("inferry_", "process_"),
        "## Triton's metrics",
        "Each loaded version has these, over all protocols. They restart from 0 when it reloads."
        " `promtool check metrics` objects to their names.",
        table_of("nv_"),
        "## Histogram buckets",
        table(["Histograms", "Upper bounds"], buckets),
    ]
    return document("Metrics", f"the help in {link(FOLDER)}", blocks)
