"""Times Inferry beside other runtimes on the same files, threads and precision."""

import argparse
import contextlib
import importlib.metadata
import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import numpy as np
import onnx

from tests.bench import losses, results
from tests.bench.contestants import INFERRY, TITLES, BenchError, Contestant, Split
from tests.bench.zoo import ROWS, ZOO, Entry, Unavailable

ORACLE = "onnxruntime"
DEFAULT_PEERS = [ORACLE, "openvino"]
HELD_PEERS = ["openvino"]
AVX2_HELP = "hold Inferry and OpenVINO to AVX2; the other peers cannot be held, and sit out"
MAX_ERROR = 1e-4
TURN_SECONDS = 0.2
TRIAL_ROUNDS = 2
# Larger batches of a heavy network would take minutes.
MAX_BATCH_FLOPS = 150e9


def find_model(name):
    if name in ZOO:
        return ZOO[name]
    if Path(name).is_file():
        return Entry("", lambda: onnx.load(name))
    raise BenchError(f"expected an ONNX file or one of {', '.join(ZOO)}")


def write_model(model, folder):
    """Returns the inputs.

    Weights are no longer listed among them, since runtimes optimise far less around weights that a
    caller could replace.
    """
    weights = {tensor.name for tensor in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in weights]
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 4)
    onnx.save(model, folder / "model.onnx")
    ports = {"inputs": inputs, "outputs": model.graph.output}
    names = {role: [port.name for port in group] for role, group in ports.items()}
    (folder / "ports.json").write_text(json.dumps(names))
    return inputs


def shape_of(port, size):
    """An open first size is the batch, and any other is `size`."""
    dims = [max(dim.dim_value, 0) for dim in port.type.tensor_type.shape.dim]
    shape = [fixed or (size if axis else ROWS) for axis, fixed in enumerate(dims)]
    if len(dims) == 4 and not dims[1]:
        shape[1] = 3  # Some exporters leave the colour channels open too.
    return tuple(shape)


def write_inputs(ports, inputs, fill, rows, folder):
    """A shape of integers gets ones, which are valid as masks, tokens and sizes."""
    random = np.random.default_rng(0)
    for index, (port, given) in enumerate(zip(ports, inputs, strict=True)):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        values = given
        if isinstance(given, tuple):
            shape = [rows if size is ROWS else size for size in given]
            values = fill(random, shape) if dtype.kind == "f" else np.ones(shape)
        np.save(folder / f"input{index}x{rows}.npy", values.astype(dtype, order="C"))


