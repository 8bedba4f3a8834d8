"""Our schema has LiteRT's ids, types, defaults and numbers, for all that it declares."""

import runpy
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest
from ai_edge_litert import schema_py_generated

SCHEMA = Path(__file__).parents[2] / "engine/import/tflite/schema.fbs"
THEIRS = vars(schema_py_generated)


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """What flatc writes for Python, by name."""
    folder = tmp_path_factory.mktemp("schema")
    subprocess.run(["flatc", "--python", "-o", folder, SCHEMA], check=True)
    names = {}
    for file in folder.rglob("*.py"):
        module = runpy.run_path(file)
        names |= {name: value for name, value in module.items() if name.startswith(file.stem)}
    return names


def is_table(value):
    return hasattr(value, "GetRootAs")


def classes(names, tables):
    return {
        name: value
        for name, value in names.items()
        if isinstance(value, type) and is_table(value) == tables
    }


def slot(add):
    """The type, id and default with which a generated function writes its field."""
    builder = Mock()
    add(builder, 0)
    return builder.method_calls


def element_type(reader):
    """The scalar type or the table that a generated method reads."""
    used = set(reader.__code__.co_names)
    return {name for name in used if name.endswith("Flags") or is_table(THEIRS.get(name))}


def test_fields(ours):
    fields = [
        (table, name.removeprefix(f"{table}Add"))
        for table in classes(ours, True)
        for name in ours
        if name.startswith(f"{table}Add")
    ]
    assert ("Conv2DOptions", "DilationHFactor") in fields
    assert {table for table, _ in fields} == set(classes(ours, True))
    for table, field in fields:
        add = f"{table}Add{field}"
        assert slot(ours[add]) == slot(THEIRS[add]), add
        readers = [getattr(names[table], field) for names in (ours, THEIRS)]
        assert element_type(readers[0]) == element_type(readers[1]), add


def test_enums_and_unions(ours):
    enums = classes(ours, False)
    assert {"BuiltinOperator", "BuiltinOptions", "TensorType"} <= set(enums)
    for name, enum in enums.items():
        members = {key: value for key, value in vars(enum).items() if not key.startswith("_")}
        assert members == {key: getattr(THEIRS[name], key) for key in members}, name
