import gc
import json
import os
import tempfile

from project.settings import *  # noqa: F403
from project.settings import DATABASES, INSTALLED_APPS

# The tests make many short-lived objects, and looking for cycles among them so often is slow.
gc.set_threshold(50_000)

SECRET_KEY = "for the tests alone"
INSTALLED_APPS = [*INSTALLED_APPS, "django_celery_beat", "tests.testapp"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]

_database = DATABASES["default"]
# A connection that came of age in the middle of a test would reconnect there, with SQL of its own.
_database["CONN_MAX_AGE"] = None
if _database["ENGINE"].endswith("sqlite3"):
    # Races need a file. The other options are Django's defaults, as on a new site.
    _database["TEST"] = {"NAME": f"{tempfile.gettempdir()}/orchestra-{os.getpid()}.sqlite3"}
    _database["OPTIONS"] = {"timeout": 20, "init_command": "PRAGMA synchronous=OFF"}
else:
    _database["TEST"] = {"NAME": f"test_orchestra_{os.getpid()}"}
    if _database["ENGINE"].endswith("mysql"):
        _database["TEST"]["CHARSET"] = "utf8mb4"

# A process that a test starts works on that test's database.
if name := os.environ.get("ORCHESTRA_TEST_DATABASE"):
    _database["NAME"] = name
    if size := int(os.environ.get("ORCHESTRA_TEST_POOL", 0)):
        _database |= {"CONN_MAX_AGE": 0, "OPTIONS": {"pool": {"min_size": size, "max_size": size}}}
    ORCHESTRA = {**ORCHESTRA, "LEASE": 1, "POLL": 0.1, "SHUTDOWN_GRACE": 1}  # noqa: F405
    ORCHESTRA |= json.loads(os.environ.get("ORCHESTRA_TEST_SETTINGS", "{}"))
    CELERY_BEAT_SCHEDULE = orchestra.beat.schedule(every=0.5)  # noqa: F405

# Django ignores this before 6.1.
MAILERS = {"default": {"BACKEND": "django.core.mail.backends.locmem.EmailBackend"}}

# Django 5.2 ignores this.
TASKS = {
    "default": {"BACKEND": "orchestra.backends.TaskBackend", "QUEUES": ["default", "emails"]},
    "reserve": {"BACKEND": "orchestra.backends.TaskBackend", "QUEUES": []},
}