def choose_splits(threads, batch):
    """The first is the one for latency."""
    splits = [Split(1, threads, 1), Split(threads, 1, 1)]
    splits += [Split(1, threads, batch), Split(threads, 1, max(1, batch // threads))]
    return list(dict.fromkeys(splits))


def check_agreement(actual, expected):
    """The largest relative L2 error among the outputs."""
    if len(actual) != len(expected):
        raise BenchError(f"outputs number {len(actual)}, not {len(expected)}")
    errors = []
    for index, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        if ours.shape != theirs.shape:
            raise BenchError(f"output {index} has shape {ours.shape}, not {theirs.shape}")
        wide = theirs.astype(np.float64)
        errors.append(np.linalg.norm(ours - wide) / (np.linalg.norm(wide) or 1))
        if not errors[-1] <= MAX_ERROR:
            raise BenchError(f"output {index} is off by {errors[-1]:.1e} relative L2")
    return max(errors)


class Race:
    """The contestants on one model. A peer that fails leaves; Inferry or the oracle ends it."""

    def __init__(self, result, contestants, splits):
        self._result = result
        self._contestants = contestants
        # ncnn has no batch axis.
        self._splits = {
            name: [split for split in splits if name != "ncnn" or split.rows == 1]
            for name in contestants
        }

    def check(self):
        expected = {}
        with self._may_fail(ORACLE):
            for split in self._splits[ORACLE]:
                expected[split] = self._contestants[ORACLE].outputs(split)
        for name in [name for name in self._splits if name != ORACLE]:
            with self._may_fail(name):
                for split in self._splits[name]:
                    error = check_agreement(self._contestants[name].outputs(split), expected[split])
                    if name == INFERRY:
                        self._result.error = max(self._result.error, error)

    def leave_out(self, name):
        self._contestants[name].close()
        del self._splits[name]

    def run(self, rounds, threads):
        """Trials pick each contestant's best split. Only the rounds after them count."""
        _, trials = self._take_turns(min(rounds, TRIAL_ROUNDS))
        for name, (first, *others) in self._splits.items():
            best = sorted(others, key=lambda split, name=name: max(trials[name, split]))[-1:]
            self._splits[name] = [first, *best]

        def measure_peak():
            self._result.peaks += self._contestants[INFERRY].ask("peak", threads, TURN_SECONDS / 2)

        speeds, rates = self._take_turns(rounds, measure_peak)
        for name, splits in self._splits.items():
            best = max(splits, key=lambda split, name=name: median(rates[name, split]))
            score = results.Score(speeds[name, splits[0]], rates[name, best], best)
            self._result.scores[name] = score

    def _take_turns(self, rounds, after_round=lambda: None):
        """For each name and split, each round's 1 / median run, and its rows a second."""
        speeds, rates = defaultdict(list), defaultdict(list)
        for index in range(rounds):
            # Turns that are compared lie next to each other.
            for place in range(max(map(len, self._splits.values()))):
                for name in list(self._splits)[:: -1 if index % 2 else 1]:
                    for split in self._splits[name][place : place + 1]:
                        with self._may_fail(name):
                            seconds, rate = self._contestants[name].time(split, TURN_SECONDS)
                            speeds[name, split].append(1 / seconds)
                            rates[name, split].append(rate)
            after_round()
        return speeds, rates

    @contextlib.contextmanager
    def _may_fail(self, name):
        try:
            yield
        except BenchError as error:
            if name in (INFERRY, ORACLE):
                raise BenchError(f"{TITLES[name]}: {error}") from error
            self._result.faults[name] = str(error)
            self.leave_out(name)


def compare(model, arguments):
    entry = find_model(model)
    result = results.Result(model if model in ZOO else Path(model).stem, entry.task)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports = write_model(entry.load(), folder)
        contestants = {
            name: stack.enter_context(
                contextlib.closing(Contestant(name, folder, arguments.threads, avx2=arguments.avx2))
            )
            for name in dict.fromkeys([INFERRY, ORACLE, *arguments.peers])
        }
        inputs = entry.inputs or [shape_of(port, arguments.size) for port in ports]
        write_inputs(ports, inputs, entry.fill, 1, folder)
        [result.flops] = contestants[INFERRY].ask("profile")
        result.steps = losses.read_steps(folder / "steps.tsv")

        shapes = [given for given in inputs if isinstance(given, tuple)]
        batch = arguments.batch if all(ROWS in shape for shape in shapes) else 1
        while batch > 1 and batch * result.flops > MAX_BATCH_FLOPS:
            batch //= 2
        splits = choose_splits(arguments.threads, batch)
        for rows in {split.rows for split in splits}:
            write_inputs(ports, inputs, entry.fill, rows, folder)
        race = Race(result, contestants, splits)
        race.check()
        if ORACLE not in arguments.peers:
            race.leave_out(ORACLE)
        race.run(arguments.rounds, arguments.threads)
    return result


def describe(peer):
    try:
        return f"{TITLES[peer]} {importlib.metadata.version(peer)}"
    except importlib.metadata.PackageNotFoundError:
        return f"{TITLES[peer]} (not installed: `make bench` installs it)"


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def peer_list(text):
    peers = list(dict.fromkeys([ORACLE, *text.split(",")]))
    known = [name for name in TITLES if name != INFERRY]
    if not set(peers) <= set(known):
        raise argparse.ArgumentTypeError(f"expected some of {','.join(known)}, not {text}")
    return peers


def parse_arguments(argv):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        default=list(ZOO),
        help=f"an ONNX file or one of {', '.join(ZOO)} (all these)",
    )
    for name, default, meaning in [
        ("--threads", len(os.sched_getaffinity(0)), "threads for each runtime"),
        ("--batch", 8, "the largest batch to try, where the first size of each input is open"),
        ("--size", 128, "every other open size, such as a sequence length"),
        ("--rounds", 9, "turns that count for each runtime"),
    ]:
        parser.add_argument(name, type=positive, default=default, help=f"{meaning} ({default})")
    parser.add_argument(
        "--peers",
        type=peer_list,
        default=",".join(DEFAULT_PEERS),
        help="of openvino, mnn and ncnn; onnxruntime always runs (%(default)s)",
    )
    parser.add_argument("--avx2", action="store_true", help=AVX2_HELP)
    for name, meaning in [("--table", "the tables as Markdown"), ("--chart", "a chart as SVG")]:
        parser.add_argument(name, type=Path, metavar="FILE", help=f"write {meaning}")
    arguments = parser.parse_args(argv)
    if arguments.avx2:
        if arguments.peers != DEFAULT_PEERS:
            parser.error("--avx2 takes no --peers: only OpenVINO can be held to AVX2")
        arguments.peers = HELD_PEERS
    for path in filter(None, [arguments.table, arguments.chart]):
        if path.is_dir() or not path.parent.is_dir():
            parser.error(f"cannot write {path}: expected a file in a folder that exists")
    return arguments


def main(argv=None):
    arguments = parse_arguments(argv)
    status = 0
    done = []
    for model in arguments.models:
        print(f"Timing {model}", file=sys.stderr)
        try:
            done.append(compare(model, arguments))
        except Unavailable as error:
            print(f"{model}: skipped: {error}", file=sys.stderr)
        except BenchError as error:
            print(f"{model}: {error}", file=sys.stderr)
            status = 1
    if not done:
        return status
    report = (
        f"{', '.join(map(describe, arguments.peers))}; f32, {arguments.threads} threads, "
        f"{'held to AVX2, ' * arguments.avx2}{arguments.rounds} rounds.\n"
        "Above 1x, Inferry is faster. A split is streams x threads for each x batch.\n\n"
    ) + results.markdown(done, arguments.peers)
    report += losses.markdown(done)
    print(report, end="")
    if arguments.table:
        arguments.table.write_text(report)
    if arguments.chart:
        arguments.chart.write_text(results.chart(done, arguments.peers))
    return status


if __name__ == "__main__":
    sys.exit(main())
