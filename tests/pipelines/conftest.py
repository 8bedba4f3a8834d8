"""Fixtures for tests of pipelines and of the heads that they use."""

from tests.e2e.conftest import shared, start_server  # noqa: F401
