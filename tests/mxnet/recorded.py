"""What MXNet gave, as record_expected.py saved it."""

import numpy as np

from tests.mxnet.networks import EXPECTED
from tests.parity.runner import relative_l2

MAX_ERROR = 1e-4

with np.load(EXPECTED) as file:
    ARRAYS = dict(file)


def outputs_of(case):
    return [array for name, array in ARRAYS.items() if name.rpartition("/")[0] == case]


def assert_agrees(outputs, case):
    assert relative_l2(outputs, outputs_of(case)) <= MAX_ERROR
