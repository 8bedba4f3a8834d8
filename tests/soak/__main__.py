"""Keeps a server on loopback under mixed and unruly traffic, and checks every answer."""

import argparse
import collections
import contextlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from pathlib import Path

from tests.e2e.memory_cgroup import NoCgroupError
from tests.e2e.repositories import EXPLICIT, process_status
from tests.e2e.server_process import ServerProcess, wait_until
from tests.soak import tight_memory, whole_jobs
from tests.soak.cases import Cases, write_models
from tests.soak.traffic import Operator, Visitor

VISITORS = 6
WARM_UP = 0.25  # The share of the run.
# The share of the run whose mean memory stands for each end. From second to second it swings by
# several percent, as the heap takes and returns the large replies.
WINDOW = 0.15
TICK = 0.05


def parse_arguments(argv):
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="the length of the run (20)")
    parser.add_argument(
        "--memory-minutes",
        type=float,
        default=5,
        help="of loads and large requests in a cgroup (5)",
    )
    parser.add_argument("--cores", type=float, default=1, help="for server and clients in all (1)")
    parser.add_argument("--seed", type=int, default=0, help="of the requests (0)")
    parser.add_argument(
        "--max-growth",
        type=float,
        default=2,
        metavar="PERCENT",
        help="of resident memory after the first quarter; a short run needs more (2)",
    )
    arguments = parser.parse_args(argv)
    parts = [arguments.minutes, arguments.memory_minutes]
    if not (min(parts) >= 0 and 0 < sum(parts) <= 24 * 60):
        parser.error("the minutes are 0 or more each, and in all above 0 and at most a day")
    if not (arguments.cores > 0 and arguments.seed >= 0):
        parser.error("--cores is above 0, and --seed 0 or more")
    return arguments


class Soak:
    """Runs each client on a thread, and holds them back whenever they are over their cores."""

    def __init__(self, server, clients):
        self._server, self._clients = server, clients
        self._go, self._done = threading.Event(), threading.Event()
        self.faults = []
        # (the share of the run that has passed, kB). Not the pages of files, which the system may
        # drop at any time, and so hide a leak.
        self.resident = []

    def run(self, seconds, cores):
        """Returns the cores that it took."""
        threads = [threading.Thread(target=self._serve, args=[each]) for each in self._clients]
        start, first = time.monotonic(), self._processor_seconds()
        for thread in threads:
            thread.start()
        try:
            debt, last_time, last_used, reports = 0, start, first, 0
            while (now := time.monotonic()) < start + seconds and not self._done.wait(TICK):
                assert self._server.process.poll() is None, "the server crashed"
                used = self._processor_seconds()
                debt = max(0, debt + used - last_used - cores * (now - last_time))
                last_time, last_used = now, used
                (self._go.clear if debt > 0 else self._go.set)()
                self.resident.append(((now - start) / seconds, self._status("RssAnon")))
                if now - start > 30 * (reports + 1):
                    reports += 1
                    self._report(now - start)
            return (last_used - first) / max(last_time - start, TICK)
        finally:
            self._done.set()
            self._go.set()
            for thread in threads:
                thread.join()

    def tally(self):
        # Copying a dict is atomic, as iterating over one is not.
        copies = (collections.Counter(dict(client.tally)) for client in self._clients)
        return sum(copies, collections.Counter())

    def _serve(self, client):
        """Takes every step at least once, however short the run."""
        with contextlib.closing(client):
            try:
                while not self._done.is_set():
                    for step in client.shuffled_steps():
                        self._go.wait()
                        if not self.faults:
                            step()
            except Exception:
                self.faults.append(traceback.format_exc())
                self._done.set()

    def _status(self, field):
        return process_status(self._server, field)

    def _processor_seconds(self):
        fields = Path(f"/proc/{self._server.process.pid}/stat").read_text().rpartition(")")[2]
        ticks = sum(map(int, fields.split()[11:13]))
        return ticks / os.sysconf("SC_CLK_TCK") + time.process_time()

    def _report(self, elapsed):
        resident = statistics.fmean(kb for _, kb in self.resident[-500:])
        plans, other = (
            self._server.metric("inferry_memory_used_bytes", kind=kind) / 2**20
            for kind in ["plans", "other"]
        )
        print(
            f"{elapsed / 60:5.1f} min  {self.tally().total():9} calls  "
            f"resident {resident / 1024:6.1f} MiB, of which plans {plans:5.1f} "
            f"and unreserved {other:5.1f}  "
            f"{self._status('Threads')} threads",
            flush=True,
        )


