"""This server against another build of it, in alternating rounds. Above 100% is better."""

import contextlib
import time
from functools import partial

import numpy as np

from tests.bench.serving import analyzer, loading
from tests.bench.serving.harness import race, rates, report
from tests.bench.serving.overload import workloads
from tests.bench.serving.tensors import CLIENTS, SHORT_LENGTH, memory, minilm_file, sentence
from tests.e2e import generated_models, wire
from tests.e2e.server_process import ServerProcess, wait_until
from tests.e2e.triton_calls import PROTOCOLS


@contextlib.contextmanager
def both(arguments, *flags):
    with ServerProcess(*flags) as ours, ServerProcess(*flags, program=arguments.baseline) as theirs:
        yield ours, theirs


def trivial(folder):
    model = generated_models.relu(folder / "relu")
    return workloads.tensors(folder, "relu", model / "model.onnx", x=np.ones((1, 16), np.float32))


def flooding(server, load, rate, deadline):
    def flood(seconds):
        result = load.flood(rate, seconds, deadline)
        wait_until(lambda: server.metric("inferry_queue_depth") == 0)
        return result

    return flood


def throughput(make_workload, floods, folder, arguments):
    """Each of `floods` is a multiple of the capacity and a deadline."""
    if not (workload := make_workload(folder)):
        return

    def contest(name, turns):
        ours, theirs = race(turns, arguments.rounds, arguments.seconds)
        report(name, 100 * rates(ours) / rates(theirs), "%")

    with both(arguments, workload.model) as servers:
        loads = [workload.load_for(server) for server in servers]
        capacity = np.mean([load(arguments.seconds).rate for load in loads])
        contest("One client", [workload.load_for(server, clients=1) for server in servers])
        contest("Saturated", loads)
        for factor, deadline in floods:
            turns = [
                flooding(server, load, factor * capacity, deadline)
                for server, load in zip(servers, loads, strict=True)
            ]
            contest(f"On time at {factor}x{'' if deadline else ', with no deadline'}", turns)


def sizing(folder, arguments):
    workload = workloads.mobilenet(folder)
    for name, flags, clients in [
        ("One thread", ["--threads", 1], [CLIENTS]),
        ("Ten times the clients", [], [10 * CLIENTS, True]),
    ]:
        shares = []
        # Two processes of one build differ by up to 3% for as long as they live.
        for _ in range(0, arguments.rounds, 2):
            with both(arguments, workload.model, *flags) as servers:
                loads = [workload.load_for(server, *clients) for server in servers]
                race(loads, 1, arguments.seconds)
                ours, theirs = map(rates, race(loads, 2, arguments.seconds))
            shares.extend(100 * ours / theirs)
        report(name, shares, "%")


def under_perf_analyzer(folder, arguments):
    with both(arguments, generated_models.relu(folder / "relu")) as servers:
        for protocol in PROTOCOLS:
            loads = [analyzer.checked_load(protocol, server, "relu") for server in servers]
            ours, theirs = map(np.array, race(loads, arguments.rounds, arguments.seconds))
            report(protocol, 100 * ours / theirs, "%")


def report_costs(name, ours, theirs):
    report(name, 100 * np.array(theirs) / np.array(ours), "%")


def fresh_servers(arguments, path, use):
    """What `use` gives for a new server of each build, in each round."""

    def turn(program, _seconds):
        start = time.monotonic()
        with ServerProcess(path, program=program) as server:
            return use(server, time.monotonic() - start)

    return race([partial(turn, each) for each in (None, arguments.baseline)], arguments.rounds, 0)


def loads(folder, arguments):
    with both(arguments, *loading.write_models(folder)) as servers:
        tails = [partial(loading.tail_while_loading, server) for server in servers]
        report_costs("p99 during loads", *race(tails, arguments.rounds, 2 * arguments.seconds))
    ours, theirs = np.array(
        fresh_servers(
            arguments,
            folder / "resnet-50",
            lambda server, seconds: (seconds, memory(server, "VmRSS"), memory(server, "VmHWM")),
        )
    )
    for i, name in enumerate(["Time to ready", "Resident when ready", "Resident at the peak"]):
        report_costs(name, ours[:, i], theirs[:, i])


def new_lengths(folder, arguments):
    def seconds_for_all(server, _):
        random, start = np.random.default_rng(0), time.monotonic()
        for length in random.permutation(SHORT_LENGTH) + 1:
            request = wire.predict_request("minilm", **sentence(random, length))
            wire.predictor(server).Predict(request)
        return time.monotonic() - start

    (folder / "minilm.onnx").symlink_to(minilm_file(arguments))
    name = f"Lengths 1 to {SHORT_LENGTH}, each once"
    report_costs(name, *fresh_servers(arguments, folder / "minilm.onnx", seconds_for_all))


def against(part, folder, arguments):
    if arguments.baseline:
        part(folder, arguments)
    else:
        print("  Skipped: needs --baseline")


def with_floods(make_workload, deadline, *more):
    return partial(throughput, make_workload, [(3, deadline), (10, deadline), *more])


PARTS = {
    "trivial": partial(throughput, trivial, []),
    "perf-analyzer": under_perf_analyzer,
    "small": with_floods(workloads.small, 0.1),
    "mobilenet-v2": with_floods(workloads.mobilenet, 0.2),
    "resnet-50": with_floods(workloads.resnet, 0.5, (10, 0)),
    "pictures": with_floods(partial(workloads.pictures, jpeg_downscale=False), 0.3),
    "sizing": sizing,
    "loading": loads,
    "minilm": new_lengths,
}
