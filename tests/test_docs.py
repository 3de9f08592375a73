"""The examples and the code in the manual run, and check their own results."""

import doctest
import importlib.util
import re
from pathlib import Path

import numpy as np
import pytest

import jitstride as js
from support import IS_PRECOMPILED, finish, run_python, start_ranks

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "docs" / "examples").glob("*.py"))
THE_MANUALS_OWN = "row_maxima", "list_entries"  # its sample kernel and format


def code_in(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return "\n".join(blocks)


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if code_in(page)]


@pytest.fixture
def cache(tmp_path):
    """An empty kernel cache, which must stay so unless precompiling was switched off."""
    if not IS_PRECOMPILED:
        yield {}
        return
    yield {"NUMBA_CACHE_DIR": tmp_path}
    names = (path.name for path in tmp_path.rglob("*.kernel"))
    assert not [name for name in names if not name.startswith(THE_MANUALS_OWN)]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example_runs_and_compiles_nothing(example, tmp_path, cache):
    if example.stem.startswith("mpi"):
        assert "3 rank(s)" in finish(start_ranks(3, example.read_text(), tmp_path, **cache))
    else:
        assert run_python(example.read_text(), tmp_path, **cache)


def test_the_attention_example_prints_the_same_under_pytorch(tmp_path):
    pytest.importorskip("torch")
    script = (ROOT / "docs" / "examples" / "attention.py").read_text()
    assert run_python(script, tmp_path) == run_python(script, tmp_path, "torch")


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page_runs_and_compiles_nothing(page, tmp_path, cache):
    assert "assert " in code_in(page)
    for library in re.findall(r"^(?:from|import) (sklearn|pyamg)", code_in(page), re.MULTILINE):
        if not importlib.util.find_spec(library):
            pytest.skip(f"{library} is not installed")
    run_python(code_in(page), tmp_path, MPLBACKEND="agg", **cache)


def test_the_api_page_is_current_and_names_everything_public(tmp_path):
    run_python((ROOT / "docs" / "make_api.py").read_text(), tmp_path, tmp_path / "api.md")
    page = (ROOT / "docs" / "api.md").read_text()
    assert page == (tmp_path / "api.md").read_text(), "run python docs/make_api.py"
    assert "jitstride._" not in page
    assert all(re.search(rf"js\.{name}\b", page) for name in js.__all__)


def test_the_examples_in_docstrings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "api.md").read_text()
    examples = re.findall(r"^```pycon\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    runner = doctest.DocTestRunner()
    for text in examples:
        runner.run(doctest.DocTestParser().get_doctest(text, {"js": js, "np": np}, text, None, 0))
    assert len(examples) >= 30 and runner.failures == 0


def test_the_typed_script(tmp_path):
    run_python((ROOT / "tests" / "typed_usage.py").read_text(), tmp_path)
