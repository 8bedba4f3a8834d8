"""Ways to store a model, and files that must be refused."""

import functools
import random

import numpy as np
import pytest
from ai_edge_litert.schema_py_generated import TensorType

from tests.e2e.cli_process import cli, failure
from tests.parity.runner import Refused, run
from tests.tflite import pictures
from tests.tflite.files import (
    Graph,
    Options,
    Tensor,
    describe,
    fed,
    make,
    pack,
    result,
    save,
    single,
    write,
)
from tests.tflite.litert import assert_agrees, assert_close, normal, run_inferry, run_litert

X = normal(1, 5)


def dense(x=None, weights=None):
    operands = [x or fed(X), weights or normal(3, 5), None]
    return single("FULLY_CONNECTED", operands, Options("FullyConnected"))


def with_buffers_outside(model, offset=4096):
    buffer = model.buffers[1]
    data, buffer.data = buffer.data.tobytes(), None
    buffer.offset, buffer.size = offset, len(data)
    return pack(model).ljust(4096, b"\0") + data


def test_weights_after_the_flatbuffer(tmp_path):
    path = write(tmp_path, with_buffers_outside(describe(dense())))
    assert_close(run_inferry(path, [X]), [X @ normal(3, 5).T])


def test_half_precision_weights(tmp_path):
    graph = Graph(fed(X))
    weights = graph.add("DEQUANTIZE", [normal(3, 5).astype(np.float16)])
    graph.add("FULLY_CONNECTED", [*graph.inputs, weights, None], Options("FullyConnected"))
    assert_agrees(tmp_path, graph)


def test_open_sizes(tmp_path):
    x = fed(normal(1, 1, 1, 2), shapeSignature=[-1, -1, -1, 2])
    graph = Graph()
    options = Options("Conv2D", strideH=2, strideW=3)
    y = graph.add("CONV_2D", [x, normal(4, 3, 4, 2), normal(4)], options)
    shape = graph.add("SHAPE", [x], Options("Shape", outType=TensorType.INT32), result(np.int32))
    sides = graph.add("SLICE", [shape, [1], [2]], out=result(np.int32))
    graph.add("RESIZE_NEAREST_NEIGHBOR", [y, sides], Options("ResizeNearestNeighbor"))
    for size in [(2, 7, 9, 2), (1, 8, 5, 2)]:
        path = assert_agrees(tmp_path, graph, feeds=[normal(*size)])
    assert "Batches  yes" in cli("inspect", path).stdout


@pytest.mark.parametrize("signature", [None, [-1, 5]])
def test_a_batch_that_a_reshape_fixes_opens(tmp_path, signature):
    graph = dense(fed(X, shapeSignature=signature))
    graph.add("RESHAPE", [*graph.outputs, [1, 3, 1]])
    rows = normal(4, 5)
    assert_close(run_inferry(save(tmp_path, graph), [rows]), [(rows @ normal(3, 5).T)[..., None]])


@pytest.mark.parametrize("name", ["features", "t0"])
def test_run_takes_the_signatures_name_or_the_tensors(tmp_path, name):
    model = describe(dense())
    inputs = [make("TensorMap", name="features", tensorIndex=0)]
    model.signatureDefs = [make("SignatureDef", signatureKey="f", inputs=inputs, outputs=[])]
    path = write(tmp_path, pack(model))
    assert "features" in cli("inspect", path).stdout
    assert_close(run(tmp_path, {name: X}, "cpu"), run_litert(path, [X]))


def test_all_unsupported_operators_are_named_at_once(tmp_path):
    main = single("LSH_PROJECTION", [fed(X)])
    main.add("MyOwnOperator", main.outputs)
    main.add("CALL_ONCE", [], Options("CallOnce", initSubgraphIndex=1), [])
    called, idle = single("HASHTABLE", []), single("SKIP_GRAM", [])
    message = failure("inspect", save(tmp_path, main.giving(*main.inputs), called, idle))
    assert message.endswith("not supported: HASHTABLE, LSH_PROJECTION, MyOwnOperator\n")


