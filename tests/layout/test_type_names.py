"""No two types have one name. The linker would silently use one's code for both."""

import re
from collections import defaultdict

from tests.layout.test_includes import PARTS, ROOT

DEFINITION = re.compile(r"(?:class|struct|union|enum(?: class)?) ([\w:]+)(?: final)?(?: [:{].*)?$")


def types_of(file):
    """Those with external linkage. clang-format starts each at the left margin."""
    namespaces = []
    for line in file.read_text().splitlines():
        if opened := re.match(r"namespace ?([\w:]*) \{", line):
            namespaces.append(opened[1])
        elif line.startswith("}  // namespace"):
            namespaces.pop()
        elif (defined := DEFINITION.match(line)) and "" not in namespaces:
            yield "::".join([*namespaces, defined[1]])


def test_each_type_is_defined_in_one_file():
    files = defaultdict(set)
    for part in PARTS:
        for file in (ROOT / part).rglob("*"):
            for name in types_of(file) if file.suffix in (".h", ".cc") else ():
                files[name].add(str(file.relative_to(ROOT)))
    assert files["inferry::Port"] == {"engine/graph/graph.h"}
    assert {name: places for name, places in files.items() if len(places) > 1} == {}
