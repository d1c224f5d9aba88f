import pytest
from onnx import defs

from shapecheck.solver.registry import find_rule, load_built_in

SCHEMAS = defs.get_all_schemas_with_history()


@pytest.mark.parametrize("domain", sorted({schema.domain for schema in SCHEMAS}))
def test_every_version_of_every_schema_has_a_rule(domain):
    load_built_in()
    versions = [(schema.name, schema.since_version) for schema in SCHEMAS if schema.domain == domain]
    assert [version for version in versions if find_rule(domain, *version) is None] == []
