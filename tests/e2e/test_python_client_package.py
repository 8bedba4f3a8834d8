"""The Python client as a package: what pip installs, its types and its generated messages."""

import importlib
import shutil
import subprocess
import sys

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from tests.e2e.server_process import ROOT

USER_PROGRAM = """
import inferry

async def main(blocking: inferry.Client, client: inferry.AsyncClient) -> None:
    reveal_type(blocking.detect("m", "a.png", top_k=1)[0].box.x_min)
    reveal_type((await client.classify_batch("m", [b""]))[0][0].class_name)
    async for answer in client.detect_stream("m", ["a.png"]):
        if not isinstance(answer, inferry.InferryError):
            reveal_type(answer.width)
    blocking.detect("m", "a.png", top_k="one")
"""


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder into which pip has installed a copy of clients/python, and nothing else."""
    folder = tmp_path_factory.mktemp("pip")
    source = shutil.copytree(ROOT / "clients" / "python", folder / "source")
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    pip = python("-m", "pip", "install", *offline, "--target", folder / "site", source)
    assert pip.returncode == 0, pip.stderr
    shutil.rmtree(source)
    return folder / "site"


def test_the_installed_package_talks_to_a_server(installed, server):
    program = f"""import inferry
print(inferry.__file__, inferry.Client("{server.address}").describe("affine").ready)"""
    assert python("-c", program, cwd=installed).stdout == f"{installed}/inferry/__init__.py True\n"


def test_a_users_type_checker_sees_the_types(installed, tmp_path):
    assert (installed / "inferry" / "py.typed").exists()
    checked = python("-m", "mypy", "-c", USER_PROGRAM, cwd=tmp_path, env={"PYTHONPATH": installed})
    *revealed, error, _ = checked.stdout.replace("builtins.", "").splitlines()
    assert [line.split('"')[1] for line in revealed] == ["float", "str", "int"]
    assert '"top_k"' in error


def test_the_generated_messages_are_those_of_proto(tmp_path):
    protos = sorted((ROOT / "proto" / "inferry" / "v1").glob("*.proto"))
    compiled = tmp_path / "descriptors"
    subprocess.run(["protoc", f"-I{ROOT / 'proto'}", f"-o{compiled}", *protos], check=True)
    files = FileDescriptorSet.FromString(compiled.read_bytes()).file
    assert len(files) == len(protos) > 0
    for file in files:
        module = importlib.import_module(file.name.replace(".proto", "_pb2").replace("/", "."))
        shipped = type(file).FromString(module.DESCRIPTOR.serialized_pb)
        assert without_json_names(shipped) == without_json_names(file), "run `make stubs`"


def without_json_names(file):
    """protoc spells them out in a descriptor set, but not in generated code."""
    for message in file.message_type:
        for field in message.field:
            field.ClearField("json_name")
    return file
