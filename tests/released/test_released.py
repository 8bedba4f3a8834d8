"""What users wrote and stored for a released commit works with today's programs.

Each folder here is named after such a commit, and never changes. It holds that commit's Python
client; a repository with configs, and with folders that its `inferry quantize` wrote; and the
names of its flags, metrics and config keys. ONNX Runtime and Pillow give the expected answers.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.generated_models import CLASSES
from tests.e2e.oracle import Oracle, picture, prepare
from tests.e2e.server_process import PATIENCE, ROOT, ServerProcess
from tests.e2e.test_manuals import flags_in_help
from tests.parity.runner import relative_l2, run_oracle

HERE = Path(__file__).parent
RELEASE = HERE / "75f09c0"
REPOSITORY = RELEASE / "repository"
NAMES = json.loads((RELEASE / "names.json").read_text())
PHOTO = picture(7, 32, 32)
SCENE = picture(8)

PROGRAM = """
import asyncio, json, sys
sys.path.insert(0, sys.argv[1])
import numpy as np
import inferry
assert inferry.__file__.startswith(sys.argv[1])
address, photo, scene = sys.argv[2:]

def classes(found):
    return [[c.class_id, c.class_name, c.probability, *getattr(c, "box", [])] for c in found]

async def classify_async():
    async with inferry.AsyncClient(address) as client:
        return await client.classify("classifier", photo)

with inferry.Client(address, timeout=120) as client:
    try:
        client.describe("absent")
    except inferry.InferryError as error:
        code = error.code.name
    json.dump({
        "ready": {model.name: model.version for model in client.models() if model.ready},
        "labels": client.describe("classifier-int8").labels,
        "error": code,
        "classes": [classes(found) for found in (
            client.classify("classifier", photo),
            *client.classify_batch("classifier", [photo, photo]),
            *client.classify_stream("classifier", [photo]),
            asyncio.run(classify_async()))],
        "objects": [classes(found) for found in (
            client.detect("detector", scene), *client.detect_stream("detector", [scene]))],
        "y": client.predict("affine", np.float32([[1, 2, 3, 4]]))["y"].tolist(),
        "best": classes(client.classify("classifier-int8", photo, top_k=1)),
        "logits": {name: client.predict_images(name, [photo])["logits"].tolist()
                   for name in ("classifier-int8", "small-std-int8")},
    }, sys.stdout)
"""


@pytest.fixture(scope="module")
def server():
    version_1 = ROOT / "tests/quantize/version_1"
    with ServerProcess("--model-repository", REPOSITORY, version_1) as process:
        yield process


@pytest.fixture(scope="module")
def answers(server, tmp_path_factory):
    """What a program on the released client is told."""
    folder = tmp_path_factory.mktemp("released")
    (folder / "photo.png").write_bytes(PHOTO)
    (folder / "scene.png").write_bytes(SCENE)
    arguments = [RELEASE / "python_client.zip", server.address, "photo.png", "scene.png"]
    command = [sys.executable, "-c", PROGRAM, *arguments]
    return json.loads(subprocess.check_output(command, cwd=folder, timeout=PATIENCE))


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oracle")
    for name in ("classifier/3", "detector", "affine"):
        (folder / name.partition("/")[0]).symlink_to(REPOSITORY / name)
    return Oracle(folder)


def assert_rows(actual, expected):
    assert expected
    assert [row[:2] for row in actual] == [list(row[:2]) for row in expected]
    numbers = [np.hstack(row[2:]) for row in expected]
    np.testing.assert_allclose([row[2:] for row in actual], numbers, atol=1e-4, rtol=1e-4)


def test_every_stored_model_loads(answers):
    others = ["affine", "detector", "classifier-int8", "small-std-int8", "version_1"]
    assert answers["ready"] == {"classifier": "3", **dict.fromkeys(others, "1")}
    assert answers["error"] == "NOT_FOUND"


def test_the_client_and_the_configs_give_the_right_answers(answers, oracle):
    assert len(answers["classes"]) == 5
    for found in answers["classes"]:
        assert_rows(found, oracle.classify(PHOTO))
    assert len(answers["objects"]) == 2
    for found in answers["objects"]:
        assert_rows(found, oracle.detect(SCENE))
    expected = oracle.run("affine", x=np.float32([[1, 2, 3, 4]]))["y"]
    np.testing.assert_allclose(answers["y"], expected, rtol=1e-5)


def test_quantized_folders_keep_their_labels_and_preprocessing(answers, oracle):
    assert answers["labels"] == CLASSES
    assert answers["best"][0][:2] == list(oracle.classify(PHOTO)[0][:2])
    usual = prepare(PHOTO, 32)[None]
    small_std = (usual * 64 + 128 - 0.5) / 0.25
    for name, pixels in {"classifier-int8": usual, "small-std-int8": small_std}.items():
        expected = run_oracle(REPOSITORY / "classifier/3/model.onnx", {"pixels": pixels})
        assert relative_l2([np.float32(answers["logits"][name])], expected) < 0.05


@pytest.mark.parametrize("command", NAMES["flags"])
def test_no_flag_is_gone(command):
    assert set(NAMES["flags"][command]) <= flags_in_help(*command.split())


def test_no_config_key_or_choice_is_gone():
    schema = (ROOT / "engine/model/config.proto").read_text()
    assert set(NAMES["config"]) <= set(re.findall(r"(\w+) = \d+", schema))


@pytest.mark.usefixtures("answers")
def test_no_metric_is_gone(server):
    # These have no series without a GPU or a broken model. The tests of those ask for them.
    absent = ("inferry_device_", "inferry_model_load_failed")
    expected = {name for name in NAMES["metrics"] if not name.startswith(absent)}
    assert expected <= set(re.findall(r"^# TYPE (\S+)", server.metrics_text(), re.MULTILINE))
