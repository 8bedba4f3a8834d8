"""Ultralytics' exports through a real server, against what its own predictors answered."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import inferry
from tests.e2e.server_process import PATIENCE, ServerProcess
from tests.vision.pictures import noise
from tests.yolo import cases

EXPECTED = json.loads(cases.EXPECTED.read_text())


def served(repository):
    with (
        ServerProcess("--model-repository", repository) as server,
        inferry.Client(server.address, timeout=PATIENCE) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    for name, export in EXPECTED.items():
        cases.write_stand_in(export, folder / name)
    yield from served(folder)


@pytest.fixture(scope="module")
def real_exports():
    if "INFERRY_YOLO_EXPORTS" not in os.environ:
        pytest.skip("needs the exports that record_expected.py makes; set INFERRY_YOLO_EXPORTS")
    yield from served(Path(os.environ["INFERRY_YOLO_EXPORTS"]))


def assert_shapes(found, expected, size):
    # Its predictor scales a rotated box's sides as if it were upright, where the two scales differ.
    for ours, theirs in zip(found, expected.get("polygons", []), strict=False):
        np.testing.assert_allclose(ours.polygon, theirs, atol=0.5)
    for ours, theirs in zip(found, expected.get("keypoints", []), strict=False):
        np.testing.assert_allclose(ours.keypoints, theirs, atol=0.05)
    for ours, counts in zip(found, expected.get("masks", []), strict=False):
        a, b = ours.mask.to_array(), inferry.Mask(size, counts).to_array()
        assert (a & b).sum() >= 0.98 * (a | b).sum() > 0


def assert_answer(client, name, picture, expected):
    if "probabilities" in expected:
        found = sorted(client.classify(name, picture), key=lambda one: one.class_id)
        probabilities = [one.probability for one in found]
        assert probabilities == pytest.approx(expected["probabilities"], abs=1e-3)
        return
    found = client.detect(name, picture)
    assert_shapes(found, expected, picture.shape[:2])
    rows = np.array([[*d.box, d.probability, d.class_id] for d in found])
    assert len(rows) == expected["count"]
    for rows_found, key in [(rows[: cases.KEPT_ROWS], "best"), (rows[-1:], "last")]:
        wanted = np.array(expected[key])
        # Its predictor leaves the boxes of RT-DETR and of rotated objects unclipped.
        corners = wanted[:, :4].clip(0, picture.shape[1::-1] * 2)
        np.testing.assert_allclose(rows_found[:, :4], corners, atol=0.5 if "obb" in name else 0.05)
        np.testing.assert_allclose(rows_found[:, 4:], wanted[:, 4:], atol=1e-3)


@pytest.mark.parametrize("name", [*cases.EXPORTS, *cases.CONVERTED])
def test_stand_in(stand_ins, name):
    for picture, expected in zip(cases.PICTURES, EXPECTED[name]["stand_in"], strict=True):
        assert_answer(stand_ins, name, picture, expected)


@pytest.mark.parametrize("name", cases.EXPORTS)
def test_real_export(real_exports, name):
    export = EXPECTED[name]
    for size, expected in zip(export["real_pictures"], export["real"], strict=True):
        assert_answer(real_exports, name, noise(*size), expected)


def test_a_request_may_lower_the_cap_but_not_raise_it(stand_ins):
    for top_k, count in [(7, 7), (400, 300)]:
        assert len(stand_ins.detect("raw", cases.PICTURES[0], top_k=top_k)) == count
