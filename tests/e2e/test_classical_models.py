"""A classifier as scikit-learn's exporter writes it, through the server."""

import numpy as np

import inferry
from tests.e2e.server_process import PATIENCE
from tests.parity.classical import classifier, forest, model_of, node, samples, shares
from tests.parity.graphs import save
from tests.parity.runner import run_oracle


def test_its_labels_turn_an_index_back_into_the_class_name(start_server, tmp_path):
    names = ["stays", "leaves", "d\N{LATIN SMALL LETTER E WITH ACUTE}cide"]
    x = samples(missing=0.1)
    nodes = [
        classifier("TreeEnsembleClassifier", names, **forest("class", shares(3))),
        node("ZipMap", ["scores"], ["maps"], classlabels_strings=names),
    ]
    path = save(model_of(nodes, x, ["label", "maps"]), tmp_path)
    with inferry.Client(start_server(path).address, timeout=PATIENCE) as client:
        labels = client.describe("model").labels
        outputs = client.predict("model", x)
    answers, maps = run_oracle(path, {"x": x})
    assert [labels[index] for index in outputs["label_index"]] == list(answers)
    expected = [[row[label] for label in labels] for row in maps]
    np.testing.assert_allclose(outputs["maps"], expected, atol=1e-6)
