"""Model repositories in Triton's layout, of models that show which version answered."""

import os
import re
from pathlib import Path

import numpy as np

import inferry
from tests.e2e.generated_models import node, save, value
from tests.e2e.server_process import PATIENCE, wait_until

POLL = ["--model-control-mode", "poll", "--repository-poll-secs", "0.02"]
EXPLICIT = ["--model-control-mode", "explicit"]
ON_DEMAND = ["--model-control-mode", "on-demand"]


def scaler(folder, factor, width=4):
    """y = factor * x and z = factor * y, each from weights of its own."""
    weights = {name: np.eye(width, dtype=np.float32) * factor for name in "ab"}
    weights["b"] = weights["b"][:, ::-1].copy()
    nodes = [node("MatMul", ["x", "a"], ["y"]), node("MatMul", ["y", "b"], ["z"])]
    x, y, z = (value(name, ["batch", width]) for name in "xyz")
    return save(folder, nodes, [x], [y, z], weights)


def publish(model, version, factor=None, width=4):
    """Adds a version in one step, by default one whose factor is its number."""
    draft = scaler(model / f".draft{version}", factor or version, width)
    os.rename(draft, model / str(version))
    return model / str(version)


def connect(server):
    return inferry.Client(server.address, timeout=PATIENCE)


def ask(client, model, width=4):
    """The version that answered, and its factor."""
    outputs = client.predict(model, {"x": np.ones((1, width), np.float32)})
    factor = float(outputs["y"][0, 0])
    assert (outputs["y"] == factor).all()
    assert (outputs["z"] == factor**2).all()
    return int(outputs.model_version), factor


def await_answer(client, model, expected):
    def answers():
        known = any(each.name == model and each.ready for each in client.models())
        return known and ask(client, model) == expected

    wait_until(answers)


def process_status(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1])
