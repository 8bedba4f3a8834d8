"""Simulates networks at batch 1 on more cores than the machine has.

The engine cuts a run for N threads, and one thread times every task. The tasks are then replayed
on N workers that take them as a team does. Memory bandwidth, the traffic between caches, the
waking of helpers and the clock speed of a busy processor are not modelled, so real figures will be
lower.
"""

import argparse
import contextlib
import heapq
import sys
import tempfile
from collections import Counter, deque
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from tests.bench import compare
from tests.bench.contestants import INFERRY, BenchError, Contestant, Split
from tests.bench.results import table
from tests.bench.zoo import Unavailable

DEFAULT_MODELS = ["resnet-50", "vit-b-16", "mobilenet-v2", "yolox-nano", "minilm-128"]
CHECKED = [1, 2]
SIMULATED = [4, 8, 16, 32, 64]
EXPLAINED = 16


class Step(NamedTuple):
    operation: str
    alone: float  # Seconds outside its shared loops.
    loops: list  # The seconds of each task.


def read_steps(path):
    rows = (line.split("\t") for line in path.read_text().splitlines())
    return [
        Step(operation, float(alone), [np.array(loop.split(), float) for loop in loops])
        for operation, alone, *loops in rows
    ]


def typical(runs):
    """Each task's median over the runs, which leaves out the machine's interruptions."""
    return [
        Step(
            same[0].operation,
            median(step.alone for step in same),
            [np.median(loop, axis=0) for loop in zip(*(step.loops for step in same), strict=True)],
        )
        for same in zip(*runs, strict=True)
    ]


def replay(tasks, workers):
    """When the last task ends. A worker takes its own stretch of them, then the next ones'."""
    count, seats = len(tasks), min(len(tasks), workers)
    stretches = [deque(tasks[count * s // seats : count * (s + 1) // seats]) for s in range(seats)]
    free = [(0.0, seat) for seat in range(seats)]
    for _ in range(count):
        time, seat = free[0]
        stretch = next(filter(None, stretches[seat:] + stretches[:seat]))
        heapq.heapreplace(free, (time + stretch.popleft(), seat))
    return max(free)[0]


def step_seconds(step, workers, barrier):
    """`barrier` is the cost for two. Workers report to one counter, in turn."""
    return step.alone + sum(
        replay(tasks, workers) + barrier * min(len(tasks), workers) / 2 for tasks in step.loops
    )


def record(model, folder, rounds):
    """By threads, the typical steps and the real seconds of a run; and the barrier's seconds."""
    entry = compare.find_model(model)
    ports = compare.write_model(entry.load(), folder)
    inputs = entry.inputs or [compare.shape_of(port, 128) for port in ports]
    compare.write_inputs(ports, inputs, entry.fill, 1, folder)
    with contextlib.ExitStack() as stack:
        runners = {
            threads: stack.enter_context(
                contextlib.closing(
                    Contestant(INFERRY, folder, threads, simulated=threads in SIMULATED)
                )
            )
            for threads in CHECKED + SIMULATED
        }
        runs = {threads: [] for threads in runners}
        real = {threads: [] for threads in CHECKED}
        for _ in range(rounds):
            for threads, runner in runners.items():
                if threads in real:
                    seconds, _ = runner.time(Split(1, threads, 1), compare.TURN_SECONDS)
                    real[threads].append(seconds)
                # The first run brings this process's weights back into the cache.
                runner.ask("tasks")
                runner.ask("tasks")
                runs[threads].append(read_steps(folder / "tasks.tsv"))
        [barrier] = runners[2].ask("barrier")
    steps = {threads: typical(each) for threads, each in runs.items()}
    return steps, {threads: median(each) for threads, each in real.items()}, barrier


def worst_steps(steps, barrier, count):
    """The operations that lose most against a perfect share of their time on one thread."""
    lost = Counter()
    for one, many in zip(steps[1], steps[EXPLAINED], strict=True):
        lost[one.operation] += step_seconds(many, EXPLAINED, barrier) - one.alone / EXPLAINED
    return [f"{operation}: {seconds * 1e3:.2f}" for operation, seconds in lost.most_common(count)]


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("models", nargs="*", metavar="MODEL", default=DEFAULT_MODELS)
    parser.add_argument("--rounds", type=compare.positive, default=7, help="runs of each (7)")
    parser.add_argument("--losses", type=compare.positive, default=2, help="steps to list (2)")
    arguments = parser.parse_args(argv)
    rows = [
        [
            "Model",
            *(f"{threads} thread{'s' * (threads > 1)}, ms: real; simulated" for threads in CHECKED),
            *(f"Simulated efficiency on {threads}" for threads in SIMULATED),
        ]
    ]
    losses = [["Model", "Barrier for two, µs", f"Most ms lost on {EXPLAINED}, simulated"]]
    for model in arguments.models:
        try:
            with tempfile.TemporaryDirectory() as folder:
                steps, real, barrier = record(model, Path(folder), arguments.rounds)
        except Unavailable as error:
            print(f"{model}: skipped: {error}", file=sys.stderr)
            continue
        except BenchError as error:
            print(f"{model}: {error}", file=sys.stderr)
            return 1
        seconds = {n: sum(step_seconds(step, n, barrier) for step in steps[n]) for n in steps}
        name = Path(model).name
        rows.append(
            [
                name,
                *(f"{real[n] * 1e3:.3g}; {seconds[n] * 1e3:.3g}" for n in CHECKED),
                *(f"{seconds[1] / n / seconds[n]:.0%}" for n in SIMULATED),
            ]
        )
        worst = worst_steps(steps, barrier, arguments.losses)
        losses.append([name, f"{barrier * 1e6:.2f}", "; ".join(worst)])
    print(f"{table(rows)}\n\n{table(losses)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
