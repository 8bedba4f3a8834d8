"""How calls fail."""

import contextlib
from collections.abc import Iterator
from typing import cast

import grpc

from inferry.v1 import common_pb2

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class InferryError(Exception):
    """A request failed. `code` says how, and `message` says what to change."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


def from_proto(error: common_pb2.Error) -> InferryError:
    return InferryError(_CODES.get(error.code, grpc.StatusCode.UNKNOWN), error.message)


@contextlib.contextmanager
def translated(address: str) -> Iterator[None]:
    """Turns gRPC's errors, blocking or asyncio, into InferryError."""
    try:
        yield
    except grpc.RpcError as error:
        call = cast(grpc.Call, error)
        message = call.details()
        if call.code() == grpc.StatusCode.UNAVAILABLE:
            message = f"is inferry-server running at {address}? {message}"
        raise InferryError(call.code(), message) from None
