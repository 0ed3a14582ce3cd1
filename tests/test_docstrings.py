import ast
import doctest
import importlib
import inspect
from pathlib import Path

import pytest

import gpukmeans

PACKAGE = Path(gpukmeans.__file__).parent
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_in_docstrings(name, tmp_path, monkeypatch):
    """`doctest.testmod` would pass over the public classes, which name another module."""
    monkeypatch.chdir(tmp_path)
    module, runner = importlib.import_module(name), doctest.DocTestRunner()
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            text = ast.get_docstring(node) or ""
            runner.run(doctest.DocTestParser().get_doctest(text, vars(module), name, None, 0))
    assert runner.tries
    assert not runner.failures


@pytest.mark.parametrize("name", [name for name in dir(gpukmeans) if name[0].isupper()])
def test_public_methods_have_docstrings(name):
    cls = getattr(gpukmeans, name)
    assert cls.__module__ == "gpukmeans"
    methods = [
        member for member in vars(cls) if member[0] != "_" and callable(getattr(cls, member))
    ]
    assert all(inspect.getdoc(getattr(cls, member)) for member in methods)
