"""Times inferry-server past its capacity, on loopback. docs/performance.md has the method."""

import argparse
import signal
import subprocess
import sys
from functools import partial

from tests.bench.serving.harness import WIRE, run_parts
from tests.bench.serving.overload import floods, sizing, workloads
from tests.e2e.server_process import BIN

PARTS = {
    "small": partial(floods.with_deadlines, workloads.small, 0.1),
    "mobilenet-v2": partial(floods.with_deadlines, workloads.mobilenet, 0.2),
    "resnet-50": partial(floods.with_deadlines, workloads.resnet, 0.5),
    "pictures": partial(floods.with_deadlines, workloads.pictures, 0.3),
    "no-deadline": partial(floods.with_deadlines, workloads.resnet, 0, factors=[10]),
    "one-cpu": sizing.one_cpu,
    "many-threads": sizing.many_threads,
    "clients": sizing.many_clients,
}


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        prog="python -m tests.bench.serving.overload", description=__doc__
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each load takes (3)")
    parser.add_argument(
        "--seconds", type=float, default=4, help="the length of a flood; other turns take half (4)"
    )
    parser.add_argument(
        "--memory-budget",
        default="64MiB",
        metavar="SIZE",
        help="the server's in a flood, or '' for its default (64MiB)",
    )
    parser.add_argument("--no-build", action="store_true", help="use the programs as they are")
    arguments = parser.parse_args(argv)
    if not set(arguments.parts) <= set(PARTS):
        parser.error(f"a PART is one of {', '.join(PARTS)}")
    if arguments.rounds < 1 or not 0 < arguments.seconds <= 30:
        parser.error("--rounds is at least 1, and --seconds is above 0 and at most 30")
    return arguments


def main(argv=None):
    arguments = parse_arguments(argv)
    if not arguments.no_build:
        subprocess.check_call(["ninja", "-C", BIN.parent, "inferry-server", WIRE.name])
    return run_parts(PARTS, arguments)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers stop too.
    sys.exit(main())
