"""The examples in the manual and in docstrings run."""

import ast
import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

import boxloss
from boxloss._cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS = {"dask.md": "dask", "onnx.md": "onnxruntime", "cli.md": "jinja2", "torch.md": "torch"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_pages(page, tmp_path, monkeypatch):
    pytest.importorskip(NEEDS.get(page.name, "numpy"))
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {}
    for skipped, code in re.findall(r"(<!-- not run.*\n)?```python\n((?s:.*?))```", text):
        if not skipped:
            exec(code, namespace)
    for command in re.findall(r"^\$ boxloss (.*)", text, re.MULTILINE):
        assert main(shlex.split(command)) == 0, command
    for link in re.findall(r"\]\(([\w./]+)[#)]", text):
        assert (page.parent / link).exists(), link


def test_docstrings():
    homes = {getattr(boxloss, name).__module__ for name in boxloss.__all__}
    results = [
        doctest.testmod(importlib.import_module(name))
        for name in (*homes, "boxloss.ops", "boxloss.onnx")
    ]
    assert sum(result.attempted for result in results) > 15
    assert not any(result.failed for result in results)


def test_docstrings_of_torch(torch):
    for name in ("functions", "modules"):
        result = doctest.testmod(importlib.import_module(f"boxloss._torch.{name}"))
        assert result.attempted
        assert not result.failed


def test_the_stub_lists_every_public_name():
    statements = ast.parse(Path(boxloss.__file__).with_suffix(".pyi").read_text()).body
    names = {
        alias.name
        for line in statements
        if isinstance(line, ast.ImportFrom)
        for alias in line.names
    }
    assert names == set(dir(boxloss)) - {"__version__"}
