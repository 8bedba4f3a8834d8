"""What a client needs to be let in: TLS and a token."""

import codecs
import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path

import grpc

File = str | os.PathLike[str]
Metadata = tuple[tuple[str, str | bytes], ...]


@dataclass(frozen=True, kw_only=True)
class Tls:
    """PEM files, which a client reads when it is made.

    `ca` is trusted in place of the system's authorities. `cert` and `key` are the client's own, for
    mutual TLS.
    """

    ca: File | None = None
    cert: File | None = None
    key: File | None = None


def credentials_for(tls: Tls) -> grpc.ChannelCredentials:
    """Checks the files, since gRPC would only fail to connect."""
    # Left alone, grpcio trusts a list of its own, which lacks what was added to this machine.
    ca = ssl.get_default_verify_paths().cafile if tls.ca is None else tls.ca
    roots = None if ca is None else _certificates(ca)
    if tls.cert is None and tls.key is None:
        return grpc.ssl_channel_credentials(roots)
    if tls.cert is None or tls.key is None:
        raise ValueError("a client certificate and its key must be given together")
    chain, key = _certificates(tls.cert), _read(tls.key)
    try:
        # Without a password, OpenSSL would ask the terminal for one.
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_cert_chain(tls.cert, tls.key, password="")
    except ssl.SSLError:
        raise ValueError(f"{tls.key} is not the unencrypted PEM key of {tls.cert}") from None
    return grpc.ssl_channel_credentials(roots, key, chain)


def metadata_for(token: str | None) -> Metadata:
    if token is None:
        return ()
    token = token.removeprefix("\ufeff").strip()
    if "\n" in token:  # A file's text, which may have comments.
        token = re.sub(r"(?m)^[ \t]*#.*", "", token).strip()
    if not (token and token.isascii() and token.isprintable()):
        raise ValueError("the token must be one line of printable ASCII")
    return (("authorization", f"Bearer {token}"),)


def _read(path: File) -> bytes:
    return Path(path).read_bytes().removeprefix(codecs.BOM_UTF8)


def _certificates(path: File) -> bytes:
    if b"-----BEGIN CERTIFICATE-----" not in (pem := _read(path)):
        raise ValueError(f"{path} holds no PEM certificate")
    return pem
