"""The gRPC metadata that our clients send and read."""

import pickle

import grpc
import pytest

import inferry
from tests.e2e.cli_process import failure
from tests.e2e.stand_in import stand_in
from tests.e2e.test_python_client import call_asyncio, call_blocking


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
