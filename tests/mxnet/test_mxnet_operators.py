"""Each MXNet operator against what MXNet itself gave, on both back ends."""

import json
import re
from random import Random

import numpy as np
import pytest

from tests.mxnet import checkpoints
from tests.mxnet.operator_cases import (
    CUBE,
    DRAWS,
    FAMILIES,
    MAP,
    RANDOM_CASES,
    SOURCES,
    case,
    listed_operators,
    load_recording,
    moments,
    rnn,
    symbol,
    w,
    x,
)
from tests.parity.runner import CONTEXTS, Refused, run

RECORDED = load_recording()
# Relative and absolute. Whole numbers must be equal.
TOLERANCES = {"float16": (1e-3, 0), "float32": (2e-5, 2e-6), "float64": (1e-6, 0)}


def run_graph(folder, nodes, heads, arrays, weights=None, context="cpu", opened=False, **config):
    checkpoints.save(folder / "model", symbol(nodes, heads), weights or {})
    config["inputs"] = [
        {"name": name, "dtype": a.dtype.name, "shape": [-1] * a.ndim if opened else a.shape}
        for name, a in arrays.items()
    ]
    (folder / "inferry.json").write_text(json.dumps(config))
    return run(folder, arrays, context)


def run_cases(folder, cases, counts, **options):
    """Runs them side by side as one model, and gives `counts` outputs of each."""
    # A model must have an input, which some operators do not.
    nodes = case("_copy", x(1)).nodes("spare")
    heads, arrays, weights = [[1, 0, 0]], {"spare_0": np.zeros(1, np.float32)}, {}
    for number, (one, count) in enumerate(zip(cases, counts, strict=True)):
        name = f"case{number}"
        nodes += one.nodes(name, len(nodes))
        heads += [[len(nodes) - 1, i, 0] for i in range(count)]
        for i, (spec, array) in enumerate(zip(one.inputs, one.arrays(), strict=True)):
            if spec.role == "data":
                arrays[f"{name}_{i}"] = array
            elif spec.role == "arg":
                weights[f"arg:{name}_{i}"] = array
    outputs = iter(run_graph(folder, nodes, heads, arrays, weights, **options)[1:])
    return [[next(outputs) for _ in range(count)] for count in counts]


def difference(actual, expected):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} is not {expected.dtype}{expected.shape}"
    relative, absolute = TOLERANCES.get(expected.dtype.name, (0, 0))
    wrong = ~np.isclose(actual, expected, relative, absolute, equal_nan=True)
    return f"{actual[wrong][:6]} is not {expected[wrong][:6]}" if wrong.any() else None


def faults(folder, cases, **options):
    try:
        results = run_cases(folder, cases, [len(RECORDED[c.key]) for c in cases], **options)
    except Refused as error:
        if len(cases) == 1:
            return [f"{cases[0]}: {error}"]
        halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
        return [f for half in halves for f in faults(folder, half, **options)] or [str(error)]
    return [
        f"{one}, output {i}: {fault}"
        for one, outputs in zip(cases, results, strict=True)
        for i, pair in enumerate(zip(outputs, RECORDED[one.key], strict=True))
        if (fault := difference(*pair))
    ]


@pytest.mark.parametrize("opened", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("family", FAMILIES)
def test_agrees_with_mxnet(tmp_path, family, context, opened):
    cases = [c for c in FAMILIES[family] if not (opened and c.needs_fixed_shapes)]
    found = faults(tmp_path, cases, context=context, opened=opened)
    assert not found, "\n".join(found)


def test_every_operator_has_a_case():
    families = {path.stem.removeprefix("ops_") for path in SOURCES.glob("ops_*.cc")}
    listed = {
        name
        for family in families
        if not family.startswith("detection")
        for names in listed_operators(family)
        for name in names
    }
    assert listed == {c.op for cases in (*FAMILIES.values(), RANDOM_CASES) for c in cases}


def draw(folder, **options):
    counts = [len(RECORDED[c.key]) // 2 for c in RANDOM_CASES]
    return run_cases(folder, RANDOM_CASES, counts, **options)


@pytest.mark.parametrize("context", CONTEXTS)
def test_random_numbers_have_the_moments_of_mxnets(tmp_path, context):
    results = draw(tmp_path, context=context, random_seed=7)
    for one, outputs in zip(RANDOM_CASES, results, strict=True):
        recorded = RECORDED[one.key]
        for draws, first, expected in zip(outputs, recorded[::2], recorded[1::2], strict=True):
            assert (draws.dtype, draws.shape) == (first.dtype, (*first.shape[:-1], DRAWS)), one
            # Five standard errors of the difference of two means.
            error = 5 * expected[1] * np.sqrt(2 / DRAWS)
            assert np.all(np.abs(moments(draws) - expected) <= error), one


def test_a_seed_repeats_the_draws_and_nothing_else_does(tmp_path):
    first, again, other = (draw(tmp_path, random_seed=seed) for seed in (0, 0, 1000))
    unseeded = draw(tmp_path), draw(tmp_path)
    for i, one in enumerate(RANDOM_CASES):
        assert np.array_equal(first[i][0], again[i][0]), one
        if not RECORDED[one.key][1].any():
            continue  # The negative binomial's default chance of 1 always gives 0.
        assert not np.array_equal(first[i][0], other[i][0]), one
        assert not np.array_equal(unseeded[0][i][0], unseeded[1][i][0]), one


def test_equal_random_nodes_draw_apart(tmp_path):
    twins = [case("_random_normal", shape=(1000,))] * 2
    (left,), (right,) = run_cases(tmp_path, twins, [1, 1], random_seed=3)
    assert abs(np.corrcoef(left, right)[0, 1]) < 0.15


def test_a_first_state_takes_the_batch_size_of_its_uses(tmp_path):
    """Recurrent cells begin with zeros whose batch size is 0, for MXNet to infer."""
    layer = rnn("gru")
    data, weights, state = layer.arrays()
    nodes = layer.nodes("n")
    heads, stored = [[3, 0, 0]], {"arg:n_1": weights}
    given = run_graph(tmp_path, nodes, heads, {"n_0": data, "n_2": 0 * state}, stored)
    nodes[2] = case("_zeros", shape=(1, 0, 4), __layout__="LNC").nodes("n_2")[0]
    joined = {"op": "Concat", "name": "joined", "inputs": [[2, 0, 0], [3, 0, 0]]}
    nodes.append({**joined, "attrs": {"dim": "0"}})
    (inferred,) = run_graph(tmp_path, nodes, [[4, 0, 0]], {"n_0": data}, stored)
    np.testing.assert_allclose(inferred, np.concatenate([0 * state, *given]), atol=1e-6)


def test_a_size_that_mxnet_infers_suits_an_elementwise_operator(tmp_path):
    added = case("elemwise_add", x(3, 4), x(3, 4))
    nodes, data = added.nodes("n"), added.arrays()[0]
    nodes[1] = case("_ones", shape=(0, 4)).nodes("n_1")[0]
    (actual,) = run_graph(tmp_path, nodes, [[2, 0, 0]], {"n_0": data})
    np.testing.assert_array_equal(actual, data + 1)


def test_open_sizes_do_not_broadcast_where_mxnet_refuses(tmp_path):
    with pytest.raises(Refused, match="elemwise_mul needs equal shapes"):
        run_cases(tmp_path, [case("elemwise_mul", CUBE, x(2, 1, 4))], [1], opened=True)


def test_annotations_are_ignored(tmp_path):
    notes = {"__lr_mult__": 2, "weight_wd_mult": 0, "ctx_group": "a", "__profiler_scope__": "b"}
    annotated = case("slice_axis", CUBE, axis=" 1 ", begin="1L", end="None", **notes)
    ((actual,),) = run_cases(tmp_path, [annotated], [1])
    np.testing.assert_array_equal(actual, annotated.arrays()[0][:, 1:])


TRAINING = "sgd_update mp_sgd_mom_update adam_update _mp_adamw_update lamb_update_phase1"
REFUSALS = [
    *((case(op, CUBE), f'"{op}" is training-only') for op in TRAINING.split()),
    (case("Custom", CUBE, op_type="mine"), '"Custom" is not supported'),
    (case("softmax", CUBE, sharpness=2), '"sharpness" is not supported'),
    (case("softmax", CUBE, axis="last"), '"axis" is "last"; expected a whole number'),
    (case("softmax", CUBE, axis=3), '"axis": a tensor of rank 3 has no axis 3'),
    (case("softmax", CUBE, axis=2**63 - 1), "expected a whole number of 32 bits"),
    (case("sum", CUBE, keepdims="yes"), "expected True or False"),
    (case("sum", CUBE, axis="(0, 1"), "expected a tuple"),
    (case("clip", CUBE, a_min=0), '"a_max" is missing'),
    (case("Activation", CUBE, act_type="swish"), '"act_type" is "swish"; expected relu or'),
    (case("elemwise_add", CUBE), "input 1 is missing"),
    (case("elemwise_add", CUBE, x(2, 1, 4)), "equal shapes, not f32[2, 3, 4] and f32[2, 1, 4]"),
    (case("_maximum", CUBE, x(4)), "_maximum needs equal shapes"),
    (case("add_n", CUBE, CUBE, x(1, 3, 4), num_args=3), "add_n needs equal shapes"),
    (case("where", x(2, 3, 1), CUBE, CUBE), "where needs equal shapes"),
    (case("Reshape", CUBE, shape=(-1, -1)), "sizes that fit f32[2, 3, 4]"),
    (case("Reshape", CUBE, shape=(-2, -3)), "sizes that fit f32[2, 3, 4]"),
    (case("Reshape", CUBE, shape=(-4, 2)), "sizes that fit f32[2, 3, 4]"),
    (case("Reshape", CUBE, shape=(5, -1)), "do not fill"),
    (case("SliceChannel", CUBE, num_outputs=2), "a divisor of 3"),
    (case("slice", CUBE, begin=(0,), end=(1,), step=(0,)), '"step"'),
    (case("Pooling", MAP, kernel=(2, 2), stride=(0, 1)), "2 numbers of at least 1"),
    (case("Pooling", CUBE, kernel=(2, 2)), "rank 4"),
    (case("Convolution", MAP, w(2, 3, 1, 1), kernel=(1, 1), num_filter=4), "number of filters"),
    (case("_arange", start=0, stop=1, step=0), '"step"'),
    (case("_random_uniform"), '"shape" is missing'),
    (case("_linalg_maketrian", x(4)), "do not make a triangle"),
    (case("diag", x(2, 2), k=2), "has no diagonal 2"),
    (rnn("lstm", lstm_state_clip_min=-1, lstm_state_clip_max=1), "lstm_state_clip_m"),
    (rnn("lstm", use_sequence_length=True), "use_sequence_length"),
    (
        case("RNN", CUBE, w(9), x(1, 3, 2), mode="gru", state_size=2, num_layers=1),
        "the number of parameters is 9; expected 48",
    ),
]


@pytest.mark.parametrize(("bad", "message"), REFUSALS, ids=[c.key for c, _ in REFUSALS])
def test_refuses_by_name(tmp_path, bad, message):
    with pytest.raises(Refused, match=re.escape(message)) as refusal:
        run_cases(tmp_path, [bad], [1])
    assert "case0" in str(refusal.value)


ODD_VALUES = "0 -1 7 None () (0,) (-1,-1) (1,2,3) (0,0,0,0,0) -2147483648 nan True"


def damaged(random):
    """A case with one attribute or input changed or left out."""
    one = random.choice(random.choice([*FAMILIES.values(), RANDOM_CASES]))
    attributes, inputs = dict(one.attributes), list(one.inputs)
    if attributes and random.random() < 0.5:
        attributes[random.choice(list(attributes))] = random.choice(ODD_VALUES.split())
    elif inputs and random.random() < 0.15:
        inputs.pop()
    elif inputs:
        shape = [random.randint(1, 4) for _ in range(random.randint(1, 5))]
        dtype = random.choice(["float32", "float32", "float16", "int32"])
        inputs[random.randrange(len(inputs))] = random.choice([x, w])(*shape, dtype=dtype)
    return case(one.op, *inputs, **attributes)


def test_a_damaged_node_runs_or_is_refused_by_name(tmp_path):
    random = Random(0)
    refusals = []
    for _ in range(150):
        try:
            run_cases(tmp_path, [damaged(random)], [1], opened=random.random() < 0.3)
        except Refused as error:
            refusals.append(str(error))
    assert len(refusals) > 50
    assert [text for text in refusals if "case0" not in text] == []
