"""The man pages and the bash completion that the programs write."""

import re
import subprocess

import pytest

from tests.e2e.server_process import BIN, PATIENCE
from tests.e2e.test_cli_usage import COMMANDS


def output(program, *arguments):
    return subprocess.check_output([BIN / program, *arguments], text=True, timeout=PATIENCE)


def flags_in_help(*words):
    names = re.findall(r"^  (-[-,a-z]+)", output(*words, "--help"), re.MULTILINE)
    return {flag for each in names for flag in each.split(",") if flag.startswith("--")}


def flags_in_roff(text):
    heads = "\n".join(re.findall(r"^\.TP\n(.*)", text, re.MULTILINE))
    return set(re.findall(r"--[a-z-]+", heads.replace("\\-", "-")))


def complete(*words):
    """What bash offers for the last word."""
    script = (
        output(words[0], "--bash-completion")
        + """
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        read -ra rule < <(complete -p "$1")
        "${rule[-2]}" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
        """
    )
    return set(subprocess.check_output(["bash", "-c", script, "-", *words], text=True).split())


def test_the_servers_page_and_completion_have_the_flags_of_its_help():
    flags = flags_in_help("inferry-server")
    assert {"--model-store", "--tls-cert", "--help"} < flags
    assert flags_in_roff(output("inferry-server", "--man-page")) == flags
    assert complete("inferry-server", "model.onnx", "--") == flags


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_section_and_completion_have_the_flags_of_its_help(command):
    flags = flags_in_help("inferry", command)
    section = output("inferry", "--man-page").split(f".SS {command}\n")[1].split("\n.S")[0]
    assert flags_in_roff(section) | {"--help"} == flags
    assert complete("inferry", command, "--") == flags


def test_completion_of_commands_and_values():
    assert complete("inferry", "") == set(COMMANDS)
    assert complete("inferry", "co") == {"compare", "compile", "contexts"}
    assert complete("inferry", "detect", "m", "--top-k", "-") == set()
