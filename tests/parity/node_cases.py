"""ONNX's own node tests, which the installed package makes on demand."""

import functools
import warnings

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node
from onnx.backend.test.case.test_case import TestCase


@functools.cache
def node_cases() -> dict[str, TestCase]:
    """By name, without "test_". Making them takes some seconds. Copy a model to change it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Many overflow on purpose.
        cases = node.collect_testcases()
    return {case.name.removeprefix("test_"): case for case in sorted(cases, key=lambda c: c.name)}


def as_array(value: onnx.TensorProto | np.ndarray | np.generic) -> np.ndarray:
    """A tensor of a case's data set, which holds them in several forms."""
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )
