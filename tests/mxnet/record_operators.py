"""Records what MXNet gives for operator_cases.py.

With the packages of tests/mxnet/requirements.txt: python -m tests.mxnet.record_operators
"""

import json
import multiprocessing
import os

import mxnet as mx

from tests.mxnet.operator_cases import FAMILIES, RANDOM_CASES, moments, save_recording, symbol


def run(case):
    nodes = case.nodes("node")
    last = mx.sym.load_json(json.dumps(symbol(nodes, [[len(nodes) - 1, 0, 0]])))
    # A loaded symbol has the heads that it was given, while its internals have every output.
    outputs = mx.sym.Group([s for s in last.get_internals() if s.name == "node"])
    arrays = {f"node_{i}": mx.nd.array(a, dtype=a.dtype) for i, a in enumerate(case.arrays())}
    states = {name: arrays.pop(name) for name in outputs.list_auxiliary_states()}
    executor = outputs.bind(mx.cpu(), arrays, aux_states=states, grad_req="null")
    results = [output.asnumpy() for output in executor.forward(is_train=False)]
    # The second output of rrelu holds the slopes that training draws.
    return results[:1] if case.op == "LeakyReLU" else results


def fails_with_onednn(case):
    return (
        case.op == "amp_multicast"
        or (case.op == "Deconvolution" and "target_shape" in case.attributes)
        or case.attributes.get("pooling_convention") == "same"
    )


def main():
    mx.random.seed(0)
    cases = [case for family in FAMILIES.values() for case in family]
    outputs = {case.key: run(case) for case in cases if not fails_with_onednn(case)}
    for case in RANDOM_CASES:
        # The first draw of each row is kept for its type and shape.
        outputs[case.key] = [a for draws in run(case) for a in (draws[..., :1], moments(draws))]
    # MXNet reads this once, so it takes a new process.
    os.environ["MXNET_MKLDNN_ENABLED"] = "0"
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for case in filter(fails_with_onednn, cases):
            outputs[case.key] = pool.apply(run, (case,))
    save_recording(outputs)


if __name__ == "__main__":
    main()
