"""docs/operators.md lists what the importers' tables hold."""

import onnx

from scripts.operator_docs import IMPORTERS, PAGE, families, updated

# Operators on strings, sequences, optionals and encoded pictures.
NOT_NUMERIC = ("String", "Sequence", "Regex", "ImageDecoder")


def test_the_page_is_current():
    page = PAGE.read_text()
    assert all(families(importer) for importer in IMPORTERS)
    assert page == updated(page), "run: python3 -m scripts.operator_docs"


def test_every_numeric_operator_of_onnx_is_listed():
    listed = {names[0] for entries in families("onnx").values() for names in entries}
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    missing = {name for name in standard - listed if not any(word in name for word in NOT_NUMERIC)}
    assert missing == {"Optional"}
