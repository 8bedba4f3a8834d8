"""The OCR example with PaddleOCR's trained weights, against what RapidOCR read."""

import json

import numpy as np
import pytest

from tests.e2e.cli_process import cli
from tests.e2e.repositories import connect
from tests.e2e.server_process import ServerProcess
from tests.pipelines import pages
from tests.vision.pictures import encode

EXPECTED = json.loads(pages.EXPECTED.read_text())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    repository = pages.write_repository(tmp_path_factory.mktemp("ocr") / "models")
    with ServerProcess("--model-repository", repository) as process:
        yield process


@pytest.fixture(scope="module")
def client(server):
    with connect(server) as connection:
        yield connection


@pytest.mark.parametrize("seed", range(len(pages.TILTS)))
def test_a_page_reads_as_in_rapidocr(client, seed):
    texts, scores, corners = zip(*EXPECTED[seed], strict=True)
    found = client.detect("ocr", pages.page(seed))
    assert tuple(line.text for line in found) == texts
    np.testing.assert_allclose([line.polygon for line in found], corners, atol=1)
    np.testing.assert_allclose([line.text_probability for line in found], scores, atol=0.02)


def test_batch_mates_change_nothing(client):
    pictures = [pages.page(seed) for seed in (3, 15)]
    together = client.detect_batch("ocr", pictures)
    assert together == [client.detect("ocr", picture) for picture in pictures]


@pytest.mark.parametrize("size", [(300, 200), (1, 1), (900, 3)])
def test_a_blank_page_has_no_lines(client, size):
    assert client.detect("ocr", np.full((*size[::-1], 3), 250, np.uint8)) == []


def test_one_line_alone(client):
    text, _, corners = EXPECTED[0][0]
    (left, top), (right, bottom) = np.int32([np.min(corners, 0), np.max(corners, 0)])
    strip = pages.page(0)[top:bottom, left:right]
    assert [line.text for line in client.detect("text-reader", strip)] == [text]
    assert [line.text for line in client.detect("ocr", strip)] == [text]


def test_the_command_prints_the_text(server, tmp_path):
    (tmp_path / "page.png").write_bytes(encode(pages.page(3)))
    arguments = ["detect", "ocr", tmp_path / "page.png", "--server", server.address]
    texts = [text for text, *_ in EXPECTED[3]]
    lines = cli(*arguments).stdout.splitlines()[1:]
    assert [line.partition(")  ")[2].strip() for line in lines] == texts
    found = json.loads(cli(*arguments, "--json").stdout)["detections"]
    assert [line["text"] for line in found] == texts
    assert all(set(corner) == {"x", "y"} for line in found for corner in line["polygon"])
