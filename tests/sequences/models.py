"""Tiny models whose answers show every step that they have taken, and in which order."""

import os

import numpy as np

from tests.e2e.generated_models import node, save, value

STATE = {"state": [{"input": "before", "output": "after"}]}


def history(folder, base=10, config=STATE, width=2):
    """y = base * (the y before) + x, so that the digits of y are the steps."""
    nodes = [
        node("Mul", ["before", "base"], ["shifted"]),
        node("Add", ["shifted", "x"], ["after"]),
        node("Identity", ["after"], ["y"]),
    ]
    before, x, after, y = (value(n, ["batch", width]) for n in ("before", "x", "after", "y"))
    return save(folder, nodes, [before, x], [after, y], {"base": np.float32(base)}, config)


def publish(model, version, base):
    os.rename(history(model / f".draft{version}", base), model / str(version))


def step(digit):
    return {"x": np.full((1, 2), digit, np.float32)}
