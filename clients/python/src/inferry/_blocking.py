"""The blocking client."""

import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

import grpc
from google.protobuf.message import Message

from inferry import _access, _calls, _each, _errors, _retries, _routes, _transport
from inferry._access import Tls
from inferry._errors import InferryError

P = ParamSpec("P")
T = TypeVar("T")
_Route = _routes.Route[grpc.Channel]


def _unary(plan: Callable[P, _calls.Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        call = plan(*args, **kwargs)
        return self._send(call)

    return _transport.documented_as(plan, method)


def _streaming(
    plan: Callable[P, _calls.Stream[T]],
) -> Callable[Concatenate["Client", P], Generator[T | InferryError, None, None]]:
    def method(
        self: "Client", /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[T | InferryError, None, None]:
        stream = plan(*args, **kwargs)
        if not isinstance(stream.items, Iterable):
            raise TypeError("Client streams an iterable; AsyncClient also takes an async one")
        ledger = _transport.Ledger(stream)
        route = self._route(_retries.Attempts(self._timeout, 0))
        responses = route.rpcs[stream.rpc](_requests(stream.items, ledger), metadata=self._metadata)
        try:
            with _errors.translated(route.address, self._tls):
                for response in responses:
                    yield from ledger.answers_through(response)
            yield from ledger.last_answers()
        finally:
            responses.cancel()

    return _transport.documented_as(plan, method)


def _for_each(
    plan: Callable[P, _calls.Each[T]],
) -> Callable[Concatenate["Client", P], Generator[_each.Pair[T], None, None]]:
    def method(
        self: "Client", /, *args: P.args, **kwargs: P.kwargs
    ) -> Generator[_each.Pair[T], None, None]:
        return _each.in_threads(plan(*args, **kwargs), self._send)

    return _transport.documented_as(plan, method)


def _requests(items: Iterable[Any], ledger: _transport.Ledger[T]) -> Iterator[Message]:
    try:
        for item in items:
            if (request := ledger.request_for(item)) is not None:
                yield request
    except Exception as error:
        ledger.failure = error


# The blocking API's public way to a channel's state is `subscribe`, which costs a thread for each
# channel, reports late, and may raise in that thread when the channel closes.
_STATES = {state.value[0]: state for state in _routes.State}


def _state_of(channel: grpc.Channel) -> _routes.State:
    return _STATES[cast(Any, channel)._channel.check_connectivity_state(True)]


def _await_change(channel: grpc.Channel) -> None:
    """Not a sleep, since an older grpcio connects only while a thread waits inside it."""
    until = time.time() + _routes.POLL_SECONDS
    cast(Any, channel)._channel.watch_connectivity_state(_routes.State.CONNECTING.value[0], until)


class Client:
    """A connection to inferry-server at HOST:PORT. Threads may share it.

    With several addresses, as in "a:8001,b:8001", or a name with several records, calls take turns
    among the servers that are ready.

    `timeout` is the seconds that each call may take, with its retries; streams have no limit.
    `retries` is how often a call is repeated if its server is out of reach or busy. `tls=True`
    trusts the system's authorities, and a `Tls` names other files. `token` is a bearer token for
    every call. A call that fails raises InferryError.
    """

    def __init__(
        self,
        address: str = _transport.DEFAULT_ADDRESS,
        *,
        timeout: float | None = None,
        retries: int = _retries.DEFAULT_RETRIES,
        tls: Tls | bool = False,
        token: str | None = None,
    ) -> None:
        self._timeout, self._retries = timeout, _retries.checked(retries)
        self._tls = Tls() if tls is True else tls or None
        self._metadata = _access.metadata_for(token)
        credentials = self._tls and _access.credentials_for(self._tls)

        def connect(target: str, options: _routes.Options) -> grpc.Channel:
            if credentials:
                return grpc.secure_channel(target, credentials, options)
            return grpc.insecure_channel(target, options)

        self._routes = _routes.Routes(address, connect, _state_of)

    def close(self) -> None:
        """Ends the connections and any calls under way."""
        for channel in self._routes.channels():
            channel.close()

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send(self, call: _calls.Call[T]) -> T:
        self._routes.check(call.rpc)
        metadata = self._metadata + _transport.model_metadata(call)
        attempts, route = _retries.Attempts(self._timeout, self._retries), None
        while True:
            route = self._route(attempts, route)
            rpc, timeout = route.rpcs[call.rpc], attempts.seconds_left()
            try:
                with _errors.translated(route.address, self._tls):
                    return call.read(rpc(call.request, timeout=timeout, metadata=metadata))
            except InferryError as error:
                time.sleep(attempts.pause_after(error))

    def _route(self, attempts: _retries.Attempts, failed: _Route | None = None) -> _Route:
        while True:
            route, is_usable = self._routes.pick(attempts, failed)
            if is_usable:
                return route
            _await_change(route.channel)

    detect = _unary(_calls.detect)
    detect_batch = _unary(_calls.detect_batch)
    detect_tensor = _unary(_calls.detect_tensor)
    detect_stream = _streaming(_calls.detect_stream)
    detect_each = _for_each(_calls.detect_each)
    classify = _unary(_calls.classify)
    classify_batch = _unary(_calls.classify_batch)
    classify_stream = _streaming(_calls.classify_stream)
    classify_each = _for_each(_calls.classify_each)
    classify_text = _unary(_calls.classify_text)
    classify_text_batch = _unary(_calls.classify_text_batch)
    classify_text_stream = _streaming(_calls.classify_text_stream)
    embed = _unary(_calls.embed)
    embed_batch = _unary(_calls.embed_batch)
    embed_stream = _streaming(_calls.embed_stream)
    embed_image = _unary(_calls.embed_image)
    embed_image_batch = _unary(_calls.embed_image_batch)
    rerank = _unary(_calls.rerank)
    rerank_stream = _streaming(_calls.rerank_stream)
    predict = _unary(_calls.predict)
    predict_images = _unary(_calls.predict_images)
    predict_stream = _streaming(_calls.predict_stream)
    models = _unary(_calls.models)
    describe = _unary(_calls.describe)
    load = _unary(_calls.load)
    unload = _unary(_calls.unload)
