"""Times the embedding of texts through inferry-server on loopback, beside its peers."""

import argparse
import signal
import sys

from huggingface_hub.utils import disable_progress_bars

from tests.bench.serving.harness import run_parts
from tests.bench.text import contest

PARTS = {"minilm": contest.minilm, "latency": contest.latency, "base": contest.base}
MAX_TEXTS = 4096


def parse_arguments(argv):
    parser = argparse.ArgumentParser(prog="python -m tests.bench.text", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument(
        "--only",
        type=lambda names: names.split(","),
        default=contest.CONTESTANTS,
        metavar="NAME,...",
        help=f"{', '.join(contest.CONTESTANTS)} (all)",
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes (5)")
    parser.add_argument("--texts", type=int, default=128, help="texts in a turn (128)")
    arguments = parser.parse_args(argv)
    if not set(arguments.parts) <= set(PARTS):
        parser.error(f"a PART is one of {', '.join(PARTS)}")
    if not set(arguments.only) <= set(contest.CONTESTANTS):
        parser.error(f"--only takes some of {', '.join(contest.CONTESTANTS)}")
    if arguments.rounds < 1 or not 1 <= arguments.texts <= MAX_TEXTS:
        parser.error(f"--rounds is at least 1, and --texts is from 1 to {MAX_TEXTS}")
    return arguments


def main(argv=None):
    disable_progress_bars()
    return run_parts(PARTS, parse_arguments(argv))


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers stop too.
    sys.exit(main())
