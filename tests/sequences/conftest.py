"""Fixtures for tests of sequences."""

from tests.e2e.conftest import shared, start_server  # noqa: F401
