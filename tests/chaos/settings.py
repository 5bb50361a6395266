from project.settings import *  # noqa: F403
from project.settings import INSTALLED_APPS, ORCHESTRA

INSTALLED_APPS = [*INSTALLED_APPS, "tests.chaos"]
ORCHESTRA = {**ORCHESTRA, "LEASE": 2, "POLL": 0.3, "LOCK_WAIT": 1}
LOGGING = {"version": 1, "loggers": {"orchestra": {"level": "CRITICAL"}}}
