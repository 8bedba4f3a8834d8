"""A gRPC server whose one answer a test writes."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc


@contextlib.contextmanager
def stand_in(service, method, handle):
    """The address of a server that has just this call."""
    handlers = {method: grpc.unary_unary_rpc_method_handler(handle)}
    generic = grpc.method_handlers_generic_handler(f"inferry.v1.{service}", handlers)
    server = grpc.server(ThreadPoolExecutor(1), [generic])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()
