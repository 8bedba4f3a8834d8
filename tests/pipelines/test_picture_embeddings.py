"""Embed on pictures, and what Predict and Describe add for them."""

import json

import cv2
import numpy as np
import pytest

import inferry
from tests.e2e.cli_process import cli
from tests.e2e.repositories import connect
from tests.e2e.server_process import ServerProcess
from tests.e2e.triton_calls import assert_refused, exchange
from tests.pipelines import models
from tests.tflite.files import Options, fed, result, save, single
from tests.vision.pictures import assert_within_one_level, encode, noise

PICTURES = [noise(40, 30), noise(16, 16, seed=1)]
VALUES = PICTURES[1].transpose(2, 0, 1).ravel().astype(np.float32)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("embedders")
    models.pixels(folder / "pixels")
    models.pixels(folder / "letterbox", image={"resize": "letterbox"})
    x = fed(np.zeros((1, 4), np.int8), 0.5, -3)
    save(folder / "levels", single("ADD", [x, x], Options("Add"), result(np.int8, 0.25, 7, (1, 4))))
    with ServerProcess("--model-repository", folder) as process:
        yield process


@pytest.fixture(scope="module")
def client(server):
    with connect(server) as connection:
        yield connection


def test_each_picture_gets_its_vector(client):
    for found, picture in zip(client.embed_image_batch("pixels", PICTURES), PICTURES, strict=True):
        assert_within_one_level(models.as_picture(found.values), cv2.resize(picture, (16, 16)))
    short = client.embed_image("pixels", PICTURES[1], dimensions=5, normalize=True)
    np.testing.assert_allclose(short.values, VALUES[:5] / np.linalg.norm(VALUES[:5]), rtol=1e-6)


def test_refusals(client):
    with pytest.raises(inferry.InferryError, match="from 1 to 768"):
        client.embed_image("pixels", PICTURES[0], dimensions=769)
    with pytest.raises(inferry.InferryError, match="takes no texts"):
        client.embed("pixels", "a cat")
    with pytest.raises(inferry.InferryError, match='"embedder"'):
        client.embed_image("letterbox", PICTURES[0])


def test_over_http(server):
    path = "/v1/models/pixels:embed?"
    reply = exchange(server, path + "dimensions=3", encode(PICTURES[1]))
    assert json.loads(reply[2])["values"] == VALUES[:3].tolist()
    assert_refused(exchange(server, path + "top_k=3", encode(PICTURES[1])), 400, "`dimensions`")


def test_the_command(server, tmp_path):
    files = [tmp_path / "a.png", tmp_path / "b.png"]
    for file, picture in zip(files, PICTURES, strict=True):
        file.write_bytes(encode(picture))
    arguments = ["embed", "pixels", "--server", server.address, "--image", *files]
    assert json.loads(cli(*arguments, "--json").stdout.splitlines()[1])["values"] == VALUES.tolist()
    cli(*arguments, "--output", tmp_path / "rows.npy")
    assert np.array_equal(np.load(tmp_path / "rows.npy")[1], VALUES)


def test_predict_says_where_each_picture_lay(client):
    placements = client.predict_images("letterbox", PICTURES).placements
    assert placements == ((40, 30, 0.4, 0.4, 0, 2), (16, 16, 1, 1, 0, 0))


def test_describe_gives_a_quantized_tensor_s_scale(client):
    model = client.describe("levels")
    assert (model.inputs[0].quantization, model.outputs[0].quantization) == ((0.5, -3), (0.25, 7))
    assert client.describe("pixels").inputs[0].quantization is None