def changed(change):
    model = describe(dense())
    change(model, model.subgraphs[0])
    return pack(model)


def doubling():
    graph = Graph(fed(X))
    x = normal(1000)
    for _ in range(21):
        x = graph.add("CONCATENATION", [x, x], Options("Concatenation"))
    return graph


def calling(subgraph, times):
    graph = Graph(x := fed(X))
    options = Options("StableHLOComposite", decompositionSubgraphIndex=subgraph)
    for _ in range(times):
        x = graph.add("STABLEHLO_COMPOSITE", [x], options)
    return graph


def graphs(*subgraphs):
    return lambda: pack(describe(*subgraphs))


BAD_FILES = {
    "lacks the identifier TFL3": lambda: bytes(100),
    "damaged or cut short": lambda: pack(describe(dense()))[:200],
    "lie past its end": lambda: with_buffers_outside(describe(dense()), 2**64 - 8),
    "schema version 4": lambda: changed(lambda model, _: setattr(model, "version", 4)),
    "there is no tensor 9": lambda: changed(lambda _, main: main.outputs.append(9)),
    "there is no buffer 1": lambda: changed(lambda model, _: model.buffers.pop()),
    "there is no operator code 0": lambda: changed(lambda model, _: model.operatorCodes.pop()),
    '"t2": nothing gives it a value': lambda: changed(lambda _, main: main.operators.pop()),
    "needs 60 bytes, but its buffer has 2": graphs(dense(weights=Tensor(normal(3, 5), data=b"ab"))),
    '"t0": element type STRING': graphs(dense(fed(X, type=TensorType.STRING))),
    "expected finite, positive scales": graphs(dense(fed(np.int8(X), np.nan))),
    '"t2" (ADD): Add: sizes 5 and 2': graphs(single("ADD", [fed(X), normal(2)])),
    "expected window sizes, strides": graphs(single("MAX_POOL_2D", [fed(normal(1, 2, 2, 1))])),
    "constants grow far beyond": graphs(doubling()),
    "nest deeper than": graphs(calling(0, 1)),
    "graph grows far beyond": graphs(
        *(calling(i + 1, 9) for i in range(12)), single("NEG", [fed(X)])
    ),
}


@pytest.mark.parametrize("reason", BAD_FILES)
def test_a_bad_file_is_refused_with_its_reason(tmp_path, reason):
    path = write(tmp_path, BAD_FILES[reason]())
    message = failure("inspect", path)
    assert str(path) in message
    assert reason in message


def shared(table):
    """Packs to one place, however often a model lists it."""
    table.Pack = functools.cache(table.Pack)
    return table


def long_names(_, main):
    main.tensors += [shared(make("Tensor", name="x" * 100_000))] * 1000


def many_tables(model, main):
    main.tensors += [shared(make("Tensor"))] * 1000
    model.subgraphs = [shared(main)] * 1000


@pytest.mark.parametrize("inflate", [long_names, many_tables])
def test_a_small_file_cannot_describe_a_huge_one_by_sharing_parts(tmp_path, inflate):
    content = changed(inflate)
    assert len(content) < 110_000
    assert "damaged or cut short" in failure("inspect", write(tmp_path, content))


def test_options_of_another_operator_count_as_none(tmp_path):
    relu = Options("Mul", fusedActivationFunction=1)
    assert_agrees(tmp_path, single("ADD", [fed(X), -abs(X) - 1], relu))


def test_a_misnamed_file(tmp_path):
    path = save(tmp_path, dense()).rename(tmp_path / "model.onnx")
    assert "end its name with .tflite" in failure("inspect", path)


def test_damage_never_crashes(tmp_path):
    """`run` fails the test on any exit but success or a refusal."""
    sound = pictures.described_classifier(pictures.classifier())
    chance = random.Random(0)
    refusals = 0
    for _ in range(60):
        content = bytearray(sound)
        for _ in range(3):
            content[chance.randrange(len(content))] = chance.randrange(256)
        try:
            run_inferry(write(tmp_path, content), [pictures.NORMALIZED])
        except Refused:
            refusals += 1
    assert 0 < refusals < 60
