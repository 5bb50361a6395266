"""The demo's settings: a database file and secrets of its own, made on this machine."""

import secrets

from project.settings import *  # noqa: F403
from project.settings import INSTALLED_APPS, LOCAL, database


def _local_secret(name: str, length: int) -> str:
    path = LOCAL / name
    if not path.exists():
        path.write_text(secrets.token_urlsafe(length))
    return path.read_text()


DEBUG = True
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
SECRET_KEY = _local_secret("demo-secret-key", 50)
DEMO_PASSWORD = _local_secret("demo-password", 9)
DATABASES = {"default": database("demo.sqlite3")}
INSTALLED_APPS = [*INSTALLED_APPS, "project.demo"]
EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
EMAIL_FILE_PATH = LOCAL / "mail"
AUTHENTICATION_BACKENDS = ["project.demo.people.DemoBackend"]
# The demo tells of its own failures.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "loggers": {"orchestra": {"level": "CRITICAL"}},
}
