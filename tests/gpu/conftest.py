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
    # PoCL would otherwise compile each kernel twice.
    settings = {"INFERRY_KERNEL_CACHE": str(kernels), "POCL_WORK_GROUP_SPECIALIZATION": "0"}
    with pytest.MonkeyPatch.context() as patch:
        for name, setting in settings.items():
            patch.setenv(name, setting)
            patch.setitem(runner.ENVIRONMENT, name, setting)
        yield os.environ.get("INFERRY_TEST_CONTEXT", "opencl:0")
    checker = BIN / "inferry_nvrtc_check"
    if not (BIN / "inferry-cuda.so").exists():
        pytest.skip("NVRTC did not check the kernels: the build has no CUDA driver")
    if not any(kernels.iterdir()):
        pytest.skip("NVRTC did not check the kernels: these tests wrote none")
    assert checker.exists(), f"{checker} is missing; `make test` builds it"
    process = subprocess.run([checker, kernels], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
