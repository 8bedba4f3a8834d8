"""What holds for every test."""

import gc

import pytest

from tests.parity import runner

# These mostly wait, and so run while ctest keeps the cores busy.
WAITING = ["e2e/test_console.py", "e2e/security/", "e2e/test_dead_ports.py"]
# These take longest. If one began last, it would run alone.
LONG = ["deploy/", "e2e/test_model_control.py", "e2e/test_lifecycle.py", "java/", "gpu/", "e2e/"]


def pytest_collection():
    gc.disable()


def pytest_collection_modifyitems(items):
    first = [f"tests/{start}" for start in WAITING + LONG]

    def place(item):
        return next((i for i, s in enumerate(first) if item.nodeid.startswith(s)), len(first))

    items.sort(key=place)
    # The modules and cases stay to the end, so no collection need look at them.
    gc.freeze()
    gc.enable()


@pytest.fixture(scope="session", autouse=True)
def _lasting_processes():
    yield
    runner.stop_lasting_processes()
