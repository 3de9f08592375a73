"""The examples and the code in the manual run, and check their own results."""

import re
from pathlib import Path

import pytest

from support import finish, run_python, start_ranks

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "docs" / "examples").glob("*.py"))


def code_in(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return "\n".join(block for block in blocks if "--8<--" not in block)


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
