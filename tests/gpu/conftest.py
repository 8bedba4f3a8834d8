"""The device under test: $INFERRY_TEST_CONTEXT, by default opencl:0."""

import os
import subprocess

import pytest

from tests.e2e.server_process import BIN
from tests.parity import runner


@pytest.fixture(scope="package")
def context(tmp_path_factory):
    """Afterwards, NVRTC compiles every kernel that these tests caused to be written."""
    kernels = tmp_path_factory.mktemp("kernels")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INFERRY_KERNEL_CACHE", str(kernels))
        patch.setitem(runner.ENVIRONMENT, "INFERRY_KERNEL_CACHE", str(kernels))
        yield os.environ.get("INFERRY_TEST_CONTEXT", "opencl:0")
    checker = BIN / "inferry_nvrtc_check"
    if checker.exists() and any(kernels.iterdir()):
        process = subprocess.run([checker, kernels], capture_output=True, text=True)
        assert process.returncode == 0, process.stdout + process.stderr
