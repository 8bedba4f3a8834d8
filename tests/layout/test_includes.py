"""Includes point one way, as docs/architecture.md draws them."""

import graphlib
import itertools
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PARTS = ["clients", "engine", "flags", "proto", "server"]
TRANSPORTS = ["server/console", "server/grpc", "server/http"]


def folder_of(file):
    return "/".join(file.parent.parts[:2])


def graph_by(name_of):
    """What each name includes, directly."""
    graph = defaultdict(set)
    for part in PARTS:
        for file in (ROOT / part).rglob("*"):
            if file.suffix not in (".h", ".cc"):
                continue
            for included in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
                source, target = name_of(file.relative_to(ROOT)), name_of(Path(included))
                if (ROOT / included).is_file() and source != target:
                    graph[source].add(target)
    return dict(graph)


@pytest.fixture(scope="module")
def folders():
    return graph_by(folder_of)


def reach_of(graph, start):
    reached, waiting = set(), [start]
    while waiting:
        found = graph.get(waiting.pop(), set()) - reached
        reached |= found
        waiting += found
    return reached


def cycle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_no_folders_include_each_other(folders):
    assert "engine/base" in folders["server/http"]
    assert cycle_in(folders) is None


@pytest.mark.parametrize(("one", "other"), list(itertools.permutations(TRANSPORTS, 2)))
def test_no_transport_reaches_another(folders, one, other):
    assert other in folders
    assert other not in reach_of(folders, one)


def test_only_the_program_includes_a_transport(folders):
    assert {name for name, targets in folders.items() if targets & {*TRANSPORTS}} == {"server"}


@pytest.mark.parametrize(
    ("part", "allowed"),
    [
        ("engine", {"engine"}),
        ("proto", {"proto", "engine"}),
        ("server", {"server", "engine", "flags", "proto"}),
        ("clients", {"clients", "engine", "flags", "proto"}),
    ],
)
def test_a_part_includes_only_those_below_it(folders, part, allowed):
    targets = [folders[name] for name in folders if name.split("/")[0] == part]
    assert {name.split("/")[0] for name in set.union(*targets)} <= allowed


def test_no_flag_files_include_each_other():
    modules = graph_by(lambda file: file.with_suffix(""))
    flags = {name: targets for name, targets in modules.items() if "flags" in name.parts}
    assert Path("server/flags/command_line") in flags
    assert cycle_in(flags) is None
