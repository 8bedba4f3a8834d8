"""Runs clang-tidy, remembering by content which files have passed.

A file's key covers its text, every header that it includes, its flags, the configuration and the
tool's version, but not where the checkout lies. Only passes are remembered.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts import tidy_headers
from scripts.tidy_headers import Unit

# The flags are g++'s, and clang does not know them all.
CLANG_TIDY = ["clang-tidy-22", "--quiet", "--extra-arg=-Wno-unknown-warning-option"]
PRECOMPILED_HEADER = re.compile(r" -Winvalid-pch -include .*?cmake_pch\.hxx\"?")
# These change no check, but would keep files from sharing a precompiled header.
CODE_GENERATION = re.compile(r" (-O\d|-pthread|-fno-strict-aliasing)(?= )")
# The build's commands as clang can take them.
DATABASE = Path("build/lint/compile_commands.json")
SCAN_DEPS = ["clang-scan-deps-22", "-format=experimental-full"]


def check(root: Path, files: list[Path], jobs: int) -> bool:
    """Whether `files`, relative to `root`, pass. A header is checked through a source file."""
    units, unchecked = _select(_scan(root, jobs), [root / file for file in files])
    for file in unchecked:
        print(f"{file}: no target compiles it, or its includes are missing", file=sys.stderr)

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "inferry/clang-tidy"
    cache.mkdir(parents=True, exist_ok=True)
    tool = subprocess.check_output([*CLANG_TIDY, "--version"], text=True) + " ".join(CLANG_TIDY)
    marks = {unit: cache / _key(root, unit, tool) for unit in units}
    stale = [unit for unit in units if not marks[unit].exists()]
    print(f"clang-tidy: {len(stale)} to check, {len(units) - len(stale)} unchanged", flush=True)

    with (
        tempfile.TemporaryDirectory(dir=root / DATABASE.parent) as folder,
        ThreadPoolExecutor(jobs) as pool,
    ):
        groups = {Path(folder, f"{i}.pch"): g for i, g in enumerate(tidy_headers.group(stale))}
        list(pool.map(lambda file: tidy_headers.precompile(root, groups[file], file), groups))
        headers = {unit: file for file, members in groups.items() for unit in members}
        passed = list(pool.map(lambda u: _run(root, u, headers.get(u), marks[u]), stale))
    return all(passed) and not unchecked


def _scan(root: Path, jobs: int) -> list[Unit]:
    """The build's own sources. One that cannot be preprocessed is left out."""
    commands = json.loads((root / "build/compile_commands.json").read_text())
    entries = [entry for command in commands for entry in _split_unity(command)]
    ours = {e["file"]: e for e in entries if not Path(e["file"]).is_relative_to(root / "build")}
    for entry in ours.values():
        entry["command"] = CODE_GENERATION.sub("", PRECOMPILED_HEADER.sub("", entry["command"]))
    (root / DATABASE).parent.mkdir(exist_ok=True)
    (root / DATABASE).write_text(json.dumps(list(ours.values())))
    scan = subprocess.run(
        [*SCAN_DEPS, "-j", str(jobs), f"-compilation-database={root / DATABASE}"],
        stdout=subprocess.PIPE,
        check=False,
    )
    return [
        Unit(
            source=Path(scanned["input-file"]),
            command=ours[scanned["input-file"]]["command"],
            reads=frozenset(map(Path, scanned["file-deps"])),
        )
        for unit in json.loads(scan.stdout)["translation-units"]
        for scanned in unit["commands"]
    ]


def _split_unity(entry: dict[str, str]) -> list[dict[str, str]]:
    """One command for each file of a unity build, so that each must include what it uses."""
    unity = Path(entry["file"])
    if unity.parent.name != "Unity":
        return [entry]
    start = entry["command"].rpartition(" -c ")[0]
    return [
        {**entry, "file": file, "command": f"{start} -c {shlex.quote(file)}"}
        for file in tidy_headers.INCLUDE.findall(unity.read_text())
    ]


def _select(units: list[Unit], files: list[Path]) -> tuple[list[Unit], list[Path]]:
    """Units that between them read all of `files`, and the files that no unit reads."""
    chosen = [unit for unit in units if unit.source in files]
    unchecked = []
    for file in files:
        if not any(file in unit.reads for unit in chosen):
            reader = next((unit for unit in units if file in unit.reads), None)
            if reader:
                chosen.append(reader)
            else:
                unchecked.append(file)
    # The slowest go first, so that none runs alone at the end.
    return sorted(chosen, key=lambda unit: -len(unit.reads)), unchecked


@functools.cache
def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _key(root: Path, unit: Unit, tool: str) -> str:
    folders = [folder for folder in unit.source.parents if folder.is_relative_to(root)]
    configs = [config for folder in folders if (config := folder / ".clang-tidy").exists()]
    lines = [tool, unit.command, *(f"{file} {_digest(file)}" for file in [*configs, *unit.reads])]
    portable = sorted(line.replace(str(root), "") for line in lines)
    return hashlib.sha256("\n".join(portable).encode()).hexdigest()


def _run(root: Path, unit: Unit, headers: Path | None, mark: Path) -> bool:
    precompiled = ["--extra-arg=-include-pch", f"--extra-arg={headers}"] if headers else []
    start = time.monotonic()
    result = subprocess.run(
        [*CLANG_TIDY, *precompiled, "-p", root / DATABASE.parent, unit.source],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    passed = result.returncode == 0
    if passed:
        mark.touch()
    timing = f"{time.monotonic() - start:5.1f} s  {unit.source.relative_to(root)}"
    print(timing if passed else f"{timing}\n{result.stdout}", flush=True)
    return passed
