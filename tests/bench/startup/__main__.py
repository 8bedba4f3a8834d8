"""Times starts and measures their memory, beside ONNX Runtime and OpenVINO; serves many models."""

import argparse
import sys

from tests.bench.serving.harness import run_parts
from tests.bench.startup import many, starts

PARTS = {
    "start": starts.first_answer,
    "memory": starts.memory,
    "speed": starts.speed,
    "growth": starts.growth,
    "idle": many.idle,
    "thousand": many.thousand,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.startup", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each side takes (5)")
    parser.add_argument("--seconds", type=float, default=60, help="of the skewed traffic (60)")
    arguments = parser.parse_args()
    if not set(arguments.parts) <= set(PARTS) or arguments.rounds < 1:
        parser.error(f"a PART is one of {', '.join(PARTS)}, and --rounds is at least 1")
    return run_parts(PARTS, arguments)


if __name__ == "__main__":
    sys.exit(main())
