"""Conventions that no linter here checks."""

import ast

from tests.support.deployment import ROOT


def test_every_module_and_public_class_has_a_docstring():
    sources = [*ROOT.glob("shared/**/*.py"), *ROOT.glob("services/**/*.py")]
    assert sources
    missing = []
    for path in sources:
        module = ast.parse(path.read_text())
        classes = [node for node in module.body if isinstance(node, ast.ClassDef)]
        missing += [
            f"{path.relative_to(ROOT)}: {getattr(node, 'name', 'the module')}"
            for node in (module, *(each for each in classes if not each.name.startswith("_")))
            if not ast.get_docstring(node)
        ]
    assert missing == []
