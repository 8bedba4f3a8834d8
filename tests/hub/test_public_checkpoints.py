"""Public checkpoints from picture to answer, against what transformers gave."""

import json

import numpy as np
import pytest
import skimage.data

import inferry
from tests.e2e.server_process import PATIENCE, ServerProcess
from tests.hub import cases
from tests.trained.fetch import from_hub

EXPECTED = json.loads((cases.EXPECTED / "public_models.json").read_text())


@pytest.mark.parametrize("repository", cases.PUBLIC_MODELS)
def test_agrees_with_transformers(repository):
    name = repository.split("/")[1]
    with (
        ServerProcess(from_hub(repository)) as server,
        inferry.Client(server.address, timeout=PATIENCE) as client,
    ):
        for photograph, rows in EXPECTED[repository].items():
            file = f"{skimage.data.data_dir}/{photograph}.png"
            found = (
                client.detect(name, file)
                if "detr" in name
                else client.classify(name, file, top_k=5)
            )
            assert [answer.class_name for answer in found] == [row[0] for row in rows]
            for answer, (_, probability, *box) in zip(found, rows, strict=True):
                assert answer.probability == pytest.approx(probability, abs=1e-4)
                assert list(getattr(answer, "box", [])) == pytest.approx(box, abs=0.05)


@pytest.mark.parametrize("repository", cases.PUBLIC_EMBEDDERS)
def test_embeds_as_its_library_does(repository):
    name = repository.split("/")[1]
    expected = json.loads((cases.EXPECTED / "public_embedders.json").read_text())[repository]
    with (
        ServerProcess(from_hub(repository)) as server,
        inferry.Client(server.address, timeout=PATIENCE) as client,
    ):
        for photograph, answer in expected.items():
            file = f"{skimage.data.data_dir}/{photograph}.png"
            error = client.embed_image(name, file).values - answer["vector"]
            assert np.linalg.norm(error) <= 1e-4 * np.linalg.norm(answer["vector"])
            if answer["classes"]:
                found = [(one.class_id, one.probability) for one in client.classify(name, file)]
                np.testing.assert_allclose(found, answer["classes"], atol=1e-4)
