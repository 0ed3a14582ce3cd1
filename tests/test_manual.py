"""The manual's examples run, its links lead somewhere, and its signatures are the package's."""

import inspect
import re

import pytest

import gpukmeans as gk
from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"(<!-- not run.*?-->\n)?```python\n(.*?)```", re.DOTALL)


def examples(page):
    found = EXAMPLE.findall(page.read_text(encoding="utf-8"))
    return [code for skipped, code in found if not skipped]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("agg")
    monkeypatch.chdir(tmp_path)
    names = {}
    for code in examples(page):
        exec(compile(code, page, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def signature(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return name + str(inspect.Signature(plain)).replace("'", '"')


def test_the_reference_has_every_public_name_with_its_signature():
    text = " ".join((ROOT / "docs" / "api.md").read_text("utf-8").split())
    records = {"Clustering", "ConvergenceWarning", "Dataset", "Iteration", "Quantized", "Selection"}
    records |= {"DriftWarning", "Profile"}
    for name in set(dir(gk)) - {"__version__", "plot"}:
        assert (f"`{name}`" if name in records else signature(name, getattr(gk, name))) in text
    for name, method in inspect.getmembers(gk.Clustering, inspect.isfunction):
        assert name.startswith("_") or signature(name, method) in text
