"""Seeded models of ai.onnx.ml, laid out as scikit-learn's and XGBoost's exporters do."""

import numpy as np
from onnx import helper, numpy_helper

ML = "ai.onnx.ml"
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
# Thresholds and features share these, so that ties are common.
GRID = np.arange(-4, 5) / 2


def node(kind, inputs=("x",), outputs=("y",), **attributes):
    def plain(name, value):
        if not isinstance(value, np.ndarray):
            return value
        tensors = ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values")
        is_tensor = name in tensors or name.endswith("_tensor")
        return numpy_helper.from_array(value) if is_tensor else value.ravel().tolist()

    attributes = {name: plain(name, value) for name, value in attributes.items()}
    return helper.make_node(kind, inputs, outputs, domain=ML, **attributes)


def model_of(nodes, x, outputs=None, opset=3, **constants):
    """Its input is like `x` with any number of rows. The last node's outputs are the default."""
    shape = ["rows", *x.shape[1:]] if x.ndim > 1 else x.shape
    graph = helper.make_graph(
        nodes,
        "classical",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs or nodes[-1].output],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid(ML, opset)]
    if any(not each.domain for each in nodes):
        opsets.append(helper.make_opsetid("", 17))
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def samples(rows=40, features=5, dtype=np.float32, missing=0.0):
    rng = np.random.default_rng(3)
    x = rng.choice(GRID, (rows, features))
    x[rng.random(x.shape) < missing] = np.nan
    return x.astype(dtype)


def forest(prefix, votes, *, trees=11, depths=(0, 4), features=5, modes=MODES[:1], stops=0.15):
    """The attributes of trees. votes(rng, tree) gives a leaf's weights by their targets.

    Leaves lie between the two `depths`, where `stops` is the chance that a node is one.
    """
    rng = np.random.default_rng(4)
    nodes, weights = [], []
    for tree in range(trees):
        levels = [0]
        for number, level in enumerate(levels):
            if level == depths[1] or (level >= depths[0] and rng.random() < stops):
                nodes.append((tree, number, "LEAF", 0, 0.0, 0, 0, 0))
                weights += [(tree, number, *vote) for vote in votes(rng, tree).items()]
                continue
            mode = modes[rng.integers(len(modes))]
            # ONNX Runtime takes NaN as unequal whatever the flag says.
            missing = int(mode == "BRANCH_NEQ" or rng.random() < 0.5)
            test = (mode, int(rng.integers(features)), float(GRID[rng.integers(len(GRID))]))
            nodes.append((tree, number, *test, missing, len(levels), len(levels) + 1))
            levels += [level + 1] * 2
    names = "treeids nodeids modes featureids values missing_value_tracks_true"
    names = [f"nodes_{name}" for name in [*names.split(), "truenodeids", "falsenodeids"]]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return {name: list(column) for name, column in zip(names, columns, strict=True)}


def boosted(targets=1):
    """Each tree adds to one target."""
    return lambda rng, tree: {tree % targets: rng.normal()}


def shares(classes, trees=11):
    """Each leaf holds the share of each class, as in a random forest."""
    return lambda rng, _: dict(enumerate(rng.dirichlet([1] * classes) / trees))


def ensemble(dtype=np.float32, **changes):
    """A TreeEnsemble of opset 5 with sets, and a tree that is one leaf."""
    attributes = {
        "n_targets": 2,
        "tree_roots": [0, 3, 4],
        "nodes_modes": np.uint8([6, 1, 6, 0, 3]),
        "nodes_featureids": [1, 2, 0, 0, 3],
        "nodes_splits": np.array([0, 0.5, 0, 0, -1], dtype),
        "nodes_missing_value_tracks_true": [0, 1, 0, 0, 1],
        "membership_values": np.array([-1, 1, 2, np.nan, 0, 1, -2, 7, np.nan], dtype),
        "nodes_truenodeids": [2, 2, 0, 4, 5],
        "nodes_trueleafs": [0, 1, 1, 1, 1],
        "nodes_falsenodeids": [1, 3, 1, 4, 6],
        "nodes_falseleafs": [0, 1, 1, 1, 1],
        "leaf_targetids": [0, 1, 0, 1, 0, 1, 0],
        "leaf_weights": np.array([0.1, 0.2, 0.3, 0.15, 0.25, 0.05, 0.35], dtype),
    }
    return node("TreeEnsemble", **attributes | changes)


def classifier(kind, labels, **attributes):
    numbers = "classlabels_int64s" if kind.startswith("Tree") else "classlabels_ints"
    attributes["classlabels_strings" if isinstance(labels[0], str) else numbers] = labels
    return node(kind, outputs=("label", "scores"), **attributes)


def numbers(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def svm(classes, kernel="RBF", probabilities=False):
    """The attributes of an SVMClassifier on five features."""
    counts = [3, 1, 4, 2][:classes]
    pairs = classes * (classes - 1) // 2
    attributes = {
        "kernel_type": kernel,
        "kernel_params": [0.2, 0.5, 3.0],
        "vectors_per_class": counts,
        "support_vectors": numbers(sum(counts), 5),
        "coefficients": numbers(classes - 1, sum(counts)),
        "rho": numbers(pairs) / 10,
    }
    if probabilities:
        attributes |= {"prob_a": -1 - abs(numbers(pairs)), "prob_b": numbers(1, pairs) / 5}
    return attributes


def small_models():
    """One of each operator, for the fuzzer to start from."""
    x = samples()
    small = {"trees": 2, "depths": (1, 2), "modes": MODES}
    names = ["ant", "bee", "cow"]
    for each in [
        node("TreeEnsembleRegressor", n_targets=2, **forest("target", boosted(2), **small)),
        classifier("TreeEnsembleClassifier", [0, 1], **forest("class", boosted(), **small)),
        classifier("TreeEnsembleClassifier", names, **forest("class", shares(3), **small)),
        ensemble(post_transform=4),
        classifier("SVMClassifier", names, **svm(3, probabilities=True)),
        classifier("LinearClassifier", [0, 1], coefficients=numbers(5), intercepts=[1.0]),
        node("LinearRegressor", targets=2, coefficients=numbers(2, 5)),
        node("SVMRegressor", n_supports=1, support_vectors=x[0], coefficients=[1.0], rho=[0.0]),
        node("Scaler", offset=numbers(5), scale=[2.0]),
        node("Imputer", imputed_value_floats=numbers(5)),
        node("Normalizer", norm="L2"),
        node("Binarizer", threshold=1.0),
        node("FeatureVectorizer", inputdimensions=[7]),
        node("OneHotEncoder", cats_int64s=[0, 2]),
        node("LabelEncoder", keys_floats=[1.0, np.nan, 0.0], values_strings=names),
        node("ZipMap", classlabels_int64s=[1, 2, 3, 4, 5]),
    ]:
        yield model_of([each], x)
