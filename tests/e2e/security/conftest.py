"""Servers behind TLS or tokens, and the authorities that vouch for them."""

import numpy as np
import pytest

from tests.e2e.access import ADMIN_TOKEN, SECOND_TOKEN, TOKEN, X
from tests.e2e.certificates import Authority, replace
from tests.e2e.repositories import EXPLICIT
from tests.e2e.server_process import ServerProcess


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"), "ours")


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("tls"), "other")


@pytest.fixture(scope="module")
def tls_server(repository, authority):
    with ServerProcess(repository / "affine", *authority.server.flags()) as process:
        yield process


@pytest.fixture(scope="module")
def mutual_server(repository, authority):
    flags = [*authority.server.flags(), "--tls-client-ca", authority.cert]
    with ServerProcess(repository / "affine", *flags) as process:
        yield process


@pytest.fixture(scope="module")
def token_server(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    tokens = replace(folder / "tokens", f"\ufeff {TOKEN}\t\r\n\r\n{SECOND_TOKEN}\r\n \r\n".encode())
    admin = replace(folder / "admin", ADMIN_TOKEN.encode())
    models = ["--model-repository", repository, *EXPLICIT, "--load-model", "affine"]
    with ServerProcess(*models, "--token-file", tokens, "--admin-token-file", admin) as process:
        yield process


@pytest.fixture
def assert_served(oracle):
    def check(ask, server, keys):
        np.testing.assert_allclose(ask(server, keys), oracle.run("affine", x=X)["y"], rtol=1e-4)

    return check
