"""The page of the operators that each importer has."""

import re

from scripts.reference.markdown import codes, document, link, table
from scripts.reference.sources import LITERALS, ROOT, joined, read

# By folder: the title and a note.
IMPORTERS = {
    "onnx": ("ONNX", ""),
    "mxnet": ("MXNet", "Aliases are in brackets."),
    "tflite": ("TFLite", "Names in capitals are built-in operators, and the rest are custom."),
}

TABLE = re.compile(r"\bkOperators(?:\[\])? =[^{]*\{(.*?)\}\)?;", re.DOTALL)
# The first field of an entry: a name and its aliases, perhaps in several literals.
NAMES = re.compile(rf"\{{\s*({LITERALS}),")


def families(importer: str) -> dict[str, list[list[str]]]:
    """By the family that a file is named for: each operator's name, then its aliases."""
    found = {}
    for source in (ROOT / "engine/import" / importer).glob("*.cc"):
        if match := TABLE.search(read(source)):
            entries = [joined(text).split() for text in NAMES.findall(match[1])]
            family = source.stem.removeprefix("ops_").replace("_", " ").capitalize()
            found[family] = sorted(entries, key=lambda names: names[0].lower().lstrip("_"))
    return dict(sorted(found.items()))


def describe(names: list[str]) -> str:
    first, *aliases = names
    return f"`{first}` ({codes(aliases)})" if aliases else f"`{first}`"


def page() -> str:
    blocks = []
    for importer, (title, note) in IMPORTERS.items():
        rows = ([name, ", ".join(map(describe, each))] for name, each in families(importer).items())
        blocks += [f"## {title}", note, table(["Family", "Operators"], rows)]
    return document("Supported operators", f"the tables in {link('engine/import')}", blocks)
