"""Subgraphs, against LiteRT."""

import numpy as np
import pytest

from tests.e2e.cli_process import cli
from tests.tflite.files import Graph, Options, fed, result, single
from tests.tflite.litert import assert_agrees, normal

I32 = np.int32
ROW = normal(1, 4)
WHILE = Options("While", condSubgraphIndex=1, bodySubgraphIndex=2)


@pytest.mark.parametrize("condition", [False, True])
@pytest.mark.parametrize("is_known", [False, True])
def test_if(tmp_path, condition, is_known):
    condition = np.array([condition])
    options = Options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    main = single("IF", [condition if is_known else fed(condition), fed(ROW)], options)
    assert_agrees(tmp_path, main, single("TANH", [fed(ROW)]), single("TILE", [fed(ROW), [1, 2]]))


def counted_loop(count, grows=False):
    """Takes a counter, its limit, a row and weights, and puts the row through a dense layer."""

    def ports():
        return [fed(I32(0)), fed(I32(0)), fed(ROW, shapeSignature=[-1, 4]), fed(normal(4, 4))]

    test = Graph(*ports())
    test.add("LESS", test.inputs[:2], out=result(np.bool_))
    body = Graph(*ports())
    counter, limit, row, weights = body.inputs
    counter = body.add("ADD", [counter, 1], Options("Add"), result(I32))
    layer = body.add("FULLY_CONNECTED", [row, weights, normal(4)], Options("FullyConnected"))
    layer = body.add("TANH", [layer])
    if grows:
        layer = body.add("CONCATENATION", [row, layer], Options("Concatenation"))
    outputs = [result(I32), result(I32), result(), result()]
    main = single("WHILE", [0, count, fed(ROW), normal(4, 4) / 4], WHILE, outputs)
    return main.giving(outputs[2]), test, body.giving(counter, limit, layer, weights)


@pytest.mark.parametrize("count", [0, 3, 3000, fed(I32(0)), fed(I32(4))])
def test_while(tmp_path, count):
    assert_agrees(tmp_path, *counted_loop(count))


@pytest.mark.parametrize("count", [3, fed(I32(3))])
def test_a_loop_whose_value_grows(tmp_path, count):
    assert_agrees(tmp_path, *counted_loop(count, grows=True))


def test_a_short_counted_loop_is_batched(tmp_path):
    path = assert_agrees(tmp_path, *counted_loop(5))
    assert "Batches  yes" in cli("inspect", path).stdout


def test_a_composite_runs_its_decomposition(tmp_path):
    options = Options("StableHLOComposite", name="example.tanh", decompositionSubgraphIndex=1)
    main = single("STABLEHLO_COMPOSITE", [fed(ROW)], options)
    assert_agrees(tmp_path, main, single("TANH", [fed(ROW)]), expected=[np.tanh(ROW)])
