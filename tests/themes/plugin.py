"""Moves a run of pytest to the admin theme that ORCHESTRA_TEST_THEME names."""

import os

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.themes.settings"
