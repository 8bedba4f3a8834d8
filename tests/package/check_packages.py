"""`make package-check`: uses what `make package` built as its users do.

It needs root or sudo, Debian's mirror and PyPI, so `make test` does not collect it.
"""

import contextlib
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from scripts import sample_model
from tests.e2e.server_process import PATIENCE, ROOT
from tests.text import cases
from tests.text.calls import assert_close
from tests.text.fake_hub import FakeHub

PACKAGES = ROOT / "build" / "package"
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
MODEL, PICTURE = "/var/lib/inferry/models/colours", "/sample/green.png"
# The mount ends with the command, and no variable of this machine's gets in.
ENTER = """mount -t proc proc "$0/proc" && exec chroot "$0" env -i PATH=/usr/sbin:/usr/bin \
DEBIAN_FRONTEND=noninteractive LANG=C.UTF-8 bash -ec "$1"
"""
# What inferry.service says, on free ports.
SERVICE = """
setting() { sed -n "s/^$1=//p" /usr/lib/systemd/system/inferry.service; }
install -d -o "$(setting User)" "/var/cache/$(setting CacheDirectory)"
set -a
export "$(setting Environment)"
. "$(setting EnvironmentFile)"
INFERRY_GRPC_PORT=0 INFERRY_HTTP_PORT=0 INFERRY_METRICS_PORT=0
exec setpriv --reuid "$(setting User)" --regid "$(setting User)" --init-groups $(setting ExecStart)
"""
PYTHON_PROGRAM = """
import sys, inferry
assert inferry.__file__.startswith(sys.prefix), inferry.__file__
with inferry.Client(sys.argv[1], timeout=60) as client:
    for found in client.detect("colours", sys.argv[2]):
        box = found.box
        print(found.class_name, found.probability, box.x_min, box.y_min, box.x_max, box.y_max)
"""


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, timeout=1200, **options)
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]
    return process.stdout


class Debian:
    """A minimal root of this machine's release, which is the one that the packages fit."""

    def __init__(self, folder):
        self.folder = folder
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        run(*AS_ROOT, "debootstrap", "--variant=minbase", release, folder)
        self.copy(PACKAGES, "/packages")

    def copy(self, source, place):
        run(*AS_ROOT, "cp", "-r", source, f"{self.folder}{place}")
        self.run(f"chmod -R a+rX {place}")

    def command(self, script):
        return [*AS_ROOT, "unshare", "--mount", "sh", "-c", ENTER, self.folder, script]

    def run(self, script):
        return run(*self.command(script))

    def install(self, packages):
        self.run(f"apt-get install -qq --no-install-recommends {packages}")


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    sample = tmp_path_factory.mktemp("sample")
    sample_model.write(sample)
    # Not under pytest's folder, which a user could not clear of root's files.
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    try:
        root = Debian(folder)
        root.install("/packages/inferry_*.deb")
        root.copy(sample, "/sample")
        root.copy(sample / "colours", MODEL)
        yield root
    finally:
        run(*AS_ROOT, "rm", "-rf", "--one-file-system", folder)


@contextlib.contextmanager
def service(debian, variables=""):
    command = debian.command(f"set -a; {variables}{SERVICE}")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            log = ""
            for line in server.stderr:
                log += line
                if ready := re.search(r"ready: gRPC on (\S+),", line):
                    break
            else:
                pytest.fail(log)
            yield ready[1]
        finally:
            server.terminate()
            server.communicate(timeout=PATIENCE)
    assert server.returncode == 0


@pytest.fixture
def address(debian):
    with service(debian) as listening:
        yield listening


def test_the_server_gives_the_known_answer_with_no_dev_package(debian, address):
    assert "-dev\n" not in debian.run("dpkg-query -W -f '${Package}\\n'")
    line = debian.run(f"inferry detect colours {PICTURE} --server {address} --json --draw /tmp")
    (found,) = json.loads(line)["detections"]
    keys = ["class_name", "probability", "x_min", "y_min", "x_max", "y_max"]
    sample_model.check_answer(" ".join(str(found[key]) for key in keys))


def test_the_service_downloads_a_hub_model_into_its_cache(debian, tmp_path):
    with contextlib.closing(FakeHub()) as hub:
        hub.publish("acme/small", cases.write_model("bert-first-dense", tmp_path / "small"))
        with service(debian, f"HF_ENDPOINT={hub.endpoint} INFERRY_PATH=hf://acme/small") as address:
            text = shlex.quote(cases.TEXTS[0])
            line = debian.run(f"inferry embed small {text} --server {address} --json")
    assert_close(json.loads(line)["values"], cases.expected("bert-first-dense")["embed"][0])
    debian.run("test -d /var/cache/inferry/huggingface/hub/models--acme--small")


def test_the_programs_find_the_opencl_driver(debian):
    # The driver's own words.
    assert "no OpenCL platform is installed" in debian.run("inferry contexts")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_python_client_gets_the_same_answer(debian, address, tmp_path, source):
    (wheel,) = PACKAGES.glob("*.whl")
    url = f"git+{ROOT.as_uri()}#subdirectory=clients/python"
    python = tmp_path / "bin" / "python"
    run(sys.executable, "-m", "venv", tmp_path)
    run(python, "-m", "pip", "install", "--no-compile", wheel if source == "wheel" else url)
    picture = f"{debian.folder}{PICTURE}"
    sample_model.check_answer(run(python, "-I", "-c", PYTHON_PROGRAM, address, picture))


def test_the_unit_the_manuals_and_the_protos(debian):
    debian.install("bash-completion man-db protobuf-compiler systemd")
    assert debian.run("systemd-analyze verify inferry.service 2>&1") == ""
    for program, flag in [("inferry", "--min-score"), ("inferry-server", "--model-repository")]:
        assert flag in debian.run(f"man {program}")
        assert debian.run(f"man --warnings {program} 2>&1 >/dev/null") == ""
        debian.run(f". /usr/share/bash-completion/completions/{program}; complete -p {program}")
    debian.run("cd /usr/share/inferry/proto; protoc -o /dev/null inferry/v1/* inference/*")


def test_an_outside_project_builds_on_the_client_and_the_engine(debian, address):
    debian.install("/packages/libinferry-dev_*.deb cmake make")
    debian.run("cmake -S /usr/share/doc/libinferry-dev/examples -B /out; cmake --build /out")
    sample_model.check_answer(debian.run(f"/out/remote {address} colours {PICTURE}"))
    sample_model.check_answer(debian.run(f"/out/in_process {MODEL} {PICTURE}"))


def test_purging_leaves_only_the_models(debian):
    debian.run("apt-get purge -qq inferry libinferry-dev")
    left = debian.run("find /etc /usr /var/lib -name '*inferry*'")
    assert left.split() == ["/var/lib/inferry", f"{MODEL}/inferry.json"]
