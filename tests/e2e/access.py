"""Each client as one function, which asks `affine` for an answer with the given credentials."""

import asyncio
import contextlib
import http.client
import json
import os
import ssl
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import gevent.ssl
import grpc
import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException

import inferry
from tests.e2e import wire
from tests.e2e.certificates import Pair
from tests.e2e.server_process import BIN, PATIENCE

TOKEN, SECOND_TOKEN, ADMIN_TOKEN = "first-8f3Kq.Zx/+=", "second-77Lw", "admin-c0Vb2"
X = wire.rows(0)
INFER = "/v2/models/affine/infer"
INFER_BODY = {"inputs": [{"name": "x", "datatype": "FP32", "shape": X.shape, "data": X.tolist()}]}


class RefusedError(Exception):
    """A client's own failure, as the text that it shows."""


@dataclass(frozen=True)
class Keys:
    """What a client holds. It uses TLS if it has `ca`."""

    ca: Path | None = None
    pair: Pair | None = None
    token: str | None = None

    def headers(self):
        return {"authorization": f"Bearer {self.token}"} if self.token else {}

    def metadata(self):
        return list(self.headers().items())

    def options(self):
        """For inferry.Client."""
        cert, key = self.pair or (None, None)
        tls = inferry.Tls(ca=self.ca, cert=cert, key=key) if self.ca else False
        return {"tls": tls, "token": self.token, "timeout": PATIENCE, "retries": 0}

    def context(self):
        context = ssl.create_default_context(cafile=self.ca)
        if self.pair:
            context.load_cert_chain(*self.pair)
        return context

    def channel(self, server):
        """A new gRPC connection."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        if not self.ca:
            return grpc.insecure_channel(server.address, options)
        files = [self.ca, *reversed(self.pair or ())]
        credentials = grpc.ssl_channel_credentials(*(file.read_bytes() for file in files))
        return grpc.secure_channel(server.address, credentials, options)

    def http(self, server):
        """A new HTTP connection."""
        if not self.ca:
            return http.client.HTTPConnection(server.http_address, timeout=PATIENCE)
        return http.client.HTTPSConnection(
            server.http_address, timeout=PATIENCE, context=self.context()
        )

    def exchange(self, server, path, body=None):
        """The status, headers and body of a POST, or with no body of a GET."""
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        with contextlib.closing(self.http(server)) as connection:
            connection.request("GET" if body is None else "POST", path, body, self.headers())
            response = connection.getresponse()
            return response.status, response.headers, response.read()


@contextlib.contextmanager
def _refusals(*kinds):
    try:
        yield
    except kinds as error:
        raise RefusedError(str(error)) from None


def python_blocking(server, keys):
    with _refusals(inferry.InferryError), inferry.Client(server.address, **keys.options()) as c:
        return c.predict("affine", X)["y"]


def python_stream(server, keys):
    with _refusals(inferry.InferryError), inferry.Client(server.address, **keys.options()) as c:
        return next(c.predict_stream("affine", [X]))["y"]


def python_asyncio(server, keys):
    async def ask():
        async with inferry.AsyncClient(server.address, **keys.options()) as client:
            return (await client.predict("affine", X))["y"]

    with _refusals(inferry.InferryError):
        return asyncio.run(ask())


def python_asyncio_stream(server, keys):
    async def ask():
        async with inferry.AsyncClient(server.address, **keys.options()) as client:
            return [answer["y"] async for answer in client.predict_stream("affine", [X])]

    with _refusals(inferry.InferryError):
        return asyncio.run(ask())[0]


def command_line(server, keys):
    flags = ["--tls-ca", keys.ca] if keys.ca else []
    if keys.pair:
        flags += keys.pair.flags()
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", X)
        files = ["--input", "x.npy", "--output-dir", "."]
        process = subprocess.run(
            [
                BIN.absolute() / "inferry",
                "predict",
                "affine",
                "--server",
                server.address,
                *files,
                *flags,
            ],
            cwd=folder,
            env=os.environ | {"INFERRY_TOKEN": keys.token or ""},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        if process.returncode > 0:
            raise RefusedError(process.stderr)
        return np.load(f"{folder}/0.npy")


def _triton(api, address, keys, **options):
    with _refusals(InferenceServerException, OSError, http.client.HTTPException):
        client = api.InferenceServerClient(address, ssl=bool(keys.ca), **options)
        with contextlib.closing(client):
            x = api.InferInput("x", X.shape, "FP32").set_data_from_numpy(X)
            return client.infer("affine", [x], headers=keys.headers()).as_numpy("y")


def triton_grpc(server, keys):
    cert, key = keys.pair or (None, None)
    files = {"root_certificates": keys.ca, "certificate_chain": cert, "private_key": key}
    return _triton(tritonclient.grpc, server.address, keys, **files)


def triton_http(server, keys):
    def context(*_, **__):
        context = gevent.ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(keys.ca)
        if keys.pair:
            context.load_cert_chain(*keys.pair)
        return context

    options = {"ssl_context_factory": context} if keys.ca else {}
    return _triton(tritonclient.http, server.http_address, keys, **options)


def plain_http(server, keys):
    with _refusals(OSError, http.client.HTTPException):
        status, _, body = keys.exchange(server, INFER, INFER_BODY)
    if status != 200:
        raise RefusedError(f"[{status}] {body.decode()}")
    y = json.loads(body)["outputs"][0]
    return np.array(y["data"], np.float32).reshape(y["shape"])


OURS = [python_blocking, python_stream, python_asyncio, python_asyncio_stream, command_line]
OVER_GRPC = [*OURS, triton_grpc]
OVER_HTTP = [triton_http, plain_http]
CLIENTS = [*OVER_GRPC, *OVER_HTTP]
BOTH_PORTS = [python_blocking, plain_http]


def is_let_in(ask, server, keys):
    with contextlib.suppress(RefusedError):
        return ask(server, keys) is not None
    return False
