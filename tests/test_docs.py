"""The examples in the docstrings, the manual and the README run, and the reference is complete."""

import ast
import doctest
import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import sparsekit as sk

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
GENERATED = {"_build", "gallery"}
PAGES = sorted(p for p in DOCS.rglob("*.rst") if p.relative_to(DOCS).parts[0] not in GENERATED)
OPTIONAL = ("torch", "dask", "jax", "tensorflow")
BRIDGES = ("torch", "dask")
CLASSES = (
    sk.SparseTensor,
    sk.Segments,
    sk.IndexedSlices,
    sk.ConditionalAccumulator,
    sk.SparseConditionalAccumulator,
)
MEMBERS = [(cls, name) for cls in CLASSES for name in dir(cls) if not name.startswith("_")]


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = sorted(map(module_name, (ROOT / "sparsekit").rglob("*.py")))


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """Let examples write files where they stand."""
    monkeypatch.chdir(tmp_path)


def import_or_skip(name):
    for library in BRIDGES:
        if library in name:
            pytest.importorskip(library)
    return importlib.import_module(name)


def example_code(text):
    return "".join(example.source for example in doctest.DocTestParser().get_examples(text or ""))


def run_examples(text, name):
    test = doctest.DocTestParser().get_doctest(text, {"np": np, "sk": sk}, name, name, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert not result.failed, "".join(report)


def reference_page(directive, name, pages):
    """Return the text of the page on which `name` has its entry, or None."""
    entry = re.compile(rf"^\.\. auto({directive}):: {name}$", re.MULTILINE)
    return next(filter(entry.search, (page.read_text() for page in pages)), None)


def core_pages():
    return [page for page in (DOCS / "reference").glob("*.rst") if page.stem not in BRIDGES]


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    for test in doctest.DocTestFinder().find(import_or_skip(name)):
        run_examples(test.docstring, test.name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(DOCS)))
def test_manual_examples(page):
    text = page.read_text()
    for library in OPTIONAL:
        if re.search(rf"^(import|from) (sparsekit\.)?{library}\b", example_code(text), re.M):
            pytest.importorskip(library)
    run_examples(text, str(page))


def test_the_readme_example_prints_what_its_comments_say(capsys):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    exec(code, {})
    promised = re.findall(r"^print\(.*\)  # (.*)$", code, re.MULTILINE)
    assert promised
    assert capsys.readouterr().out.splitlines() == promised


def test_the_readme_links_to_files_that_exist():
    targets = re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())
    assert [target for target in targets if not (ROOT / target).exists()] == []


@pytest.mark.parametrize("name", sk.__all__)
def test_a_public_name_has_an_entry_and_an_example(name):
    assert reference_page("function|class|exception", name, core_pages())
    assert f"sk.{name}" in example_code(getattr(sk, name).__doc__)


@pytest.mark.parametrize(("cls", "name"), MEMBERS, ids=lambda x: getattr(x, "__name__", x))
def test_a_public_member_has_an_entry_and_an_example(cls, name):
    page = reference_page("class", cls.__name__, core_pages())
    options = "\n   :members:" + ("" if name in vars(cls) else "\n   :inherited-members:")
    is_listed = reference_page("method|property", rf"{cls.__name__}\.{name}", core_pages())
    assert is_listed or f"autoclass:: {cls.__name__}{options}" in page
    own = inspect.getdoc(getattr(cls, name))
    assert own
    siblings = [inspect.getdoc(getattr(cls, member)) for owner, member in MEMBERS if owner is cls]
    assert re.search(rf"\.{name}\b", "".join(map(example_code, [cls.__doc__, page, *siblings])))


@pytest.mark.parametrize("bridge", BRIDGES)
def test_a_bridge_has_an_entry_for_each_name(bridge):
    """Read the names from the source, so that this needs neither library."""
    source = (ROOT / "sparsekit" / bridge / "__init__.py").read_text()
    names = ast.literal_eval(re.search(r"^__all__ = (\[.*?\])", source, re.M | re.DOTALL)[1])
    page = (DOCS / "reference" / f"{bridge}.rst").read_text()
    assert sorted(re.findall(r"auto(?:function|class):: (\w+)", page)) == sorted(names)


@pytest.mark.parametrize("bridge", BRIDGES)
def test_a_bridge_has_an_example_for_each_name(bridge):
    module = import_or_skip(f"sparsekit.{bridge}")
    for name in module.__all__:
        assert f"{name}(" in example_code(getattr(module, name).__doc__)
