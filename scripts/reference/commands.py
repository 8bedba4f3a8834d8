"""The page of the `inferry` command."""

from scripts.reference import man_page
from scripts.reference.markdown import document, link, table

HEAD = ["Option", "Default", "Meaning"]


def page() -> str:
    sections = man_page.sections("inferry")
    commands = {name: section for name, section in sections.items() if name.islower()}
    # `models` has only the options that reach a server.
    connection = commands["models"].flags
    summaries = ([f"[`{name}`](#{name})", each.paragraphs()[1]] for name, each in commands.items())
    blocks = [table(["Command", "Purpose"], summaries), sections["NOTES"].bullets()]
    blocks += ["## Connection options", table(HEAD, (flag.cells() for flag in connection))]
    for name, command in commands.items():
        synopsis, summary, example = command.paragraphs()
        connects = set(connection) <= set(command.flags)
        own = [flag for flag in command.flags if not (connects and flag in connection)]
        if connects:
            summary += " It takes the [connection options](#connection-options)."
        blocks += [f"## {name}", summary, f"```\n{synopsis}\n```"]
        blocks.append(table(HEAD, (flag.cells() for flag in own)) if own else "")
        blocks.append(f"Example: `{example.removeprefix('Example: ').strip()}`")
    source = f"the help in {link('clients/cli/arguments')}"
    return document("The `inferry` command", source, blocks)
