"""The command line itself: help, bad options and exit codes."""

import re
import socket

import pytest

from tests.e2e.cli_process import cli, failure

COMMANDS = [
    "detect",
    "classify",
    "embed",
    "rerank",
    "predict",
    "models",
    "load",
    "unload",
    "run",
    "inspect",
    "profile",
    "bench",
    "compile",
    "quantize",
    "compare",
    "contexts",
]


def test_help_lists_the_commands_and_exit_codes():
    text = cli("--help").stdout
    assert re.findall(r"^  ([a-z]+) ", text, re.MULTILINE) == COMMANDS
    assert "Exit codes" in text
    assert failure(status=2) == text


@pytest.mark.parametrize("command", COMMANDS)
def test_the_help_of_a_command_has_an_example(command):
    assert f"Example: inferry {command} " in cli(command, "--help").stdout


def test_version():
    assert re.fullmatch(r"inferry \d+\.\d+\.\d+\n", cli("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("detcet m a.png", 'no command "detcet"'),
        ("detect m", "IMAGE is required"),
        ("detect m a.png --min-score 50", "from 0 to 1"),
        ("detect m a.png --min-score nan", "from 0 to 1"),
        ("classify m a.png --top-k -1", "whole number"),
        ("classify m a.png --draw out", "--draw"),
        ("models --server localhost", "HOST:PORT"),
        ("models --server http://localhost:8001", "HOST:PORT"),
        ("run m.onnx --input x=x.npy", "--output-dir is required"),
        ("run m.onnx --output-dir out --threads -2", "--threads"),
    ],
)
def test_a_bad_command_line_exits_with_2(arguments, said):
    assert said in failure(*arguments.split(), status=2)


@pytest.mark.parametrize(
    "arguments",
    [["models"], ["predict", "m", "--output-dir", "out"], ["detect", "m", __file__, __file__]],
)
def test_no_server_exits_with_3_and_says_so_once(arguments):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        said = failure(*arguments, "--server", address, status=3)
    assert said.count(f"is inferry-server running with its gRPC port at {address}?") == 1


def test_output_that_cannot_be_written_is_a_failure(repository):
    with open("/dev/full", "w") as full:
        process = cli("inspect", repository / "affine", status=1, stdout=full)
    assert "standard output" in process.stderr
