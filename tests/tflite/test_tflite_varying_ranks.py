"""Ranks that depend on sizes, against LiteRT."""

import numpy as np
import pytest

from tests.tflite.files import Graph, Options, fed, result, single
from tests.tflite.litert import assert_agrees, normal


@pytest.mark.parametrize("shape", [(1, 5, 1), (3, 5, 1), (1, 5, 2), (3, 5, 2)])
def test_squeeze_removes_every_size_that_is_1(tmp_path, shape):
    graph = Graph()
    x = fed(normal(1, 5, 1), shapeSignature=[-1, 5, -1])
    graph.add("SUM", [graph.add("SQUEEZE", [x], Options("Squeeze")), [0]], Options("Reducer"))
    assert_agrees(tmp_path, graph, feeds=[normal(*shape)])


@pytest.mark.parametrize("length", [1, 3])
def test_an_if_on_a_size(tmp_path, length):
    def row():
        return fed(normal(2, 1), shapeSignature=[2, -1])

    main, x = Graph(), row()
    shape = main.add("SHAPE", [x], Options("Shape", outType=2), result(np.int32))
    last = main.add("GATHER", [shape, [1]], Options("Gather"), result(np.int32))
    is_single = main.add("EQUAL", [last, [1]], out=result(np.bool_))
    main.add("IF", [is_single, x], Options("If", thenSubgraphIndex=1, elseSubgraphIndex=2))
    branches = single("RESHAPE", [row(), [-1]]), single("TANH", [row()])
    assert_agrees(tmp_path, main, *branches, feeds=[normal(2, length)])
