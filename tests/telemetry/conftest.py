"""Fixtures for tests of requests' times and traces."""

from tests.e2e.conftest import repository, server, start_server  # noqa: F401
