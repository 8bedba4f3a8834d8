"""The face-matching example, with its weights from a folder that stands in for their host."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.transform

from scripts.examples import face_matching
from tests.e2e.repositories import connect
from tests.pipelines.test_pipelines import ARCFACE


@pytest.fixture
def host(shared, tmp_path):
    for weights in face_matching.WEIGHTS:
        [source] = (shared / "models").glob(f"*/*/{Path(weights.path).name}")
        (tmp_path / "host" / weights.path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, tmp_path / "host" / weights.path)
    return tmp_path / "host"


def test_the_same_person_is_nearest(host, start_server, tmp_path):
    repository = face_matching.write_repository(tmp_path / "models", host.as_uri())
    known, others = face_matching.write_samples(tmp_path)
    with connect(start_server("--model-repository", repository)) as client:
        (same, astronaut), (other, photographer) = face_matching.match(client, known, others)
        assert photographer.box[2] < 512 < astronaut.box[0]
        assert other < 0.3 < 0.6 < same

        close_up = tmp_path / "close-up.png"
        cv2.imwrite(
            str(close_up), cv2.resize(cv2.imread(str(known))[20:220, 125:325], (2000, 2000))
        )
        assert face_matching.match(client, known, close_up)[0][0] > 0.6

        # The network alone, on a face that OpenCV has aligned.
        points = np.array(astronaut.keypoints)[:, :2]
        warp = skimage.transform.SimilarityTransform.from_estimate(points, ARCFACE).params[:2]
        face = cv2.warpAffine(cv2.imread(str(others)), warp, (112, 112))
        [vector] = client.predict(
            "face-embedder", np.float32(face.transpose(2, 0, 1)[None])
        ).values()
        assert vector[0] @ astronaut.embedding / np.linalg.norm(vector) > 0.999


def test_a_changed_download_is_refused(host, tmp_path):
    (host / face_matching.WEIGHTS[0].path).write_bytes(b"something else")
    with pytest.raises(OSError, match=r"yunet_n_dynamic\.onnx has the wrong checksum"):
        face_matching.write_repository(tmp_path / "models", host.as_uri())
    assert not list((tmp_path / "models").glob("*/*.onnx"))
