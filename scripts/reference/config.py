"""The page of the keys of inferry.json."""

import json
import re
from collections.abc import Iterator

from scripts.reference.markdown import codes, document, link, table
from scripts.reference.proto_file import Block, Member, messages
from scripts.reference.sources import read

SCHEMA = "engine/model/config.proto"
PRESETS = "engine/model/presets.cc"
JSON_TYPES = {
    "string": "string",
    "bool": "boolean",
    "int32": "integer",
    "double": "number",
    "map<string, google.protobuf.Value>": "object",
}


def preset_settings() -> dict[str, str]:
    found = re.findall(r'R"\(\{ // (\w+)(.*?)\)"', read(PRESETS), re.DOTALL)
    return {name: json.dumps(json.loads("{" + rest)) for name, rest in found}


def anchor(key: str) -> str:
    return "#" + key.replace(".", "")


def is_explained(enum: Block) -> bool:
    """Whether its values get a table."""
    return any(value.comment for value in enum.members)


def type_of(member: Member, key: str, message: Block) -> str:
    if enum := message.nested.get(member.type):
        if is_explained(enum):
            return f"[name]({anchor(key)})"
        return codes(value.name.lower() for value in enum.members)
    one = JSON_TYPES.get(member.type, "object")
    text = f"list of {one}s" if member.is_repeated else one
    return text if member.type in JSON_TYPES else f"[{text}]({anchor(key)})"


def values_table(key: str, enum: Block) -> str:
    if key != "preset":
        rows = ([f"`{value.name.lower()}`", value.comment] for value in enum.members)
        return table(["Value", "Meaning"], rows)
    settings = preset_settings()
    return table(
        ["Value", "For", "Sets"],
        ([f"`{v.name.lower()}`", v.comment, f"`{settings[v.name.lower()]}`"] for v in enum.members),
    )


def describe(message: Block, prefix: str) -> Iterator[str]:
    """The table of its keys, and then those of their values."""
    rows = []
    for member in message.members:
        meaning, _, default = member.comment.partition(" Default: ")
        kind = type_of(member, prefix + member.name, message)
        rows.append([f"`{member.name}`", kind, default.removesuffix("."), meaning])
    yield table(["Key", "Type", "Default", "Meaning"], rows)
    for member in message.members:
        if (enum := message.nested.get(member.type)) and is_explained(enum):
            yield f"### `{prefix}{member.name}`"
            yield values_table(prefix + member.name, enum)


def page() -> str:
    schema = messages(SCHEMA)
    top = schema["ModelConfig"]
    blocks = [top.comment, "## Top-level keys", *describe(top, "")]
    for member in top.members:
        if section := schema.get(member.type):
            blocks += [f"## `{member.name}`", section.comment]
            blocks += describe(section, member.name + ".")
    return document("Model config: `inferry.json`", f"{link(SCHEMA)} and {link(PRESETS)}", blocks)
