"""Estimates with llvm-mca how near the inner loops of build/arm64 come to each core's peak.

Nothing is run. The model has no caches, so these are upper bounds.
"""

import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

OBJECTS = Path("build/arm64/engine/backends/cpu/CMakeFiles/inferry_cpu.dir")
ROUNDS = 200
TARGET = 0.85


@dataclass(frozen=True)
class Loop:
    title: str
    file: str
    function: str  # A part of its name.
    multiply: str  # The instruction that does the work.
    cores: tuple[str, ...]


N1, V2 = "neoverse-n1", "neoverse-v2"
LOOPS = (
    Loop(
        "f32", "simd/panel", "N_NEON::(anonymous namespace)::MultiplyTiles<6, 4>", "fmla", (N1, V2)
    ),
    Loop("int8, dot product", "neon/level_tiles", "DotProduct, 6, 4>", "sdot", (N1, V2)),
    Loop("int8, i8mm", "neon/level_tiles", "I8mm, 6, 4>", "usmmla", (V2,)),
    Loop("bf16", "neon/half_tiles", "BF16Blocks, 6, 4>", "bfmmla", (V2,)),
    Loop("f16", "neon/half_tiles", "F16Sums<6, 4>", "fmlal", (V2,)),
)


def instructions_of(loop: Loop) -> list[str]:
    """The innermost loop with the most multiplications, less its branch."""
    listing = subprocess.check_output(
        ["aarch64-linux-gnu-objdump", "-dC", "--no-show-raw-insn", OBJECTS / f"{loop.file}.cc.o"],
        text=True,
    )
    function = next(part for part in listing.split("\n\n") if loop.function in part.split("\n")[0])
    lines = re.findall(r"^ *(\w+):\t(.*?)(?:\s*(?://|<).*)?$", function, re.MULTILINE)
    addresses = [address for address, _ in lines]
    bodies = []
    start = 0
    for end, (_, text) in enumerate(lines):
        if branch := re.match(r"(?:b|b\.\w+|[ct]bn?z)\s.*?(\w+)$", text):
            if branch[1] in addresses[start:end]:
                bodies.append([text for _, text in lines[addresses.index(branch[1]) : end]])
            start = end + 1
    return max(bodies, key=lambda body: sum(line.startswith(loop.multiply) for line in body))


def cycles_of(instructions: list[str], core: str) -> tuple[float, float]:
    """Of one round: as simulated, and as the core's pipelines alone would allow."""
    report = subprocess.check_output(
        ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={core}", f"-iterations={ROUNDS}"],
        input="\n".join(["0:", *instructions, "b.ne 0b"]),
        text=True,
    )
    total, least = re.findall(r"(?:Total Cycles|Block RThroughput): *(\S+)", report)
    return int(total) / ROUNDS, float(least)


def main() -> int:
    shortfalls = 0
    for loop in LOOPS:
        body = instructions_of(loop)
        multiplies = [line for line in body if line.startswith(loop.multiply)]
        for core in loop.cores:
            peak, cycles = cycles_of(multiplies, core)[1], cycles_of(body, core)[0]
            shortfalls += peak / cycles < TARGET
            print(
                f"{loop.title:18} {core}: {len(multiplies)} of {len(body) + 1} instructions "
                f"multiply, {len(multiplies) / cycles:.2f} a cycle, {peak / cycles:.0%} of the peak"
            )
    return 1 if shortfalls else 0


if __name__ == "__main__":
    sys.exit(main())
