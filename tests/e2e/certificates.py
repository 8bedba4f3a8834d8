"""Certificate authorities and what they issue, made with the openssl program."""

import os
import ssl
import subprocess
from pathlib import Path
from typing import NamedTuple

LOOPBACK = "DNS:localhost,IP:127.0.0.1"


class Pair(NamedTuple):
    cert: Path
    key: Path

    def flags(self):
        return ["--tls-cert", self.cert, "--tls-key", self.key]

    def der(self):
        return ssl.PEM_cert_to_DER_cert(self.cert.read_text())

    def install(self, place):
        """Copies both files over those of the pair `place`, each in one step."""
        for source, target in zip(self, place, strict=True):
            replace(target, source.read_bytes())
        return place


def replace(file, content):
    draft = file.with_suffix(".draft")
    draft.write_bytes(content)
    os.replace(draft, file)
    return file


def _make(folder, name, *options):
    pair = Pair(folder / f"{name}.crt", folder / f"{name}.key")
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", pair.key]
    words = ["req", "-x509", *key, "-out", pair.cert, "-subj", f"/CN={name}", "-days", "2"]
    subprocess.run(["openssl", *words, *options], check=True, capture_output=True)
    return pair


class Authority:
    """`cert` is its certificate's file, and `server` and `client` are pairs that it signed."""

    def __init__(self, folder, name):
        self._folder, self._name = folder, name
        self.cert, self._key = _make(folder, name, "-addext", "keyUsage=critical,keyCertSign")
        self.server, self.client = self.issue("server"), self.issue("client")

    def issue(self, name, hosts=LOOPBACK):
        signer = ["-CA", self.cert, "-CAkey", self._key]
        leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName={hosts}"]
        return _make(self._folder, f"{self._name}-{name}", *signer, *leaf)
