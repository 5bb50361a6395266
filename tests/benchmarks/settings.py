"""The example site's settings. orchestra's own are at their defaults, unless a part says not."""

import json
import os
from importlib.util import find_spec

from project.settings import *  # noqa: F403
from project.settings import INSTALLED_APPS, ORCHESTRA

SECRET_KEY = "for the benchmarks alone"
ALLOWED_HOSTS = ["testserver"]
INSTALLED_APPS = [*INSTALLED_APPS, "tests.benchmarks"]
if find_spec("viewflow"):  # Only the part `table` needs the other engines.
    INSTALLED_APPS.append("viewflow.workflow")
ORCHESTRA = ORCHESTRA | json.loads(os.environ.get("BENCHMARK_SETTINGS", "{}"))
