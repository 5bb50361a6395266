from importlib.util import find_spec

from project.settings import *  # noqa: F403
from project.settings import INSTALLED_APPS

SECRET_KEY = "for the benchmarks alone"
ALLOWED_HOSTS = ["testserver"]
INSTALLED_APPS = [
    *INSTALLED_APPS,
    "tests.benchmarks",
    *["viewflow.workflow"] * bool(find_spec("viewflow")),
]
LOGGING = {"version": 1, "loggers": {"orchestra": {"level": "CRITICAL"}}}
