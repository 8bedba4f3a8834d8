"""Fixtures for tests that talk to a real inferry-server."""

import contextlib

import pytest

import inferry
from tests.e2e import generated_models
from tests.e2e.oracle import Oracle
from tests.e2e.server_process import PATIENCE, SHARED, ServerProcess


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A folder of the generated models."""
    folder = tmp_path_factory.mktemp("repository")
    generated_models.write_all(folder)
    return folder


@pytest.fixture(scope="session")
def oracle(repository):
    return Oracle(repository)


@pytest.fixture(scope="session")
def server(repository):
    """One server of all generated models, which tests share."""
    with ServerProcess("--model-repository", repository, "--threads", 2) as process:
        yield process


@pytest.fixture(scope="session")
def client(server):
    with inferry.Client(server.address, timeout=PATIENCE) as connection:
        yield connection


@pytest.fixture
def start_server():
    """Starts a server of the test's own with the given arguments."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            ServerProcess(*arguments, **options)
        )


@pytest.fixture(scope="session")
def shared():
    """The folder of public models and photographs."""
    if not (SHARED / "models").is_dir():
        pytest.skip(f"needs the public models in {SHARED}; set INFERRY_SHARED_DIR")
    return SHARED
