"""Checkpoints in a model repository, through a real server."""

import io

import numpy as np
import pytest
from PIL import Image

import inferry
from tests.e2e.cli_process import cli
from tests.e2e.server_process import PATIENCE, ServerProcess
from tests.mxnet import networks
from tests.mxnet.checkpoints import save, write_json
from tests.mxnet.recorded import assert_agrees, outputs_of
from tests.mxnet.test_mxnet_files import pack, sagemaker_files


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    pack(folder / "sagemaker.tar.gz", sagemaker_files())
    save(folder / "dense1.0", *networks.classifier())
    save(folder / "open/ssd", *networks.training_ssd())
    save(folder / "gluon/net", *networks.gluon_detector())
    (folder / "gluon/synset.txt").write_bytes(b"\xef\xbb\xbfn01 cat, tabby\r\nn02 dog\r\n\r\n")
    save(folder / "pictures/net", *networks.classifier())
    (folder / "pictures/synset.txt").write_text("a\nb\nc\n")
    inputs = [{"name": "data", "shape": [1, 3, 2, 2], "dtype": "float32", "layout": "NCHW"}]
    write_json(folder / "pictures/inferry.json", {"inputs": inputs, "image": {"std": [255]}})
    with (
        ServerProcess("--model-repository", folder) as server,
        inferry.Client(server.address, timeout=PATIENCE) as connection,
    ):
        yield connection


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def test_names(client):
    names = [model.name for model in client.models()]
    assert names == ["dense1.0", "gluon", "open", "pictures", "sagemaker"]


@pytest.mark.parametrize(
    ("model", "case", "scale", "labels"),
    [
        ("sagemaker", "training ssd", networks.SIDE, ["0", "1"]),
        ("open", "training ssd", networks.SIDE, ["0", "1"]),
        ("gluon", "gluon detector", 1, ["n01 cat, tabby", "n02 dog"]),
    ],
)
def test_detect_needs_no_config(client, model, case, scale, labels):
    [rows] = networks.detections_of(outputs_of(case))
    pictures = [png(networks.picture(name)) for name in ("other", "picture")]
    _, found = client.detect_batch(model, pictures)
    assert len(found) == len(rows) > 1
    for detection, (class_id, score, *box) in zip(found, rows, strict=True):
        assert detection.class_name == labels[int(class_id)]
        assert detection.probability == pytest.approx(score, abs=1e-5)
        assert detection.box == pytest.approx(np.multiply(box, scale), abs=1e-3)


def test_pictures_are_stretched_to_a_known_size(client):
    wide = [png(networks.picture(height=64, width=2048))]
    assert client.predict_images("sagemaker", wide)["detection_output"].shape == (1, 2 * 4 * 4, 6)


@pytest.mark.parametrize(("height", "width"), [(48, 64), (1025, 1025)])
def test_an_ssd_of_unknown_size_refuses_a_picture_not_resized_for_it(client, height, width):
    with pytest.raises(inferry.InferryError, match=rf"at {width}x{height} .*state image\.width"):
        client.detect("open", png(networks.picture(height=height, width=width)))


def test_an_ssd_of_unknown_size_loads_with_a_warning(tmp_path):
    save(tmp_path / "ssd", *networks.training_ssd())
    assert "state image.width and image.height" in cli("inspect", tmp_path).stdout
    write_json(tmp_path / "inferry.json", {"image": {"width": 32, "height": 32}})
    assert "Warning" not in cli("inspect", tmp_path).stdout


def test_classify_with_a_synset(client):
    classes = client.classify("pictures", png(networks.picture()))
    assert sorted(found.class_name for found in classes) == ["a", "b", "c"]
    assert sum(found.probability for found in classes) == pytest.approx(1)


@pytest.mark.parametrize("model", ["dense1.0", "pictures"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_flat_arrays(client, model, dtype):
    output = client.predict(model, networks.SAMPLES[0].ravel().astype(dtype))["softmax_output"]
    expected = outputs_of("classifier")[0][0].astype(dtype)
    np.testing.assert_allclose(output, expected, rtol=1e-5, strict=True)
    with pytest.raises(inferry.InferryError, match=r"flat array of 11 numbers.* has 12"):
        client.predict(model, np.zeros(11, dtype))


def test_open_ranks_are_specialised_on_the_request(client):
    # More ranks than the server keeps networks for, and then the first again.
    for ones in [0, 1, 2, 3, 4, 5, 6, 1]:
        samples = networks.SAMPLES.reshape(2, *[1] * ones, 12)
        assert_agrees([client.predict("dense1.0", samples)["softmax_output"]], "classifier")
    with pytest.raises(inferry.InferryError, match="INVALID_ARGUMENT"):
        client.predict("dense1.0", np.zeros((2, 5, 5), np.float32))


def test_a_gluon_classifier_takes_no_pictures_until_its_size_is_stated(tmp_path):
    configs = {"bare": None, "no-size": {"pad": 0}, "sized": {"width": 16, "height": 16}}
    for name, image in configs.items():
        save(tmp_path / name / "net", *networks.gluon_classifier())
        (tmp_path / name / "synset.txt").write_text("\n".join("abcdef"))
        if image:
            write_json(tmp_path / name / "inferry.json", {"image": image})
    pixels = networks.picture(height=16, width=16)
    with (
        ServerProcess("--model-repository", tmp_path) as server,
        inferry.Client(server.address, timeout=PATIENCE) as client,
    ):
        for name in ("bare", "no-size"):
            with pytest.raises(inferry.InferryError, match=r"state image\.width and image\.height"):
                client.classify(name, png(pixels))
        [[logits]] = client.predict("bare", np.float32(pixels[None])).values()
        assert client.classify("sized", png(pixels))[0].class_id == logits.argmax()
