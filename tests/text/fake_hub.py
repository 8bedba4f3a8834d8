"""A Hugging Face hub on loopback. Like the real one, it sends large files from elsewhere."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

PAGE_SIZE = 4


def commit_of(files):
    return hashlib.sha1(repr(sorted(files.items())).encode()).hexdigest()


def _entry(name, content):
    oid = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    entry = {"type": "file", "path": name, "size": len(content), "oid": oid}
    if name.endswith((".safetensors", ".onnx")):
        entry["lfs"] = {"oid": hashlib.sha256(content).hexdigest()}
    return entry


class FakeHub:
    """`requests` has the server ("hub" or "store"), the path and the headers of each."""

    def __init__(self):
        self.revisions, self.requests = {}, []
        self.token = None  # If set, the hub asks for it.
        self.spoil = None  # From a large file's bytes to those that are sent.
        self.takes_ranges = True
        self._servers = [self._start(kind) for kind in ("hub", "store")]
        self.endpoint, self._store = (f"http://127.0.0.1:{s.server_port}" for s in self._servers)

    def publish(self, repository, folder, revision="main"):
        files = {
            str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()
        }
        self.revisions[repository, revision] = self.revisions[repository, commit_of(files)] = files
        return commit_of(files)

    def downloaded(self):
        return {path.split("/", 5)[5] for _, path, _ in self.requests if "/resolve/" in path}

    def close(self):
        for server in self._servers:
            server.shutdown()
            server.server_close()
        self._servers = []

    def _start(self, kind):
        hub = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                hub.requests.append((kind, self.path, dict(self.headers)))
                status, headers, body = hub.answer(kind, self.path, self.headers)
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def answer(self, kind, target, headers):
        if kind == "hub" and self.token and headers.get("Authorization") != f"Bearer {self.token}":
            return 401, {}, b""
        url = urlsplit(target)
        owner, name, verb, revision, *rest = map(
            unquote, url.path.removeprefix("/api/models").split("/")[1:]
        )
        files = self.revisions.get((f"{owner}/{name}", revision))
        if files is None:
            return 404, {}, b""
        if verb == "revision":
            return 200, {}, json.dumps({"sha": commit_of(files)}).encode()
        if verb == "tree":
            return self._page(url, files)
        entry = _entry("/".join(rest), content := files["/".join(rest)])
        if "lfs" in entry and kind == "hub":
            return 302, {"Location": self._store + target}, b""
        return self._file(content, headers, self.spoil if "lfs" in entry else None)

    def _page(self, url, files):
        start = int(url.query.partition("cursor=")[2] or 0)
        entries = [_entry(*file) for file in sorted(files.items())[start : start + PAGE_SIZE]]
        link = f'<{self.endpoint}{url.path}?cursor={start + PAGE_SIZE}>; rel="next"'
        return (
            200,
            {"Link": link} if start + PAGE_SIZE < len(files) else {},
            json.dumps(entries).encode(),
        )

    def _file(self, content, asked, spoil):
        start = int(asked.get("Range", "bytes=0-")[6:-1]) if self.takes_ranges else 0
        headers = {"Content-Length": len(content) - start}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        return 206 if start else 200, headers, spoil(content[start:]) if spoil else content[start:]
