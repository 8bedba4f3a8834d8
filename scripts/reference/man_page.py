"""Reads what flags/manual.cc writes, which unlike --help is the same with every CLI11."""

import re
import subprocess
from dataclasses import dataclass, field

from scripts.reference.markdown import codes, from_plain
from scripts.reference.sources import BIN, clean_environment

ESCAPES = {"&": "", "fB": "", "fI": "", "fR": "", "-": "-", "e": "\\", "(aq": "'", "(ga": "`"}


@dataclass(frozen=True)
class Flag:
    names: tuple[str, ...]
    value: str  # Such as FILE. Empty for a switch.
    help: str
    default: str

    def cells(self) -> list[str]:
        """Its usage, default and meaning, in Markdown."""
        usage = codes(f"{name} {self.value}".strip() for name in self.names)
        return [usage, from_plain(self.default), from_plain(self.help)]


@dataclass
class Section:
    """A group of flags, a command or the notes."""

    flags: list[Flag] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # An empty one starts a paragraph.

    def paragraphs(self) -> list[str]:
        return "\n".join(self.lines).strip().split("\n\n")

    def bullets(self) -> str:
        """One for each line that ends a sentence."""
        sentences = re.split(r"(?<=\.)\n+", "\n".join(self.lines).strip())
        return "\n".join("- " + from_plain(each.replace("\n", " ")) for each in sentences)


def unescaped(roff: str) -> str:
    return re.sub(r"\\(f.|\(..|.)", lambda escape: ESCAPES[escape[1]], roff)


def flag_of(head: str, text: str) -> Flag:
    names, value = map(unescaped, head.split(" \\fI"))
    text, _, default = unescaped(text).partition(" (default: ")
    if text.endswith(" (required)"):
        text, default = text.removesuffix(" (required)"), "required"
    # CLI11 writes a negating name as --no-NAME{false}.
    spellings = tuple(name.partition("{")[0] for name in names.split(", "))
    return Flag(spellings, value, text, default.removesuffix(")"))


def sections(program: str) -> dict[str, Section]:
    """By title: in capitals for the page's own, and in lower case for a command."""
    roff = subprocess.check_output(
        [BIN / program, "--man-page"], encoding="utf-8", env=clean_environment()
    )
    found: dict[str, Section] = {}
    section = Section()
    lines = iter(roff.splitlines())
    for line in lines:
        if line.startswith((".SH ", ".SS ")):
            section = found[line[4:]] = Section()
        elif line == ".TP":
            flag = flag_of(next(lines), next(lines))
            if not {"--help", "--version"} & set(flag.names):
                section.flags.append(flag)
        elif line == ".PP":
            section.lines.append("")
        elif not line.startswith("."):
            section.lines.append(unescaped(line))
    return found
