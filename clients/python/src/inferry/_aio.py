"""The asyncio client."""

import asyncio
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Coroutine,
    Iterable,
)
from typing import Any, Concatenate, ParamSpec, TypeVar

import grpc
from google.protobuf.message import Message

from inferry import _access, _calls, _each, _errors, _retries, _routes, _transport
from inferry._access import Tls
from inferry._errors import InferryError

P = ParamSpec("P")
T = TypeVar("T")
_Route = _routes.Route[grpc.aio.Channel]

# grpc.aio puts this in place of a stream's status if it was writing when the server ended it.
_FAILED_WRITE = "Internal error from Core"


def _unary(
    plan: Callable[P, _calls.Call[T]],
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        # Reading a file or encoding a picture would stall the event loop.
        call = await asyncio.to_thread(plan, *args, **kwargs)
        return await self._send(call)

    return _transport.documented_as(plan, method)


def _streaming(
    plan: Callable[P, _calls.Stream[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncGenerator[T | InferryError, None]]:
    async def method(
        self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[T | InferryError, None]:
        stream = plan(*args, **kwargs)
        ledger = _transport.Ledger(stream)
        route = await self._route(_retries.Attempts(self._timeout, 0))
        responses = route.rpcs[stream.rpc](_requests(stream.items, ledger), metadata=self._metadata)
        try:
            with _errors.translated(route.address, self._tls):
                async for response in responses:
                    for answer in ledger.answers_through(response):
                        yield answer
            for answer in ledger.last_answers():
                yield answer
        except InferryError as error:
            if error.message != _FAILED_WRITE:
                raise
            await self.models()  # It meets the same cause, such as a wrong token.
            raise _errors.ended_early() from None
        finally:
            responses.cancel()

    return _transport.documented_as(plan, method)


def _for_each(
    plan: Callable[P, _calls.Each[T]],
) -> Callable[Concatenate["AsyncClient", P], AsyncGenerator[_each.Pair[T], None]]:
    def method(
        self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncGenerator[_each.Pair[T], None]:
        return _each.in_tasks(plan(*args, **kwargs), self._send)

    return _transport.documented_as(plan, method)


async def _requests(
    items: Iterable[Any] | AsyncIterable[Any], ledger: _transport.Ledger[T]
) -> AsyncIterator[Message]:
    try:
        async for item in items if isinstance(items, AsyncIterable) else _one_by_one(items):
            if (request := await asyncio.to_thread(ledger.request_for, item)) is not None:
                yield request
    except Exception as error:
        ledger.failure = error


async def _one_by_one(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item


def _state_of(channel: grpc.aio.Channel) -> _routes.State:
    return channel.get_state(try_to_connect=True)


class AsyncClient:
    """`Client` for asyncio: await its calls, and read its streams with `async for`.

    Make it inside the event loop that will use it.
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

        def connect(target: str, options: _routes.Options) -> grpc.aio.Channel:
            if credentials:
                return grpc.aio.secure_channel(target, credentials, options)
            return grpc.aio.insecure_channel(target, options)

        self._routes = _routes.Routes(address, connect, _state_of)

    async def close(self) -> None:
        """Ends the connections and any calls under way."""
        for channel in self._routes.channels():
            await channel.close(None)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _send(self, call: _calls.Call[T]) -> T:
        self._routes.check(call.rpc)
        metadata = self._metadata + _transport.model_metadata(call)
        attempts, route = _retries.Attempts(self._timeout, self._retries), None
        while True:
            route = await self._route(attempts, route)
            rpc, timeout = route.rpcs[call.rpc], attempts.seconds_left()
            try:
                with _errors.translated(route.address, self._tls):
                    return call.read(await rpc(call.request, timeout=timeout, metadata=metadata))
            except InferryError as error:
                await asyncio.sleep(attempts.pause_after(error))

    async def _route(self, attempts: _retries.Attempts, failed: _Route | None = None) -> _Route:
        while True:
            route, is_usable = self._routes.pick(attempts, failed)
            if is_usable:
                return route
            await asyncio.sleep(_routes.POLL_SECONDS)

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
