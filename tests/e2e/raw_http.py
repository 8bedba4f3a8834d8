"""HTTP as bytes on a socket, for what a library would hide or refuse to send."""

import http.client
import json
import socket

from tests.e2e.server_process import PATIENCE

INFER = "/v2/models/affine/infer"


def body_of(x, name="x", datatype="FP32"):
    # The data comes before its type and shape.
    tensor = {"data": x.tolist(), "name": name, "shape": x.shape, "datatype": datatype}
    return json.dumps({"inputs": [tensor]}).encode()


def head(*headers, path=INFER):
    return "\r\n".join([f"POST {path} HTTP/1.1", "Host: localhost", *headers, "", ""]).encode()


def framed(body, *headers, path=INFER):
    return head(f"Content-Length: {len(body)}", *headers, path=path) + body


def connect(address):
    host, port = address.split(":")
    return socket.create_connection((host, int(port)), PATIENCE)


class Connection:
    def __init__(self, server):
        self.socket = connect(server.http_address)
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.file.close()
        self.socket.close()

    def reply(self):
        version, status, *_ = self.file.readline().split()
        assert version == b"HTTP/1.1"
        headers = http.client.parse_headers(self.file)
        return int(status), headers, self.file.read(int(headers.get("Content-Length", 0)))

    def ask(self, request):
        self.socket.sendall(request)
        return self.reply()
