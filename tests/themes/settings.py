import os

from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS

INSTALLED_APPS = [os.environ["ORCHESTRA_TEST_THEME"], *INSTALLED_APPS]

JAZZMIN_SETTINGS = {"use_google_fonts_cdn": False}  # The tests stay on this machine.
JAZZMIN_UI_TWEAKS = {"default_theme_mode": "auto"}  # Light or dark, as the browser asks.
