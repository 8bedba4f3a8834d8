"""Our schemas have their makers' ids, types, defaults and numbers, for all that they declare."""

import runpy
import subprocess
from pathlib import Path
from unittest.mock import Mock

import pytest
from ai_edge_litert import schema_py_generated

from tests.trained.fetch import from_wheel

FOLDER = Path(__file__).parents[2] / "engine/import/tflite"


def compiled(schema, folder):
    """What flatc writes for Python, by name."""
    subprocess.run(["flatc", "--python", "--no-warnings", "-o", folder, schema], check=True)
    names = {}
    for file in folder.rglob("*.py"):
        module = runpy.run_path(file)
        names |= {name: value for name, value in module.items() if name.startswith(file.stem)}
    return names


@pytest.fixture(scope="module", params=["schema.fbs", "metadata.fbs"])
def schemas(request, tmp_path_factory):
    """Ours and theirs."""
    ours = compiled(FOLDER / request.param, tmp_path_factory.mktemp("ours"))
    if request.param == "schema.fbs":
        return ours, vars(schema_py_generated)
    return ours, compiled(from_wheel("metadata_schema.fbs"), tmp_path_factory.mktemp("theirs"))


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


def element_type(names, table, field):
    """The scalar type or the table that a generated method reads."""
    used = set(getattr(names[table], field).__code__.co_names)
    return {name for name in used if name.endswith("Flags") or is_table(names.get(name))}


def test_fields(schemas):
    ours, theirs = schemas
    fields = [
        (table, name.removeprefix(f"{table}Add"))
        for table in classes(ours, True)
        for name in ours
        if name.startswith(f"{table}Add")
    ]
    assert {("Conv2DOptions", "DilationHFactor"), ("NormalizationOptions", "Std")} & set(fields)
    for table, field in fields:
        add = f"{table}Add{field}"
        assert slot(ours[add]) == slot(theirs[add]), add
        assert element_type(ours, table, field) == element_type(theirs, table, field), add


def test_enums_and_unions(schemas):
    ours, theirs = schemas
    enums = classes(ours, False)
    assert {"BuiltinOptions", "ProcessUnitOptions"} & set(enums)
    for name, enum in enums.items():
        members = {key: value for key, value in vars(enum).items() if not key.startswith("_")}
        assert members == {key: getattr(theirs[name], key) for key in members}, name
