"""Access to the source files and to the built programs."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("INFERRY_BIN_DIR", ROOT / "build/bin"))

# A pattern for adjacent C++ string literals.
LITERALS = r'(?:"(?:[^"\\]|\\.)*"\s*)+'


def read(path: str | Path) -> str:
    return (ROOT / path).read_text(encoding="utf-8")


def joined(literals: str) -> str:
    """The text of a match of LITERALS."""
    return re.sub(r"\\(.)", r"\1", "".join(re.findall(r'"((?:[^"\\]|\\.)*)"', literals)))


def clean_environment() -> dict[str, str]:
    """Without the variables that would change what the programs do."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("INFERRY_", "OTEL_"))}
