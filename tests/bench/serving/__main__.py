"""Times inferry-server on loopback. docs/performance.md has the method."""

import argparse
import signal
import subprocess
import sys
from functools import partial

from tests.bench.serving import analyzer, baseline, loading, pictures, sharing, tensors, tracing
from tests.bench.serving.harness import ENGINE, WIRE, run_parts
from tests.e2e.server_process import BIN

PARTS = {
    "pictures": pictures.measure,
    "tracing": tracing.measure,
    "round-trip": tensors.round_trip,
    "resnet-50": partial(tensors.saturation, "resnet-50", with_engine=True),
    "mobilenet-v2": partial(tensors.saturation, "mobilenet-v2"),
    "minilm": tensors.lengths,
    "perf-analyzer": analyzer.measure,
    "loading": loading.measure,
    "behind-detr": sharing.behind_detr,
    "behind-texts": sharing.behind_texts,
    "abandoned": sharing.abandoned,
    **{
        f"baseline-{name}": partial(baseline.against, part) for name, part in baseline.PARTS.items()
    },
}


def parse_arguments(argv):
    parser = argparse.ArgumentParser(prog="python -m tests.bench.serving", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes (5)")
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of a turn (1.5)")
    parser.add_argument("--minilm", metavar="FILE", help="its ONNX file (default: download it)")
    parser.add_argument("--baseline", metavar="FILE", help="another inferry-server to compare with")
    parser.add_argument("--no-build", action="store_true", help="use the programs as they are")
    arguments = parser.parse_args(argv)
    if "baseline" in arguments.parts:
        arguments.parts.remove("baseline")
        arguments.parts += [name for name in PARTS if name.startswith("baseline-")]
    if not set(arguments.parts) <= set(PARTS):
        parser.error(f"a PART is one of {', '.join(PARTS)}")
    if arguments.rounds < 1 or not 0 < arguments.seconds <= 30:
        parser.error("--rounds is at least 1, and --seconds is above 0 and at most 30")
    return arguments


def main(argv=None):
    arguments = parse_arguments(argv)
    if not arguments.no_build:
        subprocess.check_call(["ninja", "-C", BIN.parent, "inferry-server", WIRE.name, ENGINE.name])
    return run_parts(PARTS, arguments)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers stop too.
    sys.exit(main())
