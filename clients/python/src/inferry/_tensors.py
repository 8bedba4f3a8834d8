"""Between NumPy arrays and the wire's tensors."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from inferry.v1 import common_pb2

Array: TypeAlias = npt.NDArray[Any]
Inputs: TypeAlias = Mapping[str, npt.ArrayLike] | Array

# By NumPy's names. Its bfloat16 comes from the ml_dtypes package.
_WIRE_TYPES = {
    "float32": common_pb2.F32,
    "float64": common_pb2.F64,
    "float16": common_pb2.F16,
    "bfloat16": common_pb2.BF16,
    "int8": common_pb2.I8,
    "int16": common_pb2.I16,
    "int32": common_pb2.I32,
    "int64": common_pb2.I64,
    "uint8": common_pb2.U8,
    "uint16": common_pb2.U16,
    "uint32": common_pb2.U32,
    "uint64": common_pb2.U64,
    "bool": common_pb2.BOOL,
}
DTYPE_NAMES = {wire_type: name for name, wire_type in _WIRE_TYPES.items()}


def to_protos(inputs: Inputs) -> list[common_pb2.Tensor]:
    """A bare array goes without a name, which suits a model with one input."""
    named = inputs if isinstance(inputs, Mapping) else {"": inputs}
    return [_to_proto(name, np.asarray(values)) for name, values in named.items()]


def from_proto(tensor: common_pb2.Tensor) -> Array:
    """A new, writable array. bfloat16 is widened to float32, which loses nothing."""
    if tensor.dtype == common_pb2.BF16:
        flat = (np.frombuffer(tensor.data, "<u2").astype(np.uint32) << 16).view(np.float32)
    else:
        dtype = np.dtype(DTYPE_NAMES[tensor.dtype])
        flat = np.frombuffer(tensor.data, dtype.newbyteorder("<")).astype(dtype)
    return flat.reshape(tuple(tensor.shape))


def _to_proto(name: str, array: Array) -> common_pb2.Tensor:
    if array.dtype.name not in _WIRE_TYPES:
        raise TypeError(
            f"input {name!r} has the type {array.dtype}; expected one of {', '.join(_WIRE_TYPES)}"
        )
    return common_pb2.Tensor(
        name=name,
        dtype=_WIRE_TYPES[array.dtype.name],
        shape=array.shape,
        data=array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes(),
    )
