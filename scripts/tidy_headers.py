"""Precompiles libraries' headers for clang-tidy, which otherwise spends most of its time on them.

No check is lost. The project's own headers are never precompiled, and a file gets only headers
that it reads anyway, so a missing include is still an error.
"""

import functools
import re
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

# clang-tidy defines __clang_analyzer__, and so must its precompiled header.
CLANG = ["clang++-22", "-w", "-fpch-instantiate-templates", "-Xclang", "-setup-static-analyzer"]
INCLUDE = re.compile(r'^#include [<"](.+)[>"]', re.MULTILINE)
# Headers that mean the same wherever they are included, as Highway's and zlib's do not.
PLAIN = re.compile(
    r"\w+|(absl|boost|CLI|gmock|google|grpcpp|gtest|nlohmann|onnx|spdlog)/.+|.+\.pb\.h"
)
# Files that read the same of these share a precompiled header. The costliest come first.
LANDMARKS = [
    "gtest/gtest.h",
    "boost/asio/io_context.hpp",
    "grpcpp/completion_queue.h",
    "google/protobuf/message.h",
    "nlohmann/json.hpp",
    "gmock/gmock.h",
    "absl/status/statusor.h",
    "filesystem",
    "chrono",
    "absl/strings/str_cat.h",
]
# Precompiling takes about as long as parsing twice.
SMALLEST_GROUP = 4


@dataclass(frozen=True)
class Unit:
    """A source file as the compiler sees it."""

    source: Path
    command: str
    reads: frozenset[Path]  # The source and all that it includes.


def group(units: list[Unit]) -> list[list[Unit]]:
    """Units that can share a precompiled header. Those with too few like them are in no group."""
    groups = []
    for count in range(len(LANDMARKS), 0, -1):
        alike = defaultdict(list)
        for unit in units:
            dialect = [flag for flag in _flags(unit) if flag.startswith(("-f", "-m", "-std"))]
            landmarks = [name for name in LANDMARKS[:count] if _reads(unit, name)]
            alike[(*dialect, *landmarks)].append(unit)
        groups += [members for members in alike.values() if len(members) >= SMALLEST_GROUP]
        units = [u for members in alike.values() if len(members) < SMALLEST_GROUP for u in members]
    return groups


def precompile(root: Path, members: list[Unit], output: Path) -> None:
    """Writes to `output` the libraries' headers that every member reads."""
    ours = {
        file
        for unit in members
        for file in unit.reads
        if file.is_relative_to(root) and not file.is_relative_to(root / "build")
    }
    names = {name for file in ours for name in _includes(file) if PLAIN.fullmatch(name)}
    common = [name for name in sorted(names) if all(_reads(unit, name) for unit in members)]
    header = output.with_suffix(".h")
    header.write_text("".join(f"#include <{name}>\n" for name in common))
    shared = set.intersection(*(set(_flags(unit)) for unit in members))
    flags = [flag for flag in _flags(members[0]) if flag in shared or not flag.startswith("-D")]
    subprocess.run([*CLANG, *flags, "-xc++-header", header, "-o", output], check=True)


@functools.cache
def _flags(unit: Unit) -> list[str]:
    words = shlex.split(unit.command)
    return words[1 : words.index("-o")]


@functools.cache
def _includes(file: Path) -> Iterable[str]:
    return INCLUDE.findall(file.read_text())


def _reads(unit: Unit, name: str) -> bool:
    return name in _include_names(unit)


@functools.cache
def _include_names(unit: Unit) -> frozenset[str]:
    return frozenset(map(_include_name, unit.reads))


@functools.cache
def _include_name(file: Path) -> str:
    """What follows the folder in which the compiler looks."""
    return re.sub(r".*/(include(/c\+\+/\d+)?|generated)/", "", str(file))
