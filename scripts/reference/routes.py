"""The page of the HTTP routes and gRPC methods."""

import json
import re
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from typing import Any

from scripts.reference.markdown import codes, document, link, table
from scripts.reference.proto_file import services
from scripts.reference.sources import BIN, ROOT, clean_environment

VERSION = "/versions/{version}"
# These are not in /openapi.json.
PAGES = {"/": "The console", "/openapi.json": "The OpenAPI description of this port"}
METRICS_PORT = {
    "/metrics": "Prometheus [metrics](metrics.md)",
    "/v2/health/live": "The liveness probe",
    "/v2/health/ready": "The readiness probe",
}


def openapi() -> Any:
    """From a server with no models, on a free loopback port."""
    flags = ["--model-control-mode=explicit", "--cache-dir=none", "--threads=1", "--http-port=0"]
    flags += ["--allow-grpc=false", "--allow-metrics=false"]
    with (
        tempfile.TemporaryDirectory() as empty,
        subprocess.Popen(
            [BIN / "inferry-server", "--model-repository", empty, *flags],
            stderr=subprocess.PIPE,
            text=True,
            env=clean_environment(),
        ) as server,
    ):
        try:
            log = ""
            for line in server.stderr or ():
                log += line
                if ready := re.search(r"ready: HTTP on (\S+)", line):
                    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                    with direct.open(f"http://{ready[1]}/openapi.json", timeout=60) as reply:
                        return json.load(reply)
            raise RuntimeError(f"inferry-server did not start:\n{log}")
        finally:
            server.terminate()


def token_of(operation: Any) -> str:
    if operation.get("security") == []:
        return "none"
    return "admin" if "admin" in operation.get("description", "") else "user"


def http_rows() -> Iterator[list[str]]:
    for path, summary in PAGES.items():
        yield [f"`GET {path}`", summary, "", "", "none"]
    paths = openapi()["paths"]
    for path, operations in paths.items():
        if VERSION in path:
            continue
        if path.replace("}", "}" + VERSION, 1) in paths.keys() - {path}:
            path = path.replace("}", f"}}[{VERSION}]", 1)
        for method, operation in operations.items():
            bodies = operation.get("requestBody", {}).get("content", {})
            query = (each["name"] for each in operation["parameters"] if each["in"] == "query")
            route = f"`{method.upper()} {path}`"
            yield [route, operation["summary"], codes(bodies), codes(query), token_of(operation)]


def grpc_blocks() -> Iterator[str]:
    for folder in ("inferry", "inference", "grpc"):
        for file in sorted((ROOT / "proto" / folder).rglob("*.proto")):
            path = str(file.relative_to(ROOT))
            for service, methods in services(path).items():
                yield f"### `{service}`"
                yield f"Defined in {link(path)}."
                rows = ([f"`{part}`" for part in method] for method in methods)
                yield table(["Method", "Request", "Response"], rows)


def page() -> str:
    blocks = [
        "## HTTP port",
        "Port 8000 by default. `/openapi.json` has the schema of every request and response."
        " A `user` route needs a bearer token if the server has `--token-file`. An `admin` route"
        " needs one from `--admin-token-file` if the server has either [flag](flags.md).",
        table(["Route", "Purpose", "Body", "Query", "Token"], http_rows()),
        "## Metrics port",
        "Port 8002 by default. It never uses TLS or tokens.",
        table(["Route", "Purpose"], ([f"`GET {k}`", v] for k, v in METRICS_PORT.items())),
        "## gRPC port",
        "Port 8001 by default. The `.proto` files describe the methods and their fields.",
        *grpc_blocks(),
    ]
    return document("Routes", f"the server's `/openapi.json` and {link('proto')}", blocks)
