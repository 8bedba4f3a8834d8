"""Writes expected.npz with MXNet, in the environment of requirements.txt.

python -m tests.mxnet.record_expected
"""

import json
import tempfile
from pathlib import Path

import mxnet as mx
import numpy as np

from tests.mxnet import detection_cases, networks
from tests.mxnet.checkpoints import params_bytes, save
from tests.mxnet.mxnet_oracle import bind, seed_symbol, use_plain_operators


def public_outputs(name, folder, expected):
    shape, low, high = networks.PUBLIC_MODELS[name]
    [symbol_file] = (networks.PUBLIC / name).glob("*-symbol.json")
    prefix = Path(str(symbol_file).removesuffix("-symbol.json"))
    if name.startswith("symonly"):
        prefix, shapes = seed_symbol(symbol_file, shape, folder)
        expected[f"{name} shapes"] = np.frombuffer(json.dumps(shapes).encode(), np.uint8)
    return bind(prefix, {"data": networks.uniform(name, shape, low, high)})()


def runs(folder, expected):
    """Each case's name and outputs."""
    prefix = folder / "net"
    for name in detection_cases.CASES:
        symbol, inputs = detection_cases.case(name)
        yield name, bind(save(prefix, symbol, {}), inputs)()
    for name in networks.PUBLIC_MODELS:
        yield name, public_outputs(name, folder, expected)
    pixels = networks.picture()[None].astype(np.float32)
    inputs = {"data": pixels.transpose(0, 3, 1, 2), "label": -np.ones((1, 1, 6))}
    yield "training ssd", bind(save(prefix, *networks.training_ssd()), inputs)()[-1:]
    yield "gluon detector", bind(save(prefix, *networks.gluon_detector()), {"data": pixels})()
    samples = {"data": networks.SAMPLES}
    yield "classifier", bind(save(prefix, *networks.classifier()), samples)()
    yield "oldest", bind(save(prefix, *networks.oldest_symbol(), generation="legacy"), samples)()


def check_generations(path):
    for generation in ["legacy", "v1", "v2", "v3"]:
        path.write_bytes(params_bytes({"x": networks.SAMPLES}, generation))
        with mx.np_shape(generation == "v3"):
            np.testing.assert_array_equal(mx.nd.load(str(path))["x"].asnumpy(), networks.SAMPLES)


def record_sparse(path, expected):
    dense = np.float32([[0, 1, 0], [0, 0, 0], [2, 0, 3], [0, 0, 0]])
    arrays = {f"arg:{kind}": mx.nd.array(dense).tostype(kind) for kind in ["row_sparse", "csr"]}
    arrays["arg:empty"] = mx.nd.sparse.zeros("csr", dense.shape)
    mx.nd.save(str(path), arrays)
    expected["sparse file"] = np.frombuffer(path.read_bytes(), np.uint8)
    expected.update({f"sparse/{i}": array.asnumpy() for i, array in enumerate(arrays.values())})


def main():
    use_plain_operators()
    expected = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        check_generations(folder / "arrays")
        record_sparse(folder / "arrays", expected)
        for case, outputs in runs(folder, expected):
            expected.update({f"{case}/{i}": output for i, output in enumerate(outputs)})
    np.savez_compressed(networks.EXPECTED, **expected)


if __name__ == "__main__":
    main()
