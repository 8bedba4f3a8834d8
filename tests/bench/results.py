"""The benchmark's measurements, and their tables and chart."""

import math
from dataclasses import dataclass, field
from html import escape
from statistics import geometric_mean, median

from tests.bench.contestants import INFERRY, TITLES, Split

SERVER_PEERS = ["onnxruntime", "openvino"]
MOBILE_PEERS = ["mnn", "ncnn"]
KINDS = {"latency": "Latency at batch 1, ms", "throughput": "Best throughput, rows a second"}


@dataclass
class Score:
    """One contestant's rows a second in each round. For latency, 1 / the median run."""

    latency: list[float]
    throughput: list[float]
    best_split: Split


@dataclass
class Result:
    """One model's."""

    name: str
    task: str = ""
    flops: float = 0
    steps: list = field(default_factory=list)  # Of losses.Step.
    error: float = 0
    peaks: list[float] = field(default_factory=list)
    scores: dict[str, Score] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def ratios(self, kind, peers):
        """Inferry's speed in each round over that of the peer with the best median, if any ran."""
        theirs = [getattr(self.scores[peer], kind) for peer in peers if peer in self.scores]
        return _divide(getattr(self.scores[INFERRY], kind), max(theirs, key=median, default=[]))

    def share_on_reference(self):
        slow = sum(step.seconds for step in self.steps if step.backend == "reference")
        return slow and slow / sum(step.seconds for step in self.steps)

    def share_of_peak(self, kind):
        return self.flops * median(_divide(getattr(self.scores[INFERRY], kind), self.peaks))


def _divide(numerators, denominators):
    return [a / b for a, b in zip(numerators, denominators, strict=False)]


def _figure(value):
    """At least three digits."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def _speed_cell(result, name, kind):
    if name not in result.scores:
        return "disagrees" if result.faults[name].startswith("output") else "fails"
    return score_cell(result.scores[name], kind)


def score_cell(score, kind):
    if kind == "latency":
        return _figure(1e3 / median(score.latency))
    return f"{_figure(median(score.throughput))} ({score.best_split})"


def ratio_cell(ratios):
    return f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})" if ratios else "-"


def table(rows):
    """Markdown that also lines up as plain text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _rivals(peers):
    return " / ".join(TITLES[peer] for peer in peers)


def _summary(results, kind, peers):
    speeds = {r.name: median(ratios) for r in results if (ratios := r.ratios(kind, peers))}
    if not speeds:
        return f"No network ran on {_rivals(peers)}."
    worst = min(speeds, key=speeds.get)
    return (
        f"Over {_rivals(peers)}, the geometric mean of {len(speeds)} networks is "
        f"**{geometric_mean(speeds.values()):.2f}x**, "
        f"and the worst is {worst} at **{speeds[worst]:.2f}x**."
    )


def markdown(results, peers):
    groups = [[peer for peer in group if peer in peers] for group in (SERVER_PEERS, MOBILE_PEERS)]
    groups = [group for group in groups if group]
    names = [INFERRY, *peers]
    parts = []
    for kind, title in KINDS.items():
        titles = [*(TITLES[name] for name in names), *(f"Over {_rivals(g)}" for g in groups)]
        rows = [
            [
                result.name,
                *(_speed_cell(result, name, kind) for name in names),
                *(ratio_cell(result.ratios(kind, group)) for group in groups),
                f"{result.share_of_peak(kind):.0%}",
            ]
            for result in results
        ]
        parts += [f"**{title}**", table([["Model", *titles, "Of peak"], *rows])]
        parts += [_summary(results, kind, group) for group in groups if len(results) > 1]
    facts = [
        [
            result.name,
            f"{result.flops / 1e9:.2f}",
            f"{median(result.peaks) / 1e9:.0f}",
            f"{result.error:.0e}",
            f"{result.share_on_reference():.1%}",
            result.task,
        ]
        for result in results
    ]
    titles = ["Model", "GFLOP", "Peak, GFLOP/s", "Error", "On reference", "Task"]
    parts.append(table([titles, *facts]))
    faults = [
        f"- {TITLES[name]} on {result.name}: {fault}"
        for result in results
        for name, fault in result.faults.items()
    ]
    return "\n\n".join([*parts, "\n".join(faults)]).strip() + "\n"


def chart(results, peers):
    """An SVG of Inferry's speed over the faster of ONNX Runtime and OpenVINO."""
    peers = [peer for peer in SERVER_PEERS if peer in peers]
    colours = {"latency": "#0072b2", "throughput": "#e69f00"}
    results = [r for r in results if r.ratios("latency", peers)]
    speeds = [{kind: median(r.ratios(kind, peers)) for kind in KINDS} for r in results]
    left, top, pitch, bar = 130, 56, 34, 13
    scale = 440 / max(1, *(speed for pair in speeds for speed in pair.values()))
    bottom = top + pitch * len(results)

    def text(x, y, words, anchor="start"):
        return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    def box(x, y, width, kind):
        return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{bar}" fill="{colours[kind]}"/>'

    shapes = [text(10, 20, f"Inferry's speed over {' and '.join(TITLES[p] for p in peers)}")]
    for x, kind, label in [(left, "latency", "Batch 1"), (left + 90, "throughput", "Throughput")]:
        shapes += [box(x, 31, bar, kind), text(x + 18, 42, label)]
    one = left + scale
    shapes.append(f'<path d="M{one:.0f} {top - 4}V{bottom}" stroke="#999"/>')
    for index, (result, pair) in enumerate(zip(results, speeds, strict=True)):
        y = top + pitch * index
        shapes.append(text(left - 8, y + 17, result.name, "end"))
        for offset, (kind, speed) in zip([0, bar], pair.items(), strict=True):
            shapes.append(box(left, y + offset, speed * scale, kind))
            shapes.append(text(left + max(speed, 1) * scale + 4, y + offset + 11, f"{speed:.2f}x"))
    shapes.append(text(one, bottom + 14, "1x: the fastest peer", "middle"))
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{bottom + 24}" '
            'font-family="sans-serif" font-size="12">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )
