"""The operators of ai.onnx.ml, against ONNX Runtime or, where it errs, the specification."""

import re
import subprocess

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.e2e.server_process import BIN
from tests.parity.classical import (
    MODES,
    boosted,
    classifier,
    ensemble,
    forest,
    model_of,
    node,
    numbers,
    samples,
    shares,
    svm,
)
from tests.parity.graphs import assert_agrees, save
from tests.parity.runner import Refused, run, run_oracle

TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]
NAMES = ["cow", "ant", "b\N{LATIN SMALL LETTER E WITH ACUTE}e"]
X = samples()
HOLED = samples(missing=0.2)


@pytest.fixture
def check(tmp_path):
    def compare(each, x=X, expected=None, **options):
        path = save(model_of(each if isinstance(each, list) else [each], x, **options), tmp_path)
        assert_agrees(path, {"x": x}, expected)
        return path

    return compare


@pytest.fixture
def refusal(tmp_path):
    def message(*nodes, x=X, **options):
        with pytest.raises(Refused) as refused:
            run(save(model_of(nodes, x, **options), tmp_path), {"x": x}, "cpu")
        return str(refused.value)

    return message


def inspected(path):
    command = [BIN / "inferry", "inspect", path]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout


def stump(prefix="target", **changes):
    """x[0] <= 0 gives 0.2, and anything else 0.7."""
    attributes = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 0],
        "nodes_values": [0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{prefix}_treeids": [0, 0],
        f"{prefix}_nodeids": [1, 2],
        f"{prefix}_ids": [0, 0],
        f"{prefix}_weights": [0.2, 0.7],
    }
    return attributes | changes


def regressor(attributes, n_targets=1, **more):
    return node("TreeEnsembleRegressor", n_targets=n_targets, **attributes | more)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_comparison_with_ties_and_missing_values(check, dtype):
    trees = forest("target", boosted(), trees=30, modes=MODES)
    x = samples(300, dtype=dtype, missing=0.2)
    x[:3] = [[np.inf], [-np.inf], [-0.0]]
    check(regressor(trees, base_values=[3.0]), x)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_whole_number_features(check, dtype):
    trees = forest("class", shares(3), modes=MODES)
    check(classifier("TreeEnsembleClassifier", [4, 2, 9], **trees), samples(dtype=dtype))


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_aggregates_with_targets_that_get_no_vote(check, aggregate):
    def votes(rng, _):
        return {int(rng.integers(4)): rng.choice([0, rng.normal()])}

    trees = forest("target", votes, trees=5)
    check(regressor(trees, 4, aggregate_function=aggregate), HOLED)


def test_a_target_with_no_vote_keeps_its_base_value(check):
    trees = regressor(stump(), 2, base_values=[1.0, 2.0])
    check(trees, np.float32([[-1], [1]]), [np.float32([[1.2, 2], [1.7, 2]])])


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_transforms(check, transform):
    # The last class has no votes, so that SOFTMAX_ZERO has a zero to leave alone.
    labels = [4, 2, 9, 7][: 3 if transform == "PROBIT" else 4]
    # Scores stay below a half, near which ONNX Runtime's probit loses its digits.
    trees = forest("class", shares(3, 22))
    check(classifier("TreeEnsembleClassifier", labels, post_transform=transform, **trees))


@pytest.mark.parametrize(
    ("votes", "attributes"),
    [
        (lambda rng, _: {0: rng.random() / 11}, {}),
        (lambda rng, _: {1: rng.random() / 11}, {}),
        (boosted(), {}),
        (boosted(), {"post_transform": "LOGISTIC"}),
        (boosted(), {"post_transform": "LOGISTIC", "base_values": [-0.4]}),
    ],
)
def test_two_classes_from_one_score(check, votes, attributes):
    check(classifier("TreeEnsembleClassifier", [5, 7], **forest("class", votes), **attributes))


def test_the_label_is_the_likelier_class_where_onnx_runtime_gives_the_other(check):
    x = np.float32([[-1], [1]])
    p = sigmoid(np.float32([[0.2], [0.7]]))
    one = classifier("TreeEnsembleClassifier", [5, 7], post_transform="LOGISTIC", **stump("class"))
    check(one, x, [np.int64([7, 7]), np.hstack([1 - p, p])])
    votes = {"treeids": [0] * 4, "nodeids": [1, 1, 2, 2], "ids": [0, 1, 0, 1]}
    votes = {f"class_{name}": column for name, column in votes.items()}
    scores = np.float32([[0.8, 0.2], [0.3, 0.7]])
    both = stump("class", class_weights=scores, **votes)
    check(classifier("TreeEnsembleClassifier", [5, 7], **both), x, [np.int64([5, 7]), scores])


def test_a_lone_target_is_transformed_too(check):
    expected = sigmoid(np.float32([[0.2], [0.7]]))
    check(regressor(stump(), post_transform="LOGISTIC"), np.float32([[-1], [1]]), [expected])


def test_a_missing_value_follows_its_flag_when_the_test_is_for_inequality(check):
    trees = stump(nodes_modes=["BRANCH_NEQ", "LEAF", "LEAF"])
    check(regressor(trees), np.float32([[np.nan], [0], [1]]), [np.float32([[0.7], [0.7], [0.2]])])


def test_double_thresholds_keep_their_digits(check):
    trees = stump(nodes_values=None, nodes_values_as_tensor=np.array([1 + 1e-12, 0, 0]))
    check(regressor(trees), np.array([[1], [1 + 1e-12], [1 + 2e-12]]))


def test_a_tree_whose_root_is_listed_last(check):
    backwards = {name: column[::-1] for name, column in stump().items()}
    check(regressor(backwards), np.float32([[-1], [1]]), [np.float32([[0.2], [0.7]])])


def test_a_tree_deeper_than_the_stack(check):
    count = 100_000
    trees = stump(
        nodes_treeids=[0] * (count + 2),
        nodes_nodeids=list(range(count + 2)),
        nodes_modes=["BRANCH_EQ"] * count + ["LEAF"] * 2,
        nodes_featureids=[0] * (count + 2),
        nodes_values=np.arange(count + 2.0),
        nodes_truenodeids=[count + 1] * (count + 2),
        nodes_falsenodeids=list(range(1, count + 3)),
        target_nodeids=[count, count + 1],
    )
    check(regressor(trees), np.float32([[0.5], [count - 1]]), [np.float32([[0.2], [0.7]])])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("aggregate", "transform"), [(1, 0), (0, 4), (2, 0), (3, 3)])
def test_the_newest_operator(check, dtype, aggregate, transform):
    trees = ensemble(dtype, aggregate_function=aggregate, post_transform=transform)
    # ONNX Runtime drops a feature's fraction before it looks in a set.
    check(trees, np.trunc(samples(200, dtype=dtype, missing=0.1)), opset=5)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "node 0 of tree 0 is part of a cycle"),
        ({"nodes_falsenodeids": [3, 0, 0]}, '"nodes_falsenodeids" names node 3 of tree 0'),
        ({"nodes_nodeids": [0, 1, 1]}, "node 1 of tree 0 is listed twice"),
        ({"nodes_values": [0.0]}, '"nodes_values" has 1 entries; expected 3'),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, 'unknown mode "BRANCH"'),
        ({"nodes_featureids": [-1, 0, 0]}, "node 0 of tree 0 tests feature -1"),
        ({"nodes_featureids": [5, 0, 0]}, "at least 6 features"),
        ({"target_ids": [0, 1]}, "a leaf votes for 1"),
        ({"target_treeids": [0, 1]}, "names node 2 of tree 1"),
        ({"target_weights": [0.0, np.nan]}, "weight is NaN"),
        ({"base_values": [1.0, 2.0]}, '"base_values" has 2 entries; expected 1'),
    ],
)
def test_a_malformed_tree_is_refused(refusal, changes, said):
    message = refusal(regressor(stump(**changes)))
    assert 'node "y" (ai.onnx.ml.TreeEnsembleRegressor)' in message
    assert said in message


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"nodes_trueleafs": [0, 1, 0, 1, 1]}, "a cycle"),
        ({"nodes_falsenodeids": [1, 7, 1, 4, 6]}, "names leaf 7 of 7"),
        ({"tree_roots": [5]}, '"tree_roots" names node 5 of 5'),
        ({"membership_values": np.float32([1, np.nan])}, "has no set for node 2"),
        ({"nodes_modes": np.uint8([6, 1, 6, 0, 7])}, "unknown mode 7"),
        ({"post_transform": 5}, '"post_transform" must be 0 to 4'),
    ],
)
def test_a_malformed_ensemble_is_refused(refusal, changes, said):
    assert said in refusal(ensemble(**changes), opset=5)


def chained(count, roots):
    """Trees that all are the same chain of `count` branches."""
    return ensemble(
        tree_roots=[0] * roots,
        nodes_modes=np.uint8([4] * count),
        nodes_featureids=[0] * count,
        nodes_splits=np.float32([99] * count),
        nodes_missing_value_tracks_true=None,
        membership_values=None,
        nodes_truenodeids=[0] * count,
        nodes_trueleafs=[1] * count,
        nodes_falsenodeids=[*range(1, count), 1],
        nodes_falseleafs=[0] * (count - 1) + [1],
    )


def test_trees_may_share_branches_up_to_a_limit(check, refusal):
    check(chained(100, 50), X[:1], [np.float32([[0, 50 * 0.2]])], opset=5)
    assert "a row could take 4000000 steps" in refusal(chained(2000, 2000), opset=5)


def named(each, name):
    each.name = name
    return each


def test_an_xgboost_export_that_lost_its_targets_is_refused(check, refusal):
    def export(voted):
        trees = forest("target", boosted(voted), trees=6)
        return named(regressor(trees, 2), "TreeEnsembleRegressor")

    assert "every tree votes for the first of 2 targets" in refusal(export(1))
    check(export(2))
    check(named(export(1), "mine"))


def test_a_lightgbm_forest_that_is_divided_by_the_wrong_count_is_refused(check, refusal):
    def export(count, name="LgbmRegressor"):
        trees = named(regressor(forest("target", boosted(), trees=count)), name)
        return [trees, helper.make_node("Div", ["y", "denominator"], ["mean"])]

    hundred = {"denominator": np.float32(100)}
    assert "divides the sum of 10 trees by 100" in refusal(*export(10), **hundred)
    check(export(100), **hundred)
    check(export(10, "mine"), **hundred)


def test_a_lightgbm_forest_whose_first_class_always_wins_is_refused(refusal):
    trees = forest("class", boosted(), trees=100)
    trees = classifier("TreeEnsembleClassifier", [0, 1], post_transform="LOGISTIC", **trees)
    said = refusal(
        named(trees, "LgbmClassifier"),
        node("ArrayFeatureExtractor", ["scores", "column"], ["second"]),
        helper.make_node("Div", ["second", "denominator"], ["mean"]),
        column=np.int64(1),
        denominator=np.float32(100),
    )
    assert "the first class always wins" in said


def test_the_newest_operator_numbers_its_transforms_as_specified(check):
    x = np.trunc(X)
    [raw] = run_oracle(check(ensemble(), x, opset=5), {"x": x})
    softmax = np.exp(raw) / np.exp(raw).sum(1, keepdims=True)
    check(ensemble(post_transform=1), x, [softmax], opset=5)
    check(ensemble(post_transform=2), x, [sigmoid(raw)], opset=5)


def test_sets_go_by_the_order_of_their_nodes_and_not_of_the_trees(check):
    check(ensemble(tree_roots=[2, 0]), np.trunc(X), opset=5)


