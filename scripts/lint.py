"""Checks or formats the C++, Java, JavaScript and Python code in the named files and folders."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from scripts import tidy

ROOT = Path(__file__).resolve().parent.parent
CLANG_FORMAT = ["clang-format-19"]
BIOME = ["build/biome/bin/biome"]
RUFF = [sys.executable, "-m", "ruff"]
MYPY = [sys.executable, "-m", "mypy"]


def list_files(paths: list[Path]) -> list[Path]:
    """The files at or below `paths` that git does not ignore, relative to the root."""
    names = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *paths],
        text=True,
    )
    return sorted({Path(name) for name in names.split("\0") if Path(name).is_file()})


def compilable(files: list[Path]) -> list[Path]:
    """Leaves out the CUDA driver and its tests if the build found no toolkit."""
    if "/gpu/cuda/" in Path("build/compile_commands.json").read_text():
        return files
    return [file for file in files if "cuda" not in file.parts]


def run(command: list[str], files: list[Path]) -> bool:
    """Whether `command` accepts `files`. With none, the tools would take the whole tree."""
    return not files or subprocess.run([*command, *files], check=False).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, default=[ROOT], metavar="PATH")
    parser.add_argument("--format", action="store_true", help="rewrite files; check nothing")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    paths = [path.resolve() for path in arguments.paths]
    for path in paths:
        if not path.exists():
            parser.error(f"no such file or folder: {path}")

    os.chdir(ROOT)
    files = list_files(paths)
    cpp = [file for file in files if file.suffix in (".cc", ".h")]
    java = [file for file in files if file.suffix == ".java"]
    javascript = [file for file in files if file.suffix == ".js"]
    python = [file for file in files if file.suffix == ".py"]
    typed = [file for file in python if file.parts[0] != "tests" and "_pb2" not in file.name]

    if arguments.format:
        passed = {
            "clang-format": run([*CLANG_FORMAT, "-i"], cpp + java),
            "biome": run([*BIOME, "format", "--write"], javascript),
            "ruff check": run([*RUFF, "check", "--quiet", "--select=I", "--fix"], python),
            "ruff format": run([*RUFF, "format", "--quiet"], python),
        }
    else:
        passed = {
            "clang-format": run([*CLANG_FORMAT, "--dry-run", "--Werror"], cpp + java),
            "biome": run([*BIOME, "check", "--error-on-warnings"], javascript),
            "ruff format": run([*RUFF, "format", "--check"], python),
            "ruff check": run([*RUFF, "check"], python),
            "mypy": run(MYPY, typed),
            "clang-tidy": not cpp or tidy.check(ROOT, compilable(cpp), arguments.jobs),
        }
    failed = [tool for tool, ok in passed.items() if not ok]
    if failed:
        print(f"Failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
