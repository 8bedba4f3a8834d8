"""`squeeze` with no axis, which MXNet defines as NumPy does."""

import numpy as np
import pytest

from tests.mxnet.checkpoints import Net, save, write_json
from tests.parity.runner import run


@pytest.mark.parametrize("batch", [1, 3])
def test_squeeze_removes_an_open_size_that_is_1(tmp_path, batch):
    net = Net()
    total = net.add("cumsum", net.add("squeeze", net.input("data")), axis=0)
    prefix = save(tmp_path / "net", net.symbol(total), net.params)
    inputs = [{"data_name": "data", "data_shape": [0, 5, 1]}]
    write_json(tmp_path / "signature.json", {"inputs": inputs})
    x = np.arange(batch * 5, dtype="f").reshape(batch, 5, 1)
    [y] = run(prefix, {"data": x}, "cpu")
    np.testing.assert_array_equal(y, x.squeeze().cumsum(axis=0), strict=True)