def test_a_future_opset_is_refused(refusal):
    assert "opset 6 of ai.onnx.ml is not supported" in refusal(ensemble(), opset=6)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC"])
@pytest.mark.parametrize(("labels", "rows"), [([5, 7], 1), ([5, 7], 2), ([4, 2, 9], 3)])
def test_linear_classifiers(check, labels, rows, transform):
    weights = {"coefficients": numbers(rows, 5), "intercepts": numbers(rows)}
    check(classifier("LinearClassifier", labels, post_transform=transform, **weights))


@pytest.mark.parametrize("more", [{}, {"intercepts": numbers(3), "post_transform": "SOFTMAX"}])
def test_linear_regressors(check, more):
    check(node("LinearRegressor", targets=3, coefficients=numbers(3, 5), **more))


@pytest.mark.parametrize(
    ("classes", "kernel", "probabilities"),
    [
        (2, "RBF", False),
        (2, "LINEAR", True),
        (3, "POLY", False),
        (4, "SIGMOID", False),
        (4, "RBF", True),
    ],
)
def test_support_vector_classifiers(check, classes, kernel, probabilities):
    attributes = svm(classes, kernel, probabilities)
    check(classifier("SVMClassifier", [4, 2, 9, 7][:classes], **attributes))


@pytest.mark.parametrize("more", [{}, {"one_class": 1}, {"n_supports": 0, "support_vectors": None}])
def test_support_vector_regressors(check, more):
    attributes = {"n_supports": 5, "support_vectors": numbers(5, 5), "kernel_type": "RBF"}
    attributes |= {"kernel_params": [0.2, 0.0, 0.0], "coefficients": numbers(5), "rho": [0.1]}
    check(node("SVMRegressor", **attributes | more))


def test_a_radial_kernel_on_features_that_were_never_scaled(check):
    vectors = np.float32(numbers(6, 5) * 3000)
    attributes = {"n_supports": 6, "support_vectors": vectors, "kernel_type": "RBF"}
    attributes |= {"kernel_params": [0.2, 0.0, 0.0], "coefficients": numbers(6), "rho": [0.0]}
    check(node("SVMRegressor", **attributes), vectors + X[:6])


def test_coefficients_for_other_features_are_refused(refusal):
    said = refusal(node("LinearRegressor", coefficients=numbers(4)))
    assert '"coefficients" is for 4 features, but the input has 5' in said


WHOLE = samples(dtype=np.int64)
WITH_A_ROW_OF_ZEROS = np.vstack([X, 0 * X[:1]])
FEATURE_CASES = [
    (node("Scaler", offset=numbers(5), scale=numbers(1, 5)), X),
    (node("Scaler", offset=[0.5], scale=[3.0]), WHOLE),
    (node("Scaler", offset=[1e9], scale=[1.0]), X.astype(np.float64) + 1e9),
    *[(node("Normalizer", norm=norm), WITH_A_ROW_OF_ZEROS) for norm in ("MAX", "L1", "L2")],
    (node("Normalizer", norm="L2"), WHOLE[0]),
    (node("Imputer", imputed_value_floats=numbers(5), replaced_value_float=np.nan), HOLED),
    (node("Imputer", imputed_value_floats=[9.0]), HOLED),
    (node("Imputer", imputed_value_int64s=[9], replaced_value_int64=-1), WHOLE),
    (node("Binarizer", threshold=0.5), X),
    (node("FeatureVectorizer", ["x", "x", "x"], inputdimensions=[5, 2, 7]), WHOLE),
    (node("OneHotEncoder", cats_int64s=[1, -2, 0]), HOLED),
    (node("OneHotEncoder", cats_int64s=[2, 1, 0, -1, -2], zeros=0), WHOLE),
    (node("LabelEncoder", keys_int64s=[2, -1, 0], values_floats=numbers(3)), WHOLE),
    (node("LabelEncoder", keys_floats=[np.nan, 2, -1, 0, 0.5], values_int64s=range(5)), HOLED),
    (
        node("LabelEncoder", keys_int64s=[2**60], values_int64s=[2**61 + 1], default_int64=7),
        np.int64([2**60, 2**60 + 1]),
    ),
    (
        node(
            "LabelEncoder",
            keys_tensor=np.array([0.5, -2]),
            values_tensor=np.array([0.1, 0.2]),
            default_tensor=np.array([9.0]),
        ),
        X.astype(np.float64),
    ),
]


