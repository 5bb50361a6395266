"""A site that has no BPMN, DMN or form file does not load the code that reads them."""

import subprocess
import sys

START_A_SITE = """
import sys

import django
from django.conf import settings

contrib = ("admin", "auth", "contenttypes", "sessions", "messages")
settings.configure(
    INSTALLED_APPS=[*(f"django.contrib.{app}" for app in contrib), "orchestra", "rest_framework"],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
)
django.setup()

import orchestra.api.urls
import orchestra.inbox.urls

print(*sys.modules)
"""
READERS = (
    "orchestra.formats.bpmn",
    "orchestra.formats.dmn",
    "orchestra.formats.xml",
    "orchestra.formats.forms.reading",
)


def test_starting_a_site_with_the_admin_the_inbox_and_the_api_loads_no_reader():
    command = [sys.executable, "-c", START_A_SITE]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "orchestra.admin.file_check" in loaded
    assert [module for module in loaded if module.startswith(READERS)] == []
