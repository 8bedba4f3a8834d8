"""What the blocking and the asyncio client share of talking to a server."""

import collections
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar, cast

import grpc
from google.protobuf.message import Message

from inferry import _errors
from inferry._access import Metadata
from inferry._calls import Call, Stream
from inferry._errors import InferryError
from inferry.v1.models_pb2_grpc import ModelsStub
from inferry.v1.object_detector_pb2_grpc import ObjectDetectorStub
from inferry.v1.predictor_pb2_grpc import PredictorStub

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])

DEFAULT_ADDRESS = "127.0.0.1:8001"
# As for a file. A far longer one would be past gRPC's limit on metadata.
_LONGEST_MODEL_NAME = 255


def rpcs_on(channel: grpc.Channel | grpc.aio.Channel) -> dict[str, Callable[..., Any]]:
    """Every RPC of the server, by name."""
    stubs = (PredictorStub(channel), ObjectDetectorStub(channel), ModelsStub(channel))
    return {name: rpc for stub in stubs for name, rpc in vars(stub).items()}


def model_metadata(call: Call[Any]) -> Metadata:
    """With this, a busy server can refuse an inference before it reads the request."""
    if call.rpc not in ("Predict", "Classify", "Detect", "Embed", "Rerank"):
        return ()
    name = cast(Any, call.request).model.encode()
    return (("inferry-model-bin", name),) if len(name) <= _LONGEST_MODEL_NAME else ()


def documented_as(function: Callable[..., Any], method: Method) -> Method:
    """Makes `help()` show `method` with the name, parameters and docstring of `function`."""
    functools.update_wrapper(method, function, assigned=("__name__", "__qualname__", "__doc__"))
    self = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    parameters = inspect.signature(function).parameters.values()
    vars(method)["__signature__"] = inspect.Signature([self, *parameters])
    return method


class Ledger(Generic[T]):
    """Keeps a stream's answers in the order of its items, some of which cannot even be sent.

    One thread may send while another reads.
    """

    def __init__(self, stream: Stream[T]) -> None:
        self._stream = stream
        self._pending: collections.deque[Callable[[Any], T] | InferryError] = collections.deque()
        # What the caller's iterable raised. gRPC would log it and cancel the answers under way.
        self.failure: Exception | None = None

    def request_for(self, item: object) -> Message | None:
        try:
            call: Call[T] = self._stream.call_for(item)
        except _errors.UNSENDABLE as error:
            self._pending.append(_errors.unsent(error))
            return None
        self._pending.append(call.read)
        return call.request

    def answers_through(self, response: Any) -> Iterator[T | InferryError]:
        """The errors of unsent items that came before `response`, then its own answer."""
        while isinstance(entry := self._pending.popleft(), InferryError):
            yield entry
        yield _errors.from_proto(response.error) if response.HasField("error") else entry(response)

    def last_answers(self) -> Iterator[InferryError]:
        """What is left once the server has ended the stream."""
        for entry in list(self._pending):
            if not isinstance(entry, InferryError):
                raise _errors.ended_early()
            yield entry
        if self.failure:
            raise self.failure