@pytest.mark.parametrize(("each", "x"), FEATURE_CASES, ids=[n.op_type for n, _ in FEATURE_CASES])
def test_features(check, each, x):
    check(each, x, opset=4)


@pytest.mark.parametrize("x", [X, WHOLE[0], X.reshape(4, 10, 5)])
def test_picking_features(check, x):
    check(node("ArrayFeatureExtractor", ["x", "picks"]), x, picks=[[4, 0], [0, 2]])


def test_the_last_of_equal_keys_counts(check):
    encoder = node("LabelEncoder", keys_int64s=[1, 2, 1], values_int64s=[5, 6, 7])
    check(encoder, np.int64([1, 2]), [np.int64([7, 6])], opset=4)


def test_an_unknown_category_fails_its_request_and_rows_still_batch(refusal, tmp_path):
    said = refusal(node("OneHotEncoder", cats_int64s=[0, 1], zeros=0))
    assert "a value is in none of the categories" in said
    every = node("OneHotEncoder", cats_int64s=range(-9, 10), zeros=0)
    assert re.search(r"Batches:? +yes", inspected(save(model_of([every], WHOLE), tmp_path)))


def zipped(labels):
    key = "classlabels_strings" if isinstance(labels[0], str) else "classlabels_int64s"
    return node("ZipMap", ["scores"], ["maps"], **{key: labels})


def exported_classifiers(labels):
    """The three ways to a label: an operator's own, from a table, and through an encoder."""
    trees = classifier("TreeEnsembleClassifier", labels, **forest("class", shares(3)))
    yield [trees, helper.make_node("Identity", ["label"], ["answer"]), zipped(labels)], {}
    scores = node("LinearRegressor", outputs=["scores"], targets=3, coefficients=numbers(3, 5))
    best = helper.make_node("ArgMax", ["scores"], ["best"], axis=1, keepdims=0)
    picked = node("ArrayFeatureExtractor", ["classes", "best"], ["picked"])
    flat = helper.make_node("Reshape", ["picked", "flat"], ["answer"])
    yield [scores, best, picked, flat, zipped(labels)], {"classes": labels, "flat": [-1]}
    key = "values_strings" if isinstance(labels[0], str) else "values_int64s"
    encoded = node("LabelEncoder", ["best"], ["answer"], keys_int64s=[0, 1, 2], **{key: labels})
    yield [scores, best, encoded, zipped(labels)], {}


@pytest.mark.parametrize("labels", [[4, 2, 9], NAMES])
def test_maps_become_scores_and_names_become_indices(tmp_path, labels):
    for nodes, constants in exported_classifiers(labels):
        path = save(model_of(nodes, X, ["answer", "maps"], **constants), tmp_path)
        answers, maps = run_oracle(path, {"x": X})
        if labels is NAMES:
            answers = np.int64([NAMES.index(name) for name in answers])
        scores = np.float32([[row[label] for label in labels] for row in maps])
        assert_agrees(path, {"x": X}, [answers, scores])
        said = inspected(path)
        assert ("answer_index" in said) == (labels is NAMES)
        assert re.search(r"Batches:? +yes", said)


def test_a_name_is_never_taken_for_its_index(refusal):
    trees = classifier("TreeEnsembleClassifier", ["30", "10", "20"], **forest("class", shares(3)))
    cast = helper.make_node("Cast", ["label"], ["number"], to=TensorProto.INT64)
    assert 'computes with the class names in "label"' in refusal(trees, cast)
    assert "two lists of class names" in refusal(trees, zipped(NAMES))
