"""A server with one CPU, one with far more threads than cores, and one with many clients."""

import contextlib
import os
import re
from pathlib import Path

import numpy as np

from tests.bench.serving.harness import race, rates, report
from tests.bench.serving.overload import workloads
from tests.bench.serving.overload.watch import forget_peak
from tests.bench.serving.tensors import CLIENTS, MB, memory
from tests.e2e.server_process import ServerProcess

CGROUPS = Path("/sys/fs/cgroup")


@contextlib.contextmanager
def pinned(cpus):
    """Programs that start meanwhile keep these CPUs."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


@contextlib.contextmanager
def server_with_quota(model):
    """A server in a new cgroup below this process's own. Raises OSError where none can be made."""
    groups = Path("/proc/self/cgroup").read_text()
    if version_1 := re.search(r"[:,]cpu(?:,\w+)*:/(.*)", groups):
        own, limit = CGROUPS / "cpu" / version_1[1], "cpu.cfs_quota_us"
    else:
        own, limit = CGROUPS / groups.partition("0::/")[2].strip(), "cpu.max"
    group = own / f"inferry-bench-{os.getpid()}"
    with contextlib.ExitStack() as stack:
        group.mkdir()
        stack.callback(group.rmdir)
        (group / limit).write_text("100000")  # Microseconds: the whole default period.
        (group / "cgroup.procs").write_text(str(os.getpid()))
        try:
            server = stack.enter_context(ServerProcess(model))
        finally:
            (own / "cgroup.procs").write_text(str(os.getpid()))
        yield server


def one_cpu(folder, arguments):
    workload, last_cpu = workloads.mobilenet(folder), max(os.sched_getaffinity(0))
    with contextlib.ExitStack() as stack:
        single = stack.enter_context(ServerProcess(workload.model, "--threads", 1))
        with pinned({last_cpu}):
            servers = {"affinity": stack.enter_context(ServerProcess(workload.model))}
        try:
            servers["a cgroup quota"] = stack.enter_context(server_with_quota(workload.model))
        except OSError as error:
            print(f"  Skipped the cgroup quota: {error}")
        loads = [workload.load_for(server) for server in (single, *servers.values())]
        # The generator must not take the one CPU that the server has.
        stack.enter_context(pinned(os.sched_getaffinity(0) - {last_cpu} or {last_cpu}))
        race(loads, 1, arguments.seconds / 4)
        free, *confined = map(rates, race(loads, arguments.rounds, arguments.seconds / 2))
        report("MobileNetV2 with --threads 1, free to use every CPU", free, "a second")
        for (name, server), own in zip(servers.items(), confined, strict=True):
            threads = int(server.wait_for_log(r", threads (\d+)")[1])
            report(f"Threads that it picks with one CPU by {name}", threads, digits=0)
            report("  Its throughput, against --threads 1", 100 * own / free, "%")


def many_threads(folder, arguments):
    workload, threads = workloads.mobilenet(folder), min(32 * len(os.sched_getaffinity(0)), 1024)
    with (
        ServerProcess(workload.model) as usual,
        ServerProcess(workload.model, "--threads", threads) as crowded,
    ):
        for clients in (1, threads):
            loads = [workload.load_for(each, clients, True) for each in (usual, crowded)]
            race(loads, 1, arguments.seconds / 4)
            default, own = map(rates, race(loads, arguments.rounds, arguments.seconds / 2))
            title = f"MobileNetV2 with --threads {threads} for {clients}, against the default"
            report(title, 100 * own / default, "%")


def many_clients(folder, arguments):
    workload, counts = workloads.mobilenet(folder), (CLIENTS, 10 * CLIENTS)
    with ServerProcess(workload.model) as few, ServerProcess(workload.model) as many:
        loads, idle = [], []
        for server, count in zip((few, many), counts, strict=True):
            loads.append(workload.load_for(server, count, own_connections=True))
            idle.append(memory(server, "VmRSS"))
            forget_peak(server)
        results = race(loads, arguments.rounds, arguments.seconds / 2)
        added = np.subtract([memory(server, "VmHWM") for server in (few, many)], idle)
    for count, own, peak in zip(counts, results, added, strict=True):
        report(f"MobileNetV2 for {count} clients, each with a connection", rates(own), "a second")
        report("  Median latency", [result.latency * 1e3 for result in own], "ms")
        report("  Peak memory above idle", peak / MB, "MB")
    usual, tenfold = map(rates, results)
    report("Time for each answer, at ten times the clients", usual / tenfold, "x", 2)
    report("Memory above idle, at ten times the clients", added[1] / added[0], "x", 2)
