"""Taking a token away from a running server."""

import queue

import grpc
import pytest

from tests.e2e import access, wire
from tests.e2e.access import Keys, X, is_let_in
from tests.e2e.certificates import replace
from tests.e2e.cli_process import cli, failure
from tests.e2e.repositories import EXPLICIT
from tests.e2e.server_process import PATIENCE, wait_until

FIRST, SECOND = "first-8f3Kq", "second-77Lw"


@pytest.fixture
def tokens(tmp_path):
    return replace(tmp_path / "tokens", f"{FIRST}\n{SECOND}\n".encode())


@pytest.fixture
def guarded(start_server, repository, tokens):
    return start_server(repository / "affine", "--token-file", tokens)


def admitted(server):
    """Those that get in on either port."""
    return [
        token
        for token in (None, FIRST, f"#{FIRST}", SECOND)
        if any(
            is_let_in(ask, server, Keys(token=token))
            for ask in (access.python_blocking, access.plain_http)
        )
    ]


@pytest.mark.parametrize("content", [None, b"", f"#{FIRST}\n# {SECOND}\n".encode()])
def test_a_file_left_without_tokens_admits_nobody(guarded, tokens, content):
    if content is None:
        tokens.unlink()
    else:
        replace(tokens, content)
    wait_until(lambda: admitted(guarded) == [])
    guarded.wait_for_log("tokens: .*tokens are rejected")
    replace(tokens, SECOND.encode())
    wait_until(lambda: admitted(guarded) == [SECOND])


@pytest.mark.parametrize("line", [f"#{FIRST}", f"  # {FIRST} leaked", "a slip"])
def test_a_token_goes_whatever_takes_its_line(guarded, tokens, line):
    replace(tokens, f"{line}\n{SECOND}\n".encode())
    wait_until(lambda: admitted(guarded) == [SECOND])


def test_an_emptied_admin_file_lets_nobody_unload(start_server, repository, tokens):
    server = start_server(repository / "affine", *EXPLICIT, "--admin-token-file", tokens)

    def status(token):
        return Keys(token=token).exchange(server, "/v2/repository/models/absent/unload", b"")[0]

    assert status(FIRST) == 404
    replace(tokens, b"")
    wait_until(lambda: status(FIRST) == 401)
    assert status(None) == 401


def test_a_stream_ends_with_its_token_and_no_other_does(guarded, tokens):
    request, feeds = wire.predict_request("affine", x=X), [queue.Queue(), queue.Queue()]
    first, second = (
        wire.predictor(guarded).StreamPredict(
            iter(feed.get, None), metadata=Keys(token=token).metadata(), timeout=PATIENCE
        )
        for feed, token in zip(feeds, (FIRST, SECOND), strict=True)
    )
    try:
        for feed, stream in zip(feeds, (first, second), strict=True):
            feed.put(request)
            assert next(stream).model == "affine"
        replace(tokens, SECOND.encode())
        assert first.code() == grpc.StatusCode.UNAUTHENTICATED
        assert "revoked" in first.details()
        feeds[1].put(request)
        assert next(second).model == "affine"
    finally:
        for feed in feeds:
            feed.put(None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_server_and_the_command_read_one_file_alike(start_server, repository, tokens, encoding):
    replace(tokens, f"# Für das Labor\r\n#{FIRST}\r\n{SECOND}\r\n".encode(encoding))
    server = start_server(repository / "affine", "--token-file", tokens)
    assert admitted(server) == [SECOND]
    assert "affine" in cli("models", "--server", server.address, "--token-file", tokens).stdout
    only_comments = replace(tokens.with_name("old"), f"#{SECOND}\n".encode(encoding))
    said = failure("models", "--server", server.address, "--token-file", only_comments)
    assert "holds no token" in said
