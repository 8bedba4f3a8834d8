"""Reads the messages and services of a .proto file, with the comment above each declaration."""

import re
from dataclasses import dataclass, field

from scripts.reference.sources import read

BLOCK = re.compile(r"(?:message|enum) (\w+) \{")
FIELD = re.compile(r"(?:(optional|repeated) )?(?:(map<.*>|[\w.]+) )?(\w+) = \d+;")
METHOD = re.compile(r"rpc (\w+)\(([^)]*)\)\s+returns \(([^)]*)\)")


@dataclass(frozen=True)
class Member:
    """A field, or an enum's value, which has no type."""

    name: str
    type: str
    is_repeated: bool
    comment: str


@dataclass
class Block:
    """A message or an enum."""

    comment: str = ""
    members: list[Member] = field(default_factory=list)
    nested: dict[str, "Block"] = field(default_factory=dict)


def messages(path: str) -> dict[str, Block]:
    stack = [Block()]
    above: list[str] = []
    for line in map(str.strip, read(path).splitlines()):
        if line.startswith("//"):
            above.append(line[2:].strip())
            continue
        comment = "\n\n".join(part.replace("\n", " ") for part in "\n".join(above).split("\n\n"))
        above = []
        if block := BLOCK.match(line):
            stack.append(Block(comment))
            stack[-2].nested[block[1]] = stack[-1]
        elif member := FIELD.match(line):
            label, kind, name = member.groups("")
            stack[-1].members.append(Member(name, kind, label == "repeated", comment))
        elif line == "}":
            stack.pop()
    return stack[0].nested


def services(path: str) -> dict[str, list[tuple[str, str, str]]]:
    """By full name: each method's name, request and response."""
    text = read(path)
    (package,) = re.findall(r"^package (\S+);", text, re.MULTILINE)
    bodies = re.findall(r"^service (\w+) \{(.*?)^\}", text, re.MULTILINE | re.DOTALL)
    return {f"{package}.{name}": METHOD.findall(body) for name, body in bodies}
