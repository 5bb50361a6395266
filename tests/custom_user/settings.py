from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS

INSTALLED_APPS = [app for app in INSTALLED_APPS if app.startswith(("django.", "orchestra"))]
INSTALLED_APPS += ["tests.custom_user"]
AUTH_USER_MODEL = "custom_user.Person"
ROOT_URLCONF = "tests.custom_user.urls"
TEMPLATES[0]["DIRS"] = []  # noqa: F405
