"""The page of the server's flags."""

from scripts.reference import man_page
from scripts.reference.markdown import codes, document, link, table


def row(flag: man_page.Flag) -> list[str]:
    variables = ("INFERRY_" + name.lstrip("-").replace("-", "_").upper() for name in flag.names)
    return [*flag.cells(), codes(variables)]


def page() -> str:
    sections = man_page.sections("inferry-server")
    blocks = [f"```\n{sections['SYNOPSIS'].lines[0]}\n```"]
    # The guides have examples in place of the first paragraph.
    notes = sections["NOTES"].paragraphs()[1:]
    blocks.append(man_page.Section(lines=notes).bullets())
    for title, section in sections.items():
        if section.flags:
            blocks.append(f"## {title.capitalize()}")
            blocks.append(
                table(["Flag", "Default", "Meaning", "Variable"], map(row, section.flags))
            )
    return document("Server flags", f"the help in {link('server/flags')}", blocks)
