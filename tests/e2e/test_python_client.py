"""The Python clients. Most tests run on both the blocking and the asyncio one."""

import asyncio
import inspect
import io
import itertools
import pickle
import socket

import grpc
import numpy as np
import pytest
from onnx import helper
from PIL import ExifTags, Image, ImageOps

import inferry
from tests.e2e.generated_models import CLASSES, ECHO_TYPES
from tests.e2e.oracle import (
    assert_classes,
    assert_detections,
    assert_outputs,
    damaged_picture,
    picture,
    prepare,
)
from tests.e2e.server_process import PATIENCE

X = np.arange(8, dtype=np.float32).reshape(2, 4)


def call_blocking(address, method, arguments, options, timeout=PATIENCE):
    with inferry.Client(address, timeout=timeout, retries=0) as client:
        result = getattr(client, method)(*arguments, **options)
        return list(result) if inspect.isgenerator(result) else result


def call_asyncio(address, method, arguments, options, timeout=PATIENCE):
    async def call():
        async with inferry.AsyncClient(address, timeout=timeout, retries=0) as client:
            result = getattr(client, method)(*arguments, **options)
            return [item async for item in result] if inspect.isasyncgen(result) else await result

    return asyncio.run(call())


@pytest.fixture(params=[call_blocking, call_asyncio])
def call_at(request):
    return request.param


@pytest.fixture
def call(call_at, server):
    """call(method, ...) on a new client, with a stream read to its end."""
    return lambda method, *arguments, **options: call_at(server.address, method, arguments, options)


def opened(file):
    return Image.open(io.BytesIO(file))


def test_every_form_of_a_picture_gives_the_same_answer(call, oracle, tmp_path):
    file, path = picture(1), tmp_path / "picture.png"
    path.write_bytes(file)
    array = np.asarray(opened(file))
    forms = [path, str(path), file, bytearray(file), memoryview(file), opened(file), array]
    forms += [opened(file).convert("RGBA"), np.asfortranarray(array)]
    for _, found in zip(forms, call("detect_batch", "detector", forms), strict=True):
        assert_detections(found, oracle.detect(file))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "CMYK", "YCbCr"])
def test_pil_modes(client, mode):
    image = opened(picture(1)).convert(mode)
    assert client.detect("detector", image) == client.detect("detector", image.convert("RGB"))


def test_grey_arrays(client):
    grey = np.asarray(opened(picture(1)).convert("L"))
    flat, deep, rgb = client.classify_batch(
        "classifier", [grey, grey[..., None], np.dstack([grey] * 3)]
    )
    for classes in (flat, deep):
        assert_classes(classes, [(c.class_id, c.class_name, c.probability) for c in rgb])


def test_an_opened_phone_photo_is_sent_upright(client):
    exif, file = Image.Exif(), io.BytesIO()
    exif[ExifTags.Base.Orientation] = 6
    opened(picture(1, 96, 64)).save(file, "JPEG", exif=exif)
    found = client.detect("detector", Image.open(file), min_score=0)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert (found.width, found.height) == (64, 96)
    assert found == client.detect("detector", upright, min_score=0)


def test_detect(call, oracle):
    found = call("detect", "detector", picture(2), top_k=3, min_score=0.1)
    assert_detections(found, oracle.detect(picture(2), min_score=0.1)[:3])
    assert (found.model_version, found.width, found.height) == ("1", 64, 64)
    assert pickle.loads(pickle.dumps(found)).width == 64
    assert len(call("detect", "detector", picture(2), min_score=0)) == 48


def test_detect_tensor(call, oracle):
    files = [picture(3), picture(4)]
    results = call("detect_tensor", "detector", np.stack([prepare(file, 64) for file in files]))
    for found, file in zip(results, files, strict=True):
        assert_detections(found, oracle.detect(file))


def test_classify(call, oracle):
    file = picture(5, 32, 32)
    assert_classes(call("classify", "classifier", file), oracle.classify(file))
    [best] = call("classify_batch", "classifier", np.asarray(opened(file))[None], top_k=2)
    assert_classes(best, oracle.classify(file, top_k=2))
    assert best.model_version == "1"


@pytest.mark.parametrize("inputs", [{"x": X}, X, np.asfortranarray(X), X.astype(">f4")])
def test_predict(call, oracle, inputs):
    outputs = call("predict", "affine", inputs)
    assert_outputs(outputs, oracle.run("affine", x=X))
    assert outputs["y"].flags.writeable
    assert outputs.model_version == "1"


def test_every_element_type_comes_back(call):
    inputs = {
        name: np.array([[0, 96]]).astype(helper.tensor_dtype_to_np_dtype(code))
        for name, code in ECHO_TYPES.items()
    }
    expected = {**inputs, "bf16": np.float32([[0, 96]])}
    assert_outputs(call("predict", "echo", inputs), {f"{k}_out": v for k, v in expected.items()})


