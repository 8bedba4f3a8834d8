"""The detection operators, against MXNet's recorded outputs."""

import numpy as np
import pytest

from tests.mxnet import detection_cases
from tests.mxnet.checkpoints import Net, save, write_json
from tests.mxnet.recorded import outputs_of
from tests.parity.runner import Refused, run


@pytest.mark.parametrize(("context", "is_open"), [("reference", False), ("cpu", True)])
@pytest.mark.parametrize("name", detection_cases.CASES)
def test_agrees_with_mxnet(tmp_path, name, context, is_open):
    symbol, inputs = detection_cases.case(name)
    if is_open:
        described = [{"name": key, "shape": [-1] * x.ndim} for key, x in inputs.items()]
        write_json(tmp_path / "inferry.json", {"inputs": described})
    outputs = run(save(tmp_path / "net", symbol, {}), inputs, context)
    for ours, theirs in zip(outputs, outputs_of(name), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=2e-5, strict=True)


def test_a_region_of_no_picture_gives_zeros(tmp_path):
    net = Net()
    inputs = {"maps": detection_cases.MAPS[0], "regions": detection_cases.regions([-1, -1])}
    attributes = {"pooled_size": (2, 2), "spatial_scale": 0.5}
    head = net.add("_contrib_ROIAlign", *map(net.input, inputs), **attributes)
    [pooled] = run(save(tmp_path / "net", net.symbol(head), {}), inputs, "cpu")
    np.testing.assert_array_equal(pooled, np.zeros((2, 12, 2, 2)))


@pytest.mark.parametrize(
    ("name", "attribute", "value", "message"),
    [
        ("prior", "ratios", "()", '"ratios"'),
        ("detect", "variances", "(0.1,)", '"variances"'),
        ("nms", "in_format", "middle", '"in_format"'),
        ("nms", "coord_start", "5", "outside axis"),
        ("align", "pooled_size", "(0, 2)", '"pooled_size"'),
        ("proposal", "scales", "(8,)", "scores of a cell"),
    ],
)
def test_bad_attributes_are_refused(tmp_path, name, attribute, value, message):
    symbol, inputs = detection_cases.case(name)
    symbol["nodes"][-1].setdefault("attrs", {})[attribute] = value
    with pytest.raises(Refused, match=message):
        run(save(tmp_path / "net", symbol, {}), inputs, "cpu")
