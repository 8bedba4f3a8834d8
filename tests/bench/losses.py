"""Which of Inferry's steps lose most time, against the rate of its packed product."""

from collections import Counter
from typing import NamedTuple

from tests.bench.results import table

LISTED = 12
# Smaller products wait for their weights, or for the threads.
LARGE_FLOPS = 20e6


class Step(NamedTuple):
    seconds: float
    flops: float
    backend: str
    method: str
    operation: str


def read_steps(path):
    """What the runner's `profile` wrote."""
    rows = (line.split("\t") for line in path.read_text().splitlines())
    return [Step(float(seconds), float(flops), *rest) for seconds, flops, *rest in rows]


def packed_rate(results):
    """The FLOP/s that the fastest quarter of the large packed products reach, if there are any."""
    rates = sorted(
        step.flops / step.seconds
        for result in results
        for step in result.steps
        if step.method == "packed" and step.flops >= LARGE_FLOPS
    )
    return rates[len(rates) * 3 // 4] if rates else None


def markdown(results):
    if not (rate := packed_rate(results)):
        return ""
    lost = Counter()
    for result in results:
        total = sum(step.seconds for step in result.steps)
        for step in result.steps:
            share = max(step.seconds - step.flops / rate, 0) / total
            lost[result.name, step.operation, step.method] += share
    rows = [[*step, f"{share:.0%}"] for step, share in lost.most_common(LISTED)]
    return (
        f"\n**Time lost at batch 1, against the packed product's {rate / 1e9:.0f} GFLOP/s**\n\n"
        f"{table([['Model', 'Steps', 'Method', 'Of its time'], *rows])}\n"
    )
