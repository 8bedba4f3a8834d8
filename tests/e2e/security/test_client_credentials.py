"""What our clients make of unusable certificates and tokens."""

import socket
import subprocess

import pytest

import inferry
from tests.e2e.certificates import replace
from tests.e2e.cli_process import failure


@pytest.fixture
def nowhere():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


def test_an_unusable_file_is_named(authority, tmp_path, nowhere):
    (cert, key), locked = authority.client, tmp_path / "locked.key"
    encrypt = ["-aes128", "-passout", "pass:secret"]
    subprocess.run(["openssl", "pkey", "-in", key, "-out", locked, *encrypt], check=True)
    der = replace(tmp_path / "ca.der", authority.client.der())
    for files, culprit in [
        ({"ca": tmp_path / "absent.crt"}, "absent.crt"),
        ({"ca": der}, f"{der} holds no PEM certificate"),
        ({"cert": key, "key": cert}, f"{key} holds no PEM certificate"),
        ({"cert": cert, "key": authority.server.key}, f"{authority.server.key} is not the"),
        ({"cert": cert, "key": locked}, "unencrypted"),
    ]:
        flags = [f"--tls-{name}={file}" for name, file in files.items()]
        assert culprit in failure("models", "--server", nowhere, *flags)
        with pytest.raises((OSError, ValueError), match=culprit):
            inferry.Client(nowhere, tls=inferry.Tls(**files))


@pytest.mark.parametrize("half", ["cert", "key"])
def test_half_a_pair_is_refused(authority, half, nowhere):
    flags = ["--server", nowhere, f"--tls-{half}", authority.cert]
    assert "requires" in failure("models", *flags, status=2)
    with pytest.raises(ValueError, match="together"):
        inferry.Client(nowhere, tls=inferry.Tls(**{half: authority.cert}))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b" \r\n", "holds no token"),
        ("s3cret-é".encode(), "printable ASCII"),
        ("s3cret\x07".encode("utf-16"), "printable ASCII"),
    ],
)
def test_an_unusable_token_is_refused_and_not_shown(tmp_path, nowhere, content, said):
    file = replace(tmp_path / "token", content)
    text = failure("models", "--server", nowhere, "--token-file", file)
    assert (said in text, str(file) in text, "s3cret" in text) == (True, True, False)
    with pytest.raises(ValueError, match=r"^the token must be one line of printable ASCII$"):
        inferry.Client(nowhere, token=content.decode("latin-1"))


def test_no_option_takes_the_token_itself(nowhere):
    assert "--token" in failure("models", "--server", nowhere, "--token", "s3cret", status=2)
