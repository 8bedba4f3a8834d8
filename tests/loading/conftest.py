"""Fixtures for tests of the cache and of loading on demand."""

from tests.e2e.conftest import shared, start_server  # noqa: F401
