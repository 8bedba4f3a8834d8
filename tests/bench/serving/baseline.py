"""This server against another build of it, in alternating rounds."""

import contextlib

import numpy as np

from tests.bench.serving.harness import race, rates, report
from tests.bench.serving.overload import workloads
from tests.e2e import generated_models
from tests.e2e.server_process import ServerProcess, wait_until


def trivial(folder):
    model = generated_models.relu(folder / "relu")
    return workloads.tensors(folder, "relu", model / "model.onnx", x=np.ones((1, 16), np.float32))


def full_pictures(folder):
    return workloads.pictures(folder, jpeg_downscale=False)


# With the deadline of their floods.
WORKLOADS = {
    "A trivial model": (trivial, None),
    "small": (workloads.small, 0.1),
    "mobilenet-v2": (workloads.mobilenet, 0.2),
    "resnet-50": (workloads.resnet, 0.5),
    "pictures": (full_pictures, 0.3),
}


def measure(folder, arguments):
    if not arguments.baseline:
        print("  Skipped: needs --baseline")
        return
    for name, (make_workload, deadline) in WORKLOADS.items():
        if workload := make_workload(folder):
            print(f"  {name}: this server's rate, against the baseline's")
            compare(workload, deadline, arguments)


def compare(workload, deadline, arguments):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(ServerProcess(workload.model, **options))
            for options in ({}, {"program": arguments.baseline})
        ]

        def contest(name, turns):
            ours, theirs = race(turns, arguments.rounds, arguments.seconds)
            report(f"  {name}", 100 * rates(ours) / rates(theirs), "%")

        loads = [workload.load_for(server) for server in servers]
        capacity = np.mean([load(arguments.seconds).rate for load in loads])
        contest("One client", [workload.load_for(server, clients=1) for server in servers])
        contest("Saturated", loads)
        for factor in (3, 10) if deadline else ():
            floods = [
                flooding(server, load, factor * capacity, deadline)
                for server, load in zip(servers, loads, strict=True)
            ]
            contest(f"On time at {factor}x", floods)


def flooding(server, load, rate, deadline):
    def flood(seconds):
        result = load.flood(rate, seconds, deadline)
        wait_until(lambda: server.metric("inferry_queue_depth") == 0)
        return result

    return flood