def test_predict_images_with_a_reply_above_4_mib(call):
    pixels = np.random.default_rng(0).integers(0, 256, (1100, 1100, 3), np.uint8)
    outputs = call("predict_images", "tinted", [pixels], {"tint": np.ones((1, 3), np.float32)})
    np.testing.assert_array_equal(outputs["red"][0], pixels[:, :, 0])


def test_models_and_describe(call):
    model = call("describe", "classifier")
    assert model.inputs == (inferry.TensorInfo("pixels", "float32", ("batch", 3, 32, 32), "NCHW"),)
    assert (model.ready, model.batchable, model.tasks) == (True, True, ("predict", "classify"))
    assert model.labels == tuple(CLASSES)
    listed = {entry.name: entry for entry in call("models")}
    assert listed["classifier"].outputs == model.outputs


def test_a_stream_keeps_each_error_in_its_place(call, oracle, tmp_path):
    missing = tmp_path / "missing.png"
    items = [missing, picture(1), damaged_picture(), None, picture(2), X]
    answers = call("detect_stream", "detector", iter(items))
    failed = [isinstance(answer, inferry.InferryError) for answer in answers]
    assert failed == [True, False, True, True, False, True]
    assert_detections(answers[1], oracle.detect(picture(1)))
    assert_detections(answers[4], oracle.detect(picture(2)))
    assert "missing.png" in answers[0].message
    assert answers[2].code == grpc.StatusCode.INVALID_ARGUMENT


def test_the_other_streams(call, oracle):
    files = [picture(seed, 32, 32) for seed in range(50)]
    for best, file in zip(
        call("classify_stream", "classifier", files, top_k=1), files, strict=True
    ):
        assert_classes(best, oracle.classify(file, top_k=1))
    [outputs] = call("predict_stream", "affine", [X])
    assert_outputs(outputs, oracle.run("affine", x=X))
    assert call("predict_stream", "affine", []) == []


def test_a_stream_raises_what_its_iterable_raises_after_the_answers(client):
    def camera():
        yield X
        raise KeyError("unplugged")

    answers = client.predict_stream("affine", camera())
    assert "y" in next(answers)
    with pytest.raises(KeyError, match="unplugged"):
        next(answers)


def test_an_endless_stream_can_be_left(client):
    answers = client.predict_stream("affine", itertools.repeat(X))
    assert len(list(itertools.islice(answers, 3))) == 3
    answers.close()
    assert "y" in client.predict("affine", X)


def test_asyncio_streams_an_async_source_that_waits_for_each_answer(server):
    async def converse():
        answered = asyncio.Queue()

        async def questions():
            x = X
            for _ in range(3):
                yield x
                x = X + (await answered.get())["total"][0]

        async with inferry.AsyncClient(server.address) as client:
            totals = []
            async for outputs in client.predict_stream("affine", questions()):
                totals.append(outputs["total"][0])
                answered.put_nowait(outputs)
            return totals

    assert asyncio.run(asyncio.wait_for(converse(), PATIENCE)) == [6, 30, 126]


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (("describe", "nope"), "NOT_FOUND", "nope"),
        (("predict", "affine", {"z": X}), "INVALID_ARGUMENT", "input 'z'"),
        (("detect", "detector", b"junk"), "INVALID_ARGUMENT", "JPEG"),
        (("detect", "affine", picture(0)), "FAILED_PRECONDITION", "inferry.json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_servers_errors(call, arguments, code, said):
    with pytest.raises(inferry.InferryError, match=f"(?s)^{code}: .*{said}") as caught:
        call(*arguments)
    assert pickle.loads(pickle.dumps(caught.value)).code == grpc.StatusCode[code]


@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        (("detect", "detector", "/missing.png"), FileNotFoundError, "missing.png"),
        (("detect", "detector", [b""]), TypeError, "not list"),
        (("detect", "detector", np.zeros((8, 8, 3))), ValueError, "not float64"),
        (("detect", "detector", np.zeros((3, 8, 8), np.uint8)), ValueError, r"\(3, 8, 8\)"),
        (("detect", "detector", Image.new("F", (8, 8))), ValueError, "mode F"),
        (("detect_batch", "detector", "a.png"), TypeError, "in a list"),
        (("detect_stream", "detector", np.zeros((8, 8, 3), np.uint8)), TypeError, "in a list"),
        (("predict", "affine", {"x": ["a"]}), TypeError, "'x' has the type <U1"),
    ],
)
def test_what_cannot_be_sent(call, arguments, error, said):
    with pytest.raises(error, match=said):
        call(*arguments)


@pytest.mark.parametrize(("method", "arguments"), [("models", []), ("predict_stream", ["m", [X]])])
def test_no_server(call_at, method, arguments):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(inferry.InferryError, match=f"UNAVAILABLE: .* at {address}"):
            call_at(address, method, arguments, {})


def test_a_server_that_never_answers_meets_the_timeout(call_at):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(inferry.InferryError, match="DEADLINE_EXCEEDED"):
            call_at(address, "models", [], {}, timeout=0.05)
