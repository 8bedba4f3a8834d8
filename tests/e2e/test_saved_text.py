"""Labels and configs as Notepad saves them, and as people annotate them."""

import pytest
import tritonclient.grpc as triton

from tests.e2e import generated_models
from tests.e2e.cli_process import failure
from tests.e2e.oracle import assert_classes, picture
from tests.e2e.repositories import connect
from tests.e2e.server_process import ServerProcess

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be"]
CONFIG = """// As in training: https://example.com/résumé
{
  "labels": "labels.txt", /* One a line. */
  "image": {"resize": "stretch", "mean": 128, "std": 64}  // For 0..255.
} // The end"""


def save_as(path, text, encoding):
    path.write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode(encoding))


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    for encoding in ENCODINGS:
        version = generated_models.classifier(folder / encoding / "1")
        save_as(version / "labels.txt", "\n".join(generated_models.CLASSES) + "\n\n", encoding)
        save_as(version / "inferry.json", CONFIG, encoding)
        config = 'max_batch_size: 7 # 🐈\nparameters { key: "猫🐈" }'
        save_as(version.parent / "config.pbtxt", config, encoding)
    legacy = generated_models.affine(folder / "latin-1" / "1").parent
    (legacy / "config.pbtxt").write_bytes("# café\nmax_batch_size: 7".encode("latin-1"))
    with ServerProcess("--model-repository", folder) as server:
        yield server


def triton_config(server, model):
    with triton.InferenceServerClient(server.address) as client:
        return client.get_model_config(model).config


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_reads_alike(served, oracle, encoding):
    file = picture(1, 32, 32)
    with connect(served) as client:
        assert_classes(client.classify(encoding, file, top_k=10), oracle.classify(file, 10))
    config = triton_config(served, encoding)
    assert (config.max_batch_size, list(config.parameters)) == (7, ["猫🐈"])


def test_a_stray_byte_in_a_comment_does_no_harm(served):
    assert triton_config(served, "latin-1").max_batch_size == 7


def test_damaged_text_is_refused_by_its_file(tmp_path):
    folder = generated_models.classifier(tmp_path / "model")
    (folder / "labels.txt").write_bytes("\ufeffcat\n🐈".encode("utf-16-le")[:-2])
    assert "labels.txt: it is not text" in failure("inspect", folder)
