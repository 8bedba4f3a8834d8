"""Writes MXNet's files without MXNet. record_expected.py checks that MXNet reads them."""

import json
import struct
from pathlib import Path

TYPE_FLAGS = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"]
MAGIC = {"v1": 0xF993FAC8, "v2": 0xF993FAC9, "v3": 0xF993FACA}


class Net:
    """A symbol in the making. Methods take and give [node, output, version] entries."""

    def __init__(self):
        self.nodes = []
        self.params = {}

    def add(self, op, *inputs, name=None, **attributes):
        node = {"op": op, "name": name or f"node{len(self.nodes)}", "inputs": list(inputs)}
        if attributes:
            node["attrs"] = {key: str(value) for key, value in attributes.items()}
        self.nodes.append(node)
        return [len(self.nodes) - 1, 0, 0]

    def input(self, name):
        return self.add("null", name=name)

    def weight(self, name, array, kind="arg"):
        self.params[f"{kind}:{name}"] = array
        return self.input(name)

    def symbol(self, *heads):
        return {
            "nodes": self.nodes,
            "arg_nodes": [i for i, node in enumerate(self.nodes) if node["op"] == "null"],
            "heads": list(heads),
            "attrs": {"mxnet_version": ["int", 10901]},
        }


def array_bytes(array, generation="v2"):
    if generation == "legacy":
        start = struct.pack(f"<I{array.ndim}I", array.ndim, *array.shape)
    else:
        start = struct.pack("<I", MAGIC[generation])
        start += b"" if generation == "v1" else struct.pack("<i", 0)
        start += struct.pack(f"<i{array.ndim}q", array.ndim, *array.shape)
    return start + struct.pack("<3i", 1, 0, TYPE_FLAGS.index(array.dtype.name)) + array.tobytes()


def params_bytes(params, generation="v2"):
    parts = [struct.pack("<3Q", 0x112, 0, len(params))]
    parts += [array_bytes(array, generation) for array in params.values()]
    parts.append(struct.pack("<Q", len(params)))
    parts += [struct.pack("<Q", len(name)) + name.encode() for name in params]
    return b"".join(parts)


def save(prefix, symbol, params, epoch=0, generation="v2"):
    """Returns `prefix`."""
    Path(prefix).parent.mkdir(parents=True, exist_ok=True)
    Path(f"{prefix}-symbol.json").write_text(json.dumps(symbol))
    Path(f"{prefix}-{epoch:04}.params").write_bytes(params_bytes(params, generation))
    return prefix


def write_json(path, value):
    Path(path).write_text(json.dumps(value))
