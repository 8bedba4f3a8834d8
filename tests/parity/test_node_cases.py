"""ONNX's own node tests, from the installed package: each passes or is refused by name."""

import re

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

from scripts.reference.operators import families
from tests.parity.graphs import save
from tests.parity.node_cases import as_array, node_cases
from tests.parity.runner import CONTEXTS, Refused, run, run_oracle

CASES = node_cases()
OPERATORS = {names[0] for entries in families("onnx").values() for names in entries}
TYPES = {
    getattr(TensorProto, name)
    for bits in (8, 16, 32, 64)
    for name in (f"INT{bits}", f"UINT{bits}", "FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "BOOL")
}

COUNTED = 1934
PASSING = 1917
# The cases on supported operators and types that are refused, and what the refusal must name.
REFUSED = {
    r"affine_grid_3d_align_corners_expanded": "rank",
    r"not_\dd": "opset 1 ",
    r"training_dropout(?!_zero)": "training_mode",
}
# Their stored values are one draw of another generator.
RANDOM = "bernoulli"


def inverse_dft_in_f64(path, inputs):
    y = np.fft.ifft(inputs["x"].astype(np.float64) @ [1, 1j], axis=1)
    return [np.stack([y.real, y.imag], -1).astype(np.float32)]


def attention_in_f64(path, inputs):
    whole = ReferenceEvaluator(CASES["attention_4d_causal_fp16"].model)
    [y] = whole.run(None, {name: x.astype(np.float64) for name, x in inputs.items()})
    return [y.astype(np.float16)]


# The stored values of these are at fault, as docs/operators.md explains. They do not count as
# passing, and must match another oracle at the same tolerance.
DISPUTED = {
    "attention_4d_causal_fp16_expanded": attention_in_f64,
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": run_oracle,
    "dft_inverse": inverse_dft_in_f64,
    "dft_inverse_opset19": inverse_dft_in_f64,
}


def all_nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def types_of(ports):
    return {port.type.tensor_type.elem_type for port in ports}


def is_counted(name):
    """On plain numeric or boolean tensors; not training, random or of another domain."""
    graph = CASES[name].model.graph
    return (
        types_of([*graph.input, *graph.output]) <= TYPES - {TensorProto.BFLOAT16}
        and not any(node.domain for node in all_nodes(graph))
        and "training" not in name
        and not name.startswith(RANDOM)
    )


def refusal_for(name):
    """Words that the refusal must hold; none if the case must pass."""
    graph = CASES[name].model.graph
    used = {f"{node.domain}.{node.op_type}".lstrip(".") for node in all_nodes(graph)}
    if missing := used - OPERATORS:
        return sorted(missing)
    if not types_of([*graph.input, *graph.output]) <= TYPES:
        return ["supported"]
    return [word for pattern, word in REFUSED.items() if re.match(pattern, name)]


def for_npy(array):
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def assert_matches(case, ours, theirs, context):
    """By the rules of ONNX's own runner."""
    if for_npy(theirs).dtype.kind != "f":
        np.testing.assert_array_equal(ours, theirs, err_msg=context, strict=True)
        return
    rtol = max(case.rtol, 2**-6) if theirs.dtype.name == "bfloat16" else case.rtol
    np.testing.assert_allclose(ours, for_npy(theirs), rtol, case.atol, err_msg=context, strict=True)


def check_case(name, folder):
    case = CASES[name]
    path = save(case.model, folder)
    [(given, stored)] = case.data_sets
    ports = case.model.graph.input
    inputs = {}
    if types_of(ports) <= TYPES:
        inputs = {port.name: for_npy(as_array(x)) for port, x in zip(ports, given, strict=True)}

    if words := refusal_for(name):
        with pytest.raises(Refused, match="supported") as refusal:
            run(path, inputs, "reference")
        assert all(word in str(refusal.value) for word in words), refusal.value
        return

    expected = DISPUTED[name](path, inputs) if name in DISPUTED else list(map(as_array, stored))
    for context in CONTEXTS:
        for ours, theirs in zip(run(path, inputs, context), expected, strict=True):
            if name.startswith(RANDOM):
                assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
                assert set(ours.flat) <= {0, 1}
            else:
                assert_matches(case, ours, theirs, context)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for all: pytest's time to number a new folder grows with their count."""
    return tmp_path_factory.mktemp("node_cases")


def test_the_count_of_cases_that_must_pass():
    counted = [name for name in CASES if is_counted(name)]
    passing = [name for name in counted if not refusal_for(name) and name not in DISPUTED]
    assert (len(counted), len(passing)) == (COUNTED, PASSING)
    assert PASSING >= 0.985 * COUNTED


@pytest.mark.parametrize("name", CASES)
def test_node_case(name, folder):
    check_case(name, folder)