def memory_at_ends(resident):
    """The means just after the warm-up and at the end."""
    count = max(1, int(WINDOW * len(resident)))
    warm = [kb for share, kb in resident if share >= WARM_UP] or [resident[-1][1]]
    return statistics.fmean(warm[:count]), statistics.fmean(warm[-count:])


def open_files(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def check_at_rest(server, files_before):
    """What a call that nobody finished would leave behind."""
    gauges = ["inferry_queue_depth", "inferry_open_sequences", "inferry_memory_budget_used_bytes"]

    def leftovers():
        left = {name: server.metric(name) for name in gauges}
        # The scrape's own connection may still be open, and gRPC opens a few files on first use.
        left["open files"] = max(0, open_files(server) - files_before - 8)
        return {name: count for name, count in left.items() if count}

    try:
        wait_until(lambda: not leftovers())
    except AssertionError:
        raise AssertionError(f"with no client left, the server holds {leftovers()}") from None


def soak(repository, arguments):
    write_models(repository)
    cases = Cases(repository)
    whole_jobs.write_models(repository)
    flags = ["--model-repository", repository, *EXPLICIT, "--load-model", "*", "--threads", 2]
    with ServerProcess(*flags) as server:  # Which also checks that it stops cleanly.
        files = open_files(server)
        visitors = [Visitor(server, cases, [arguments.seed, i]) for i in range(VISITORS)]
        visitors += [whole_jobs.JobVisitor(server, [arguments.seed, VISITORS + i]) for i in (0, 1)]
        operators = [kind(server, repository) for kind in (Operator, whole_jobs.JobOperator)]
        run = Soak(server, [*visitors, *operators])
        cores = run.run(60 * arguments.minutes, arguments.cores)
        for (kind, end), count in sorted(run.tally().items()):
            print(f"  {kind:<18}{end:<22}{count:>9}")
        print(f"{run.tally().total()} calls in all, on {cores:.2f} cores.")
        assert not run.faults, "\n".join([*run.faults, "The log ends:", server.log()[-2000:]])
        check_at_rest(server, files)
    first, last = memory_at_ends(run.resident)
    growth = 100 * (last / first - 1)
    print(
        f"Resident memory: {first / 1024:.1f} MiB after warm-up, "
        f"{last / 1024:.1f} MiB at the end ({growth:+.2f}%)."
    )
    assert growth < arguments.max_growth, f"memory grew by {arguments.max_growth:g}% or more"


def main(argv=None):
    arguments = parse_arguments(argv)
    with tempfile.TemporaryDirectory() as folder:
        try:
            if arguments.minutes > 0:
                soak(Path(folder, "mixed"), arguments)
            if arguments.memory_minutes > 0:
                tight_memory.soak(Path(folder, "large"), arguments.memory_minutes, arguments.seed)
        except NoCgroupError as error:
            print(f"SKIPPED: the server was NOT tried under a memory limit: {error}")
        except (AssertionError, subprocess.TimeoutExpired) as error:
            print(f"FAILED: {str(error)[-10_000:]}", file=sys.stderr)
            return 1
    print("Passed: no crash, hang, wrong answer or unanswered call.")
    return 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the server stops too.
    sys.exit(main())
