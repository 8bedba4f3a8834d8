"""What our clients make of unusable certificates and tokens, and their metadata."""

import pickle
import socket
import subprocess

import grpc
import pytest

import inferry
from tests.e2e.certificates import replace
from tests.e2e.cli_process import failure
from tests.e2e.stand_in import stand_in
from tests.e2e.test_python_client import call_asyncio, call_blocking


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


@pytest.mark.parametrize("call", [call_blocking, call_asyncio])
@pytest.mark.parametrize(("hint", "seconds"), [("250", 0.25), ("-1", None), (None, None)])
def test_a_refusal_carries_its_hint(call, hint, seconds):
    def refuse(request, context):
        context.set_trailing_metadata([("grpc-retry-pushback-ms", hint)] if hint else [])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "busy")

    with (
        stand_in("Models", "List", refuse) as address,
        pytest.raises(inferry.InferryError, match="busy") as caught,
    ):
        call(address, "models", [], {})
    assert pickle.loads(pickle.dumps(caught.value)).retry_after == seconds


@pytest.mark.parametrize(
    ("model", "sent"), [("crème", "crème".encode()), ("m" * 50_000, None)], ids=["short", "long"]
)
def test_an_inference_names_its_model_ahead_of_the_request(model, sent):
    seen = []

    def note(request, context):
        seen.append(dict(context.invocation_metadata()).get("inferry-model-bin"))
        context.abort(grpc.StatusCode.NOT_FOUND, "noted")

    with stand_in("Predictor", "Classify", note) as address:
        assert "noted" in failure("classify", model, __file__, "--server", address)
        for call in (call_blocking, call_asyncio):
            with pytest.raises(inferry.InferryError, match="noted"):
                call(address, "classify", [model, b""], {})
    assert seen == [sent] * 3
