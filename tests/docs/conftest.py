import pytest

from orchestra.definition.registry import registry
from tests.docs.pages import Page, page_of


@pytest.fixture
def page(request, tmp_path, monkeypatch, settings):
    """The page that the test's file is named for, on a site with no workflows or templates."""
    registry.clear()
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": []}]
    return Page(page_of(request.path), tmp_path, monkeypatch, settings)
