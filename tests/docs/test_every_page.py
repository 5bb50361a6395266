"""No code block of a guide, a recipe or the reference goes untested."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

from tests.docs.pages import DOCS, Page, blocks_of, page_of

PARTS = ("guides", "recipes", "reference")
PAGES = sorted(path for part in PARTS for path in (DOCS / part).glob("*.md"))
TESTS = sorted(path for part in PARTS for path in Path(__file__).parent.glob(f"{part}/test_*.py"))


def test_each_page_with_code_has_a_file_of_tests():
    assert PAGES
    assert set(map(page_of, TESTS)) == {path for path in PAGES if blocks_of(path)}


def test_each_file_has_a_test_that_runs_the_whole_page():
    def runs_it_all(path):
        tests = [n for n in ast.parse(path.read_text()).body if isinstance(n, ast.FunctionDef)]
        endings = [ast.unparse(test.body[-1]) for test in tests if test.name.startswith("test_")]
        return "page.assert_every_block_ran()" in endings

    assert [path.name for path in TESTS if not runs_it_all(path)] == []


def test_a_block_that_was_not_run_is_noticed(tmp_path, monkeypatch, settings):
    path = tmp_path / "recipe.md"
    path.write_text("```python\n# one\n```\n```sh\n# two\n```\n```python\n# Before, with X\n```\n")
    page = Page(path, tmp_path, monkeypatch, settings)
    page.run("one")
    with pytest.raises(AssertionError, match=r"never run: \['# two'\]"):
        page.assert_every_block_ran()


def test_no_block_is_hidden_from_the_tests():
    for path in PAGES:
        blocks = blocks_of(path)
        assert path.read_text(encoding="utf-8").count("```") == 2 * len(blocks), path.name
        for block in blocks:
            if block.is_another_librarys:
                assert path.name.startswith("from-"), path.name
                assert "orchestra" not in block.code, path.name


def test_pages_import_only_public_names():
    for path in PAGES:
        code = "".join(block.code for block in blocks_of(path) if block.language == "python")
        for node in ast.walk(ast.parse(code)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("orchestra"):
                public = {*import_module(node.module).__all__, "engine"}
                assert {alias.name for alias in node.names} <= public, path.name
