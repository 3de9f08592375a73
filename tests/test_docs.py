"""The examples and the code in the manual run, and check their own results."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import jitstride as js
from support import finish, run_python, start_ranks

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "docs" / "examples").glob("*.py"))


def code_in(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return "\n".join(blocks)


PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if code_in(page)]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_example(example, tmp_path):
    if example.stem.startswith("mpi"):
        assert "3 rank(s)" in finish(start_ranks(3, example.read_text(), tmp_path))
    else:
        assert run_python(example.read_text(), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.stem)
def test_page(page, tmp_path):
    assert "assert " in code_in(page)
    run_python(code_in(page), tmp_path, MPLBACKEND="agg")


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
