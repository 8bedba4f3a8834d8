"""model.inferry: old files keep opening, and bad ones are refused."""

import copy
import random
import re
from pathlib import Path

import numpy as np
import pytest

from tests.e2e.cli_process import cli, failure
from tests.e2e.server_process import ROOT
from tests.parity.runner import CONTEXTS, Refused, relative_l2, run, run_oracle
from tests.quantize import container, version_1_source
from tests.quantize.small_models import quantize, saved

VERSION_1 = Path(__file__).with_name("version_1")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return saved(version_1_source.model(), tmp_path_factory.mktemp("source"))


@pytest.fixture(scope="module")
def written_today(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("today")
    (folder / "samples").mkdir()
    for name, array in version_1_source.inputs(2, 9, 8, 2).items():
        np.save(folder / "samples" / name, array)
    quantize(source, folder / "samples", folder / "model")
    return folder / "model"


@pytest.mark.parametrize("context", CONTEXTS)
@pytest.mark.parametrize("sizes", [(2, 9, 8, 3), (1, 6, 11, 1)])
def test_an_old_file_and_a_new_one_compute_what_their_source_does(
    source, written_today, context, sizes
):
    inputs = version_1_source.inputs(*sizes)
    expected = run_oracle(source, inputs)
    for folder in (VERSION_1, written_today):
        layer, *others = run(folder, inputs, context)
        assert 1e-4 < relative_l2([layer], expected[:1]) < 0.02
        assert relative_l2(others, expected[1:]) < 1e-5


def test_the_file_loads_by_its_own_path_and_shows_its_version():
    assert re.search(r"format version +1 ", cli("inspect", VERSION_1 / "model.inferry").stdout)


def test_the_manual_has_every_name_of_the_format():
    """It is the record of the names, so this fails if one changes in the code alone."""
    code = (ROOT / "engine/import/native/operations.cc").read_text()
    manual = (ROOT / "docs/model-file.md").read_text().partition("## Sizes")[2]
    in_code = set(re.findall(r'"([a-z_]+)"', code))
    assert in_code - set(re.findall(r"`([a-z_]+)`", manual)) == set()
    table = manual.partition("## Operations")[2]
    assert set(re.findall(r"`([a-z_]+)`", table)) - in_code == set()


def test_a_newer_version_is_refused_by_name(tmp_path):
    said = failure("inspect", container.write(tmp_path, {"anything": "else"}, b"", version=3))
    assert "model.inferry: it has format version 3, and this release reads up to version 2" in said


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda whole: whole[:20], "ends early"),
        (lambda whole: whole[:-1], "not as many as it states"),
        (lambda whole: whole + b"\n", "not as many as it states"),
        (lambda whole: whole[:16] + b"\xff" * 8 + whole[24:], "not as many as it states"),
        (lambda whole: whole[:-1] + bytes([whole[-1] ^ 1]), "checksum is wrong"),
        (lambda whole: whole[1:], "does not start as"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, damage, said):
    (tmp_path / "model.inferry").write_bytes(damage((VERSION_1 / "model.inferry").read_bytes()))
    assert said in failure("inspect", tmp_path)


@pytest.mark.parametrize(
    ("op", "change", "said"),
    [
        ("conv", {"op": "magic"}, '"magic", which is no operation'),
        ("conv", {"shuffle": True}, ".shuffle is unknown"),
        ("conv", {"groups": None}, ".groups is missing"),
        ("conv", {"groups": 5}, "do not make 5 groups"),
        ("conv", {"inputs": [0, 1, 9999]}, "names no earlier value"),
        ("unary", {"kind": "swirl"}, '"swirl", which is unknown'),
        ("reshape", {"sizes": ["#9999"]}, "names no earlier size"),
        ("non_zero", {"count": 3}, "must be a bare symbol"),
        ("if", {"then_branch": 0}, "a graph that nothing else uses"),
        ("if", {"results": []}, "does not give the stated results"),
        ("loop", {"carried": [7]}, "cannot carry"),
    ],
)
def test_a_wrong_node_is_named(tmp_path, op, change, said):
    description, data = container.read(VERSION_1)
    nodes = description["graphs"][0]["nodes"]
    index = [node["op"] for node in nodes].index(op)
    nodes[index].update(change)
    message = failure("inspect", container.write(tmp_path, description, data))
    assert f"graphs[0].nodes[{index}]" in message
    assert said in message


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def mutated(description, seed):
    """One value becomes an odd one, a near one, or that of the same key elsewhere."""
    choose = random.Random(seed).choice
    description = copy.deepcopy(description)
    places = list(places_in(description))
    parent, key = choose(places)
    old = parent[key]
    alike = choose([other[at] for other, at in places if at == key])
    near = old + choose([-1, 1]) if isinstance(old, int) else choose(["#0", "#1", "#2", "#3"])
    odd = choose([None, -1, 0, 2**31, 2**53, "nan", [], {}, "bool", "f16"])
    parent[key] = copy.deepcopy(choose([alike, alike, near, near, odd]))
    return description


def test_a_mutated_description_runs_or_is_refused(tmp_path):
    description, data = container.read(VERSION_1)
    inputs = version_1_source.inputs(1, 6, 7, 2)
    refused = 0
    for seed in range(60):
        try:
            run(container.write(tmp_path, mutated(description, seed), data), inputs, "cpu", 20)
        except Refused:
            refused += 1
    assert 10 < refused < 60
