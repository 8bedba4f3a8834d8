"""Fixtures for tests of a server with the seeded text models."""

import pytest

from tests.e2e.conftest import start_server  # noqa: F401
from tests.e2e.server_process import ServerProcess
from tests.text import cases


@pytest.fixture(scope="session")
def text_models(tmp_path_factory):
    """A folder of cases.MODELS."""
    folder = tmp_path_factory.mktemp("text_models")
    for name in cases.MODELS:
        cases.write_model(name, folder / name)
    return folder


@pytest.fixture(scope="session")
def text_server(text_models):
    with ServerProcess(
        "--model-repository", text_models, "--threads", 2, "--log-requests"
    ) as process:
        yield process
